#include "helper/sparse.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>
#include <cstring>

namespace berth::helper {
namespace {

// Calls `visit(start, end)` for each run of data.
template <class Function>
Result<> ForEachExtent(int fd, Function visit) {
  for (off_t start = 0, end = 0; (start = lseek(fd, end, SEEK_DATA)) >= 0;) {
    end = lseek(fd, start, SEEK_HOLE);
    TRY(visit(start, end));
  }
  return errno == ENXIO ? Ok() : FailErrno("find a file's data");  // ENXIO: there is no more.
}

}  // namespace

Result<> CopyData(int from, int to) {
  TRY(Check(ftruncate(to, lseek(from, 0, SEEK_END)), "size a copy"));
  return ForEachExtent(from, [&](off_t at, off_t end) -> Result<> {
    lseek(to, at, SEEK_SET);
    while (at < end) {
      ssize_t copied = copy_file_range(from, &at, to, nullptr, end - at, 0);
      if (copied < 0 && errno == EXDEV) copied = sendfile(to, from, &at, end - at);
      if (copied <= 0) return FailErrno("copy a file");
    }
    return {};
  });
}

Result<std::string> Checksum(const fs::path& file) {
  constexpr off_t kBlock = 128 * 1024;
  static const std::array<char, kBlock> kZeros{};
  static std::array<char, kBlock> block;
  const UniqueFd fd = TRY(Open(file, O_RDONLY));
  // Each block that is not all zeros is hashed with its position and all that came before.
  uint64_t sum = lseek(fd.get(), 0, SEEK_END);
  off_t at = 0;
  TRY(ForEachExtent(fd.get(), [&](off_t start, off_t end) -> Result<> {
    for (at = std::max(at, start / kBlock * kBlock); at < end; at += kBlock) {
      const ssize_t size = pread(fd.get(), block.data(), kBlock, at);
      TRY(Check(size, "read {}", file.native()));
      if (std::memcmp(block.data(), kZeros.data(), size) == 0) continue;
      sum = XXH3_64bits_withSeed(block.data(), size, sum + at);
    }
    return {};
  }));
  return fmt::format("{:016x}", sum);
}

uint64_t AllocatedBytes(const fs::path& file) {
  struct stat status{};
  stat(file.c_str(), &status);
  return status.st_blocks * 512;
}

}  // namespace berth::helper
