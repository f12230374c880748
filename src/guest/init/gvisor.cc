#include <sys/sysinfo.h>

#include "guest/init/kernel.h"
#include "guest/init/meminfo.h"
#include "guest/init/task_limit.h"

namespace berth::guest {
namespace {

// Each process costs the host about a MiB, most of which the guest does not see.
constexpr int64_t kTasksPerMib = 1;

class Gvisor : public Kernel {
 public:
  explicit Gvisor(TaskLimit task_limit) : task_limit_(task_limit) {}

  Result<int> AdmitCommand() override {
    TRY(task_limit_.Admit());
    return -1;
  }

  // Threads cost the host little, so only a group with very many processes is taken for a bomb.
  std::optional<int64_t> ForkBombSize() override {
    return task_limit_.Overrun() ? std::optional(task_limit_.max_tasks() / 2) : std::nullopt;
  }

  // This is exact and quick, whereas under load /proc/meminfo lags by half a second.
  uint64_t FreeBytes() override {
    struct sysinfo info{};
    sysinfo(&info);
    return info.freeram * info.mem_unit;
  }

  int64_t ExcessBytes() override {
    const MemoryInfo memory = MemoryInfo::Read().value_or(MemoryInfo());
    return memory.unreclaimable_bytes - memory.total_bytes;
  }

  Task<> WaitForPressure() override { return Forever(); }

 private:
  TaskLimit task_limit_;
};

}  // namespace

Result<std::unique_ptr<Kernel>> SetUpGvisor() {
  const int64_t memory_mib = TRY(MemoryInfo::Read()).total_bytes >> 20;
  return std::make_unique<Gvisor>(TRY(TaskLimit::Impose(kTasksPerMib * memory_mib)));
}

}  // namespace berth::guest
