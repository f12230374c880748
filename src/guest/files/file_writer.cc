#include "guest/files/file_writer.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/defer.h"
#include "base/random.h"
#include "guest/directory.h"
#include "guest/files/metadata.h"
#include "guest/files/tree.h"

namespace berth::guest {
namespace {

constexpr off_t kMaxAheadBytes = 8 << 20;

// Claims the space for a file to grow, so that a full disk shows before anything is overwritten.
Result<> Reserve(int fd, off_t old_size, off_t new_size) {
  if (new_size <= old_size || fallocate(fd, 0, 0, new_size) == 0) return {};
  const int reason = errno;
  if (reason != ENOSPC && reason != EDQUOT) return {};  // The file system cannot reserve.
  std::ignore = ftruncate(fd, old_size);
  return FailWithErrno(reason, "write");
}

}  // namespace

FileWriter::~FileWriter() {
  if (!staging_path_.empty()) unlink(staging_path_.c_str());
}

Result<> FileWriter::Write(std::string_view bytes) {
  if (!staging_ && held_.size() + bytes.size() <= kMaxInPlaceBytes) {
    held_ += bytes;
    return {};
  }
  if (!staging_) TRY(BeginStaging());
  return Stage(bytes);
}

Result<> FileWriter::Commit(const StringMap& metadata) {
  return staging_ ? CommitStaged(metadata) : CommitInPlace(metadata);
}

Result<bool> FileWriter::PreparePath() const {
  struct stat status;
  if (stat(path_.c_str(), &status) == 0) {
    TRY(RequireRegular(path_, status.st_mode));
    return true;
  }
  if (errno != ENOENT && errno != ENOTDIR) return FailErrno("stat {}", path_);
  TRY(MakeDirectories(ParentOf(path_), owner_));
  return false;
}

Result<UniqueFd> FileWriter::Create(const std::string& path, int flags) const {
  UniqueFd file = TRY(Open(path, O_WRONLY | O_CREAT | O_NONBLOCK | O_NOCTTY | flags, 0644));
  // Files in /proc and /sys can be written but not given away.
  std::ignore = fchown(file.get(), owner_.uid, owner_.gid);
  return file;
}

Result<> FileWriter::BeginStaging() {
  std::error_code error;
  real_path_ = TRY(PreparePath()) ? fs::canonical(path_, error).native() : path_;
  if (error) return FailWithErrno(error.value(), "resolve " + path_);
  const std::string path =
      JoinPath(ParentOf(real_path_), std::string(kStagingPrefix) + RandomId(12));
  staging_ = TRY(Create(path, O_EXCL));
  staging_path_ = path;
  if (struct stat old; stat(real_path_.c_str(), &old) == 0) {
    TRY(Check(fchmod(staging_.get(), old.st_mode & ACCESSPERMS), "keep the mode of {}", path_));
  }
  return Stage(std::exchange(held_, {}));
}

Result<> FileWriter::Stage(std::string_view bytes) {
  staged_bytes_ += std::ssize(bytes);
  // Without blocks allocated ahead, ext4 would write the whole file to disk when it is renamed.
  if (staged_bytes_ > allocated_bytes_) {
    const off_t start =
        std::exchange(allocated_bytes_, staged_bytes_ + std::min(staged_bytes_, kMaxAheadBytes));
    fallocate(staging_.get(), 0, start, allocated_bytes_ - start);
  }
  return WriteAll(staging_.get(), bytes);
}

// To a watcher a new file is exactly CREATE, CHMOD and WRITE, which E2B's clients rely on.
Result<> FileWriter::CommitInPlace(const StringMap& metadata) {
  const bool existed = TRY(PreparePath());
  const UniqueFd file = TRY(Create(path_, 0));
  Defer undo([&] {
    if (!existed) unlink(path_.c_str());
  });
  struct stat old{};
  const auto size = static_cast<off_t>(held_.size());
  if (existed) {
    TRY(Check(fstat(file.get(), &old), "stat {}", path_));
    TRY(Reserve(file.get(), old.st_size, size));
  }
  TRY(WriteMetadata(file.get(), metadata));
  TRY(WriteAll(file.get(), held_));
  if (size < old.st_size || size == 0) TRY(Check(ftruncate(file.get(), size), "truncate"));
  undo.Disarm();
  return {};
}

Result<> FileWriter::CommitStaged(const StringMap& metadata) {
  TRY(Check(ftruncate(staging_.get(), staged_bytes_), "truncate"));
  TRY(WriteMetadata(staging_.get(), metadata));
  // Watchers see the rename as a WRITE, so a new file is first announced in the usual way.
  if (!TRY(PreparePath())) TRY(Create(path_, 0));
  TRY(Check(rename(staging_path_.c_str(), real_path_.c_str()), "replace {}", path_));
  staging_path_.clear();
  return {};
}

}  // namespace berth::guest
