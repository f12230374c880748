#include "guest/init/task_limit.h"

#include <sys/resource.h>
#include <sys/sysinfo.h>

namespace berth::guest {
namespace {

// Lets a few commands in to clean up after a fork bomb.
constexpr int64_t kRescueTasks = 32;

int64_t CountTasks() {
  struct sysinfo info{};
  sysinfo(&info);
  return info.procs;
}

}  // namespace

Result<TaskLimit> TaskLimit::Impose(int64_t max_tasks) {
  const rlimit limit = {static_cast<rlim_t>(max_tasks), static_cast<rlim_t>(max_tasks)};
  TRY(Check(setrlimit(RLIMIT_NPROC, &limit), "set the limit on processes"));
  return TaskLimit(max_tasks);
}

Result<> TaskLimit::Admit() const {
  if (CountTasks() < max_tasks_ + kRescueTasks) return {};
  return Fail(Code::kResourceExhausted,
              "the sandbox is at its limit of {} processes and threads; kill a command first",
              max_tasks_);
}

bool TaskLimit::Overrun() const { return CountTasks() > max_tasks_ + 2 * kRescueTasks; }

}  // namespace berth::guest
