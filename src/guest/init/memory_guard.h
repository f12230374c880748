#pragma once

#include <vector>

#include "base/async.h"
#include "guest/init/task_limit.h"
#include "guest/process/procfs.h"
#include "guest/process/table.h"

namespace berth::guest {

// The largest processes, as few as together hold `bytes`.
std::vector<ProcessStatus> ChooseVictims(std::vector<ProcessStatus> processes, int64_t bytes);

// An out-of-memory killer, which gVisor lacks; the host's would end the whole sandbox. It works
// within the headroom that the host allows above MemTotal, and costs nothing until it is alerted.
// Each process also takes host memory that the guest does not see, so too many are a shortage too.
class MemoryGuard {
 public:
  MemoryGuard(const Executor& executor, const ProcessTable& table, TaskLimit task_limit)
      : table_(table), task_limit_(task_limit), tasks_(executor) {}

  // Watches memory closely until its use has stopped growing.
  void Alert();

 private:
  Task<> Watch();
  Task<> MakeRoom();
  // False if there was nobody to kill.
  bool KillLargest();
  void DefuseForkBomb();
  // Tells the command that `member` belongs to.
  void Tell(pid_t member, std::string_view victim);

  const ProcessTable& table_;
  const TaskLimit task_limit_;
  bool watching_ = false;
  Clock::time_point watch_until_;
  TaskSet tasks_;
};

}  // namespace berth::guest
