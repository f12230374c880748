#include "base/fd.h"

#include <fcntl.h>

#include <array>

namespace berth {
namespace {

template <class Reader>
Result<std::string> ReadToEnd(Reader read_at) {
  std::string text;
  std::array<char, 8192> buffer;
  while (const ssize_t size =
             TEMP_FAILURE_RETRY(read_at(buffer.data(), buffer.size(), text.size()))) {
    TRY(Check(size, "read"));
    text.append(buffer.data(), size);
  }
  return text;
}

}  // namespace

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
  const UniqueFd fd = TRY(Open(path, O_RDONLY));
  auto text =
      ReadToEnd([&](char* buffer, size_t size, size_t) { return read(fd.get(), buffer, size); });
  if (!text) return FailWithErrno(text.error().error_number, "read " + path.native());
  return text;
}

Result<std::string> ReadFrom(int fd) {
  return ReadToEnd(
      [&](char* buffer, size_t size, size_t at) { return pread(fd, buffer, size, at); });
}

Result<> WriteFile(const fs::path& path, std::string_view data, mode_t mode) {
  const UniqueFd fd = TRY(Open(path, O_WRONLY | O_CREAT | O_TRUNC, mode));
  if (auto written = WriteAll(fd.get(), data); !written) {
    return FailWithErrno(written.error().error_number, "write " + path.native());
  }
  return {};
}

}  // namespace berth
