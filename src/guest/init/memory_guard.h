#pragma once

#include <vector>

#include "base/async.h"
#include "guest/process/procfs.h"
#include "guest/process/table.h"

namespace berth::guest {

// The largest processes, as few as together hold `bytes`.
std::vector<ProcessStatus> ChooseVictims(std::vector<ProcessStatus> processes, int64_t bytes);

// An out-of-memory killer, which gVisor lacks; the host's would end the whole sandbox. It works
// within the headroom that the host allows above MemTotal, and costs nothing until it is alerted.
class MemoryGuard {
 public:
  MemoryGuard(const Executor& executor, const ProcessTable& table)
      : table_(table), tasks_(executor) {}

  // Watches memory closely until its use has stopped growing.
  void Alert();

 private:
  Task<> Watch();
  Task<> MakeRoom();
  // False if there was nobody to kill.
  bool KillLargest();

  const ProcessTable& table_;
  bool watching_ = false;
  Clock::time_point watch_until_;
  TaskSet tasks_;
};

}  // namespace berth::guest
