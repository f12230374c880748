// Control groups, on v1 and v2.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/fd.h"

namespace berth::helper {

inline constexpr uint64_t kMiB = 1024 * 1024;

class Cgroup {
 public:
  // Fails unless the host has the controllers that Berth relies on.
  static Result<Cgroup> Top(std::string_view name);
  Cgroup Child(std::string_view name) const;

  // From the root of the hierarchy, with a leading slash.
  const std::string& path() const { return path_; }
  bool v2() const { return v2_; }

  Result<> Create() const;
  Result<> LimitMemory(uint64_t bytes) const;
  Result<> LimitCpu(uint32_t cores) const;
  Result<> LimitTasks(uint32_t count) const;
  // A descriptor that signals when use passes `bytes`, or when memory has to be reclaimed.
  Result<UniqueFd> WatchMemory(uint64_t bytes) const;
  // v2 signals only at memory.high, which also throttles. So that alarm is kept a step above what
  // cannot be reclaimed. True while that is more than `bytes`, and the alarm must be placed again.
  Result<bool> PlaceMemoryAlarm(uint64_t bytes) const;

  // The files that slot::HeldBytes and slot::CpuTime read.
  Result<UniqueFd> OpenMemoryUse() const;
  Result<UniqueFd> OpenMemoryStat() const;
  Result<UniqueFd> OpenCpuUse() const;
  Result<int64_t> HeldBytes() const;
  // Whether the kernel has killed a process of it for lack of memory.
  bool RanOutOfMemory() const;

  // Moves the calling process in.
  Result<> Join() const;
  std::vector<pid_t> Processes() const;
  std::vector<std::string> Children() const;
  void Kill() const;
  // Kills every process in it, and removes it.
  Result<> Destroy() const;

 private:
  Cgroup(std::string path, bool v2) : path_(std::move(path)), v2_(v2) {}
  fs::path Folder(std::string_view controller) const;
  Result<> Set(std::string_view file, std::string_view value) const;

  std::string path_;
  bool v2_;
};

// `ip netns exec` hides the cgroups under a fresh /sys. This mounts them again, as the machine has
// them. The caller must be in a mount namespace of its own.
Result<> MountHiddenCgroups();

}  // namespace berth::helper
