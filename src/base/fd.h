// Owned descriptors and whole-file reads and writes.
#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "base/result.h"

namespace berth {

namespace fs = std::filesystem;

class UniqueFd {
 public:
  UniqueFd() = default;
  explicit UniqueFd(int fd) : fd_(fd) {}
  UniqueFd(UniqueFd&& other) noexcept : fd_(other.Release()) {}
  UniqueFd& operator=(UniqueFd other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~UniqueFd() {
    if (fd_ >= 0) close(fd_);
  }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  int Release() { return std::exchange(fd_, -1); }

 private:
  int fd_ = -1;
};

// Owns the descriptor that a system call returned, or explains its -1.
Result<UniqueFd> Own(long fd, std::string_view step);

// open(2), always with O_CLOEXEC.
Result<UniqueFd> Open(const fs::path& path, int flags, mode_t mode = 0600);

Result<> WriteAll(int fd, std::string_view data);
Result<std::string> ReadFile(const fs::path& path);
// From the start, wherever the descriptor stands.
Result<std::string> ReadFrom(int fd);
// Creates or truncates the file.
Result<> WriteFile(const fs::path& path, std::string_view data, mode_t mode = 0600);

}  // namespace berth
