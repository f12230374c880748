#pragma once

#include <cstdint>

#include "base/result.h"

namespace berth::guest {

// A limit on a sandbox's processes and threads. Without one, a fork bomb meets the host's limits,
// which ends the sandbox.
//
// It is RLIMIT_NPROC, because gVisor checks its pids cgroup on only about one fork in eight. That
// binds each user apart, and root not at all, so the total has to be watched as well.
class TaskLimit {
 public:
  // Sets the limit of this process, for commands to inherit.
  static Result<TaskLimit> Impose(int64_t max_tasks);

  // Fails if there is no room for another command.
  Result<> Admit() const;
  // Whether there are more tasks than one user and the admitted commands can account for.
  bool Overrun() const;
  int64_t max_tasks() const { return max_tasks_; }

 private:
  explicit TaskLimit(int64_t max_tasks) : max_tasks_(max_tasks) {}

  int64_t max_tasks_;
};

}  // namespace berth::guest
