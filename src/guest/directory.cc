#include "guest/directory.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "base/fd.h"

namespace berth::guest {
namespace {

bool IsDirectory(int parent, const dirent64& entry) {
  if (entry.d_type != DT_UNKNOWN) return entry.d_type == DT_DIR;
  struct stat status;
  return fstatat(parent, entry.d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
         S_ISDIR(status.st_mode);
}

}  // namespace

Result<std::vector<Child>> ReadDirectory(int fd) {
  std::vector<Child> children;
  alignas(dirent64) std::array<char, 32 * 1024> buffer;
  while (const ssize_t size = getdents64(fd, buffer.data(), buffer.size())) {
    TRY(Check(size, "read a directory"));
    for (ssize_t offset = 0; offset < size;) {
      const auto& entry = *reinterpret_cast<const dirent64*>(&buffer[offset]);
      offset += entry.d_reclen;
      const std::string_view name = entry.d_name;
      if (name != "." && name != "..") children.push_back({entry.d_name, IsDirectory(fd, entry)});
    }
  }
  std::ranges::sort(children, {}, &Child::name);
  return children;
}

Result<std::vector<Child>> ReadDirectory(const std::string& path) {
  return ReadDirectory(TRY(Open(path, O_RDONLY | O_DIRECTORY)).get());
}

std::string JoinPath(std::string_view parent, std::string_view name) {
  std::string path(parent);
  if (!parent.empty() && !name.empty() && !parent.ends_with('/')) path += '/';
  return path.append(name);
}

std::string_view BaseName(std::string_view path) {
  return path == "/" ? path : path.substr(path.rfind('/') + 1);
}

std::string ParentOf(std::string_view absolute_path) {
  return std::string(absolute_path.substr(0, std::max<size_t>(absolute_path.rfind('/'), 1)));
}

}  // namespace berth::guest
