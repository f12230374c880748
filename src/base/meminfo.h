#pragma once

#include <cstdint>
#include <string_view>

#include "base/result.h"

namespace berth {

struct MemoryInfo {
  static Result<MemoryInfo> Read();
  // The text of /proc/meminfo.
  static Result<MemoryInfo> Parse(std::string_view text);

  int64_t total_bytes = 0;
  int64_t available_bytes = 0;
  int64_t cached_bytes = 0;
  int64_t unreclaimable_bytes = 0;  // Anonymous and shared memory: there is no swap.
};

}  // namespace berth
