#include "guest/init/task_limit.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <array>

#include "base/text.h"

namespace berth::guest {
namespace {

// Joining a cgroup ignores its limit. That lets a few commands in to clean up after a fork bomb.
constexpr int64_t kRescueTasks = 16;

}  // namespace

Result<TaskLimit> TaskLimit::Create(int64_t max_tasks) {
  const fs::path root = "/sys/fs/cgroup";
  const fs::path group = root / "commands";
  TRY(Check(mount("cgroup", root.c_str(), "cgroup", 0, "pids"), "mount the pids cgroup"));
  TRY(Check(mkdir(group.c_str(), 0755), "create {}", group.native()));
  TRY(WriteFile(group / "pids.max", std::to_string(max_tasks)));
  return TaskLimit(max_tasks, TRY(Open(group / "cgroup.procs", O_WRONLY)),
                   TRY(Open(group / "pids.current", O_RDONLY)));
}

Result<int> TaskLimit::Admit() const {
  std::array<char, 32> text;
  const ssize_t size = pread(current_.get(), text.data(), text.size(), 0);
  TRY(Check(size, "read pids.current"));
  if (ParseNumber<int64_t>(Trim(std::string_view(text.data(), size))) >=
      max_tasks_ + kRescueTasks) {
    return Fail(Code::kResourceExhausted,
                "the sandbox is at its limit of {} processes and threads; kill a command first",
                max_tasks_);
  }
  return procs_.get();
}

}  // namespace berth::guest
