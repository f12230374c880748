#pragma once

#include <string>
#include <vector>

#include "base/result.h"

namespace berth::guest {

struct Child {
  std::string name;
  bool is_directory = false;  // A link to one is not.
};

// Sorted by name, without `.` and `..`.
Result<std::vector<Child>> ReadDirectory(int fd);
Result<std::vector<Child>> ReadDirectory(const std::string& path);

// Either may be empty, and `parent` may be the root.
std::string JoinPath(std::string_view parent, std::string_view name);
std::string_view BaseName(std::string_view path);
std::string ParentOf(std::string_view absolute_path);

}  // namespace berth::guest
