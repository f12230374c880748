#pragma once

#include <cstdint>

#include "base/fd.h"

namespace berth::guest {

// A pids cgroup for users' processes and threads, which stops a fork bomb inside the guest. gVisor
// panics if it meets the host's limit instead. RLIMIT_NPROC would not bind root.
class TaskLimit {
 public:
  // Mounts a cgroup hierarchy, so only PID 1 of a sandbox may call it.
  static Result<TaskLimit> Create(int64_t max_tasks);

  // The open `cgroup.procs` that a new command joins, unless there is no room even for that.
  Result<int> Admit() const;

 private:
  TaskLimit(int64_t max_tasks, UniqueFd procs, UniqueFd current)
      : max_tasks_(max_tasks), procs_(std::move(procs)), current_(std::move(current)) {}

  int64_t max_tasks_;
  UniqueFd procs_;
  UniqueFd current_;
};

}  // namespace berth::guest
