#include "helper/erofs.h"

#include <sys/stat.h>

#include <cstdint>
#include <cstring>

namespace berth::helper {

// Block 0 has the superblock and both inodes, block 1 the folder, and the rest the program. The
// offsets are those of the structures in Linux's erofs_fs.h.
std::string ImageOfProgram(std::string_view name, std::string_view content) {
  constexpr size_t kBlockBits = 12, kBlock = 1 << kBlockBits, kSuperblock = 1024;
  constexpr size_t kInodeBytes = 32, kEntryBytes = 12;
  constexpr uint16_t kRoot = 36, kProgram = 37;  // An inode's place, in units of its size.
  const uint32_t blocks = 2 + (content.size() + kBlock - 1) / kBlock;
  std::string image(blocks * kBlock, '\0');
  const auto put = [&](size_t at, auto number) { std::memcpy(&image[at], &number, sizeof number); };

  put(kSuperblock, uint32_t{0xE0F5E1E2});
  put(kSuperblock + 12, uint8_t{kBlockBits});
  put(kSuperblock + 14, kRoot);
  put(kSuperblock + 16, uint64_t{2});
  put(kSuperblock + 36, blocks);

  const auto add_inode = [&](size_t inode, uint16_t type, uint32_t size, uint32_t block) {
    put(inode * kInodeBytes + 4, static_cast<uint16_t>(type | 0755));
    put(inode * kInodeBytes + 6, static_cast<uint16_t>(type == S_IFDIR ? 2 : 1));
    put(inode * kInodeBytes + 8, size);
    put(inode * kInodeBytes + 16, block);
  };
  size_t entry = kBlock;
  uint16_t text = 3 * kEntryBytes;
  const auto add_entry = [&](std::string_view label, uint16_t inode) {
    put(entry, uint64_t{inode});
    put(entry + 8, text);
    put(entry + 10, static_cast<uint8_t>(inode == kRoot ? 2 : 1));
    text += label.copy(&image[kBlock + text], label.size());
    entry += kEntryBytes;
  };
  add_entry(".", kRoot);
  add_entry("..", kRoot);
  add_entry(name, kProgram);
  add_inode(kRoot, S_IFDIR, text, 1);
  add_inode(kProgram, S_IFREG, content.size(), 2);
  content.copy(&image[2 * kBlock], content.size());
  return image;
}

}  // namespace berth::helper
