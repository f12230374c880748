#include "base/fd.h"

#include <fcntl.h>

#include <array>

namespace berth {

Result<UniqueFd> Own(long fd, std::string_view step) {
  if (fd < 0) return FailWithErrno(errno, step);
  return UniqueFd(static_cast<int>(fd));
}

Result<UniqueFd> Open(const fs::path& path, int flags, mode_t mode) {
  const int fd = open(path.c_str(), flags | O_CLOEXEC, mode);
  if (fd < 0) return FailErrno("open {}", path.native());
  return UniqueFd(fd);
}

Result<> WriteAll(int fd, std::string_view data) {
  while (!data.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(fd, data.data(), data.size()));
    TRY(Check(written, "write"));
    data.remove_prefix(written);
  }
  return {};
}

Result<std::string> ReadFile(const fs::path& path) {
  auto text = ReadFrom(TRY(Open(path, O_RDONLY)).get());
  if (!text) return FailWithErrno(text.error().error_number, "read " + path.native());
  return text;
}

Result<std::string> ReadFrom(int fd) {
  std::string text;
  std::array<char, 8192> buffer;
  while (const ssize_t size =
             TEMP_FAILURE_RETRY(pread(fd, buffer.data(), buffer.size(), text.size()))) {
    TRY(Check(size, "read"));
    text.append(buffer.data(), size);
  }
  return text;
}

Result<> WriteFile(const fs::path& path, std::string_view data, mode_t mode) {
  const UniqueFd fd = TRY(Open(path, O_WRONLY | O_CREAT | O_TRUNC, mode));
  if (auto written = WriteAll(fd.get(), data); !written) {
    return FailWithErrno(written.error().error_number, "write " + path.native());
  }
  return {};
}

}  // namespace berth
