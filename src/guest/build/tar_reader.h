// Reading a tar file that a user made, gzipped or not.
#pragma once

#include <sys/types.h>

#include <functional>

#include "base/fd.h"

namespace berth::guest {

struct Member {
  std::string path;  // Relative and without `.` or `..`. Empty for the top.
  mode_t mode = 0;   // With the type. A hard link has none.
  time_t modified = 0;
  int64_t size = 0;
  std::string link;  // A symbolic link's text, or a hard link's target as a `path`.
  std::function<Result<>(int fd)> write_to;
};

// Fails unless the path stays inside the folder that it is relative to.
Result<std::string> InnerPath(std::string_view path);

Result<> ForEachMember(const fs::path& file, const std::function<Result<>(const Member&)>& visit);

}  // namespace berth::guest
