#include "guest/init/memory_guard.h"

#include <algorithm>
#include <csignal>

#include "guest/init/meminfo.h"

namespace berth::guest {
namespace {

constexpr auto kPollInterval = 3ms;
constexpr auto kCalmPeriod = 2s;
constexpr int64_t kGrowthBytes = 1 << 20;
// A victim's memory is counted for a moment after its death, and must not cost another its life.
constexpr auto kReleaseTime = 20ms;

}  // namespace

std::vector<ProcessStatus> ChooseVictims(std::vector<ProcessStatus> processes, int64_t bytes) {
  std::ranges::sort(processes, std::greater(), &ProcessStatus::resident_bytes);
  size_t count = 0;
  while (bytes > 0 && count < processes.size() && processes[count].resident_bytes > 0) {
    bytes -= processes[count++].resident_bytes;
  }
  processes.resize(count);
  return processes;
}

void MemoryGuard::Alert() {
  watch_until_ = Clock::now() + kCalmPeriod;
  if (!std::exchange(watching_, true)) tasks_.Spawn(Watch());
}

Task<> MemoryGuard::Watch() {
  int64_t level = 0;  // The lowest use since it last grew.
  while (Clock::now() < watch_until_) {
    const MemoryInfo memory = MemoryInfo::Read().value_or(MemoryInfo());
    level = std::min(level, memory.unreclaimable_bytes);
    if (memory.unreclaimable_bytes > level + kGrowthBytes) {
      level = memory.unreclaimable_bytes;
      watch_until_ = Clock::now() + kCalmPeriod;
    }
    const int64_t excess = memory.unreclaimable_bytes - memory.total_bytes;
    if (excess > 0) Free(excess);
    co_await Sleep(excess > 0 ? kReleaseTime : kPollInterval);
  }
  watching_ = false;
}

void MemoryGuard::Free(int64_t bytes) {
  std::vector<ProcessStatus> processes;
  for (const pid_t pid : ListPids()) {
    if (auto status = pid == 1 ? std::nullopt : ReadProcessStatus(pid)) {
      processes.push_back(std::move(*status));
    }
  }
  for (const ProcessStatus& victim : ChooseVictims(std::move(processes), bytes)) {
    kill(victim.pid, SIGKILL);
    if (const auto command = table_.Find({.pid = victim.session})) {
      (*command)->NoteOutOfMemory(fmt::format("process {} ({}), which held {} MiB", victim.pid,
                                              victim.name, victim.resident_bytes >> 20));
    }
  }
}

}  // namespace berth::guest
