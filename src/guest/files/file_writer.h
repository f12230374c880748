#pragma once

#include <string>
#include <string_view>

#include "base/fd.h"
#include "base/text.h"
#include "guest/accounts.h"

namespace berth::guest {

// Receives one uploaded file. Its path keeps what it had unless Commit succeeds.
//
// Small content waits in memory and is then written in place. Larger content goes to a staging
// file in the same directory, which is renamed over the path.
class FileWriter {
 public:
  static constexpr size_t kMaxInPlaceBytes = 256 * 1024;
  // How the name of a staging file begins.
  static constexpr std::string_view kStagingPrefix = ".berth-upload-";

  FileWriter(std::string path, User owner) : path_(std::move(path)), owner_(std::move(owner)) {}
  FileWriter(const FileWriter&) = delete;
  ~FileWriter();

  Result<> Write(std::string_view bytes);
  Result<> Commit(const StringMap& metadata);

  const std::string& path() const { return path_; }

 private:
  // Makes the parents, and tells whether the file exists.
  Result<bool> PreparePath() const;
  Result<UniqueFd> Create(const std::string& path, int flags) const;
  Result<> BeginStaging();
  Result<> Stage(std::string_view bytes);
  Result<> CommitInPlace(const StringMap& metadata);
  Result<> CommitStaged(const StringMap& metadata);

  const std::string path_;
  const User owner_;
  std::string held_;
  std::string real_path_;     // With links resolved, so that renaming replaces their target.
  std::string staging_path_;  // Empty unless there is such a file.
  UniqueFd staging_;
  off_t staged_bytes_ = 0;
  off_t allocated_bytes_ = 0;
};

}  // namespace berth::guest
