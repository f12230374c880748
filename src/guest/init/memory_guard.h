#pragma once

#include <vector>

#include "base/async.h"
#include "guest/init/kernel.h"
#include "guest/process/procfs.h"
#include "guest/process/table.h"

namespace berth::guest {

// The largest processes, as few as together hold `bytes`.
std::vector<ProcessStatus> ChooseVictims(std::vector<ProcessStatus> processes, int64_t bytes);

// An out-of-memory killer that tells each victim's command. gVisor has none, and the host's would
// end the whole sandbox. It costs nothing until the host or the kernel alerts it.
class MemoryGuard {
 public:
  MemoryGuard(const Executor& executor, const ProcessTable& table, Kernel& kernel);

  // Watches memory closely until its use has stopped growing.
  void Alert();

 private:
  Task<> Listen();
  Task<> Watch();
  Task<> MakeRoom();
  // False if there was nobody to kill.
  bool KillLargest();

  const ProcessTable& table_;
  Kernel& kernel_;
  bool watching_ = false;
  Clock::time_point watch_until_;
  TaskSet tasks_;
};

}  // namespace berth::guest
