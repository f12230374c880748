// Checking, making and removing parts of the file tree.
#pragma once

#include <string>

#include "base/async.h"
#include "guest/accounts.h"

namespace berth::guest {

// Fails unless the path is a directory, or a link to one.
Result<> RequireDirectory(const std::string& path);
// Fails unless `mode`, which is that of `path`, is a regular file's.
Result<> RequireRegular(const std::string& path, mode_t mode);

// Makes the directory and its parents, where missing. Each new one belongs to `owner`.
Result<> MakeDirectories(const std::string& path, const User& owner);

// Adds the lines to the file, unless it has `sign` already.
Result<> EnsureText(const fs::path& file, std::string_view sign, std::string_view text,
                    mode_t mode = 0644);

// Follows no link, and lets other tasks run meanwhile. A missing path is no error.
Task<Result<>> RemoveTree(std::string path);

}  // namespace berth::guest
