#include "guest/init/memory_guard.h"

#include <algorithm>
#include <csignal>

#include "base/defer.h"

namespace berth::guest {
namespace {

constexpr auto kPollInterval = 3ms;
constexpr auto kCalmPeriod = 2s;
constexpr uint64_t kGrowthBytes = 1 << 20;
// Freed memory is counted for a moment longer, and must not cost a process its life.
constexpr auto kReleaseTime = 20ms;
constexpr auto kVictimReleaseTime = 1s;  // A large process on a busy host takes longer.

std::vector<ProcessStatus> UserProcesses() {
  std::vector<ProcessStatus> processes;
  for (const pid_t pid : ListPids()) {
    if (auto status = pid == 1 ? std::nullopt : ReadProcessStatus(pid)) {
      processes.push_back(std::move(*status));
    }
  }
  return processes;
}

// Children go first, so that no shell wakes to find its job stopped.
void ContinueAll() {
  std::vector<pid_t> pids = ListPids();
  std::ranges::sort(pids, std::greater());
  for (const pid_t pid : pids) kill(pid, SIGCONT);
  if (pids.empty()) kill(-1, SIGCONT);  // /proc could not be read.
}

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

MemoryGuard::MemoryGuard(const Executor& executor, const ProcessTable& table, Kernel& kernel)
    : table_(table), kernel_(kernel), tasks_(executor) {
  tasks_.Spawn(Listen());
}

Task<> MemoryGuard::Listen() {
  while (true) {
    co_await kernel_.WaitForPressure();
    Alert();
    co_await Sleep(kCalmPeriod / 4);  // Heavy file traffic signals without pause.
  }
}

void MemoryGuard::Alert() {
  watch_until_ = Clock::now() + kCalmPeriod;
  if (!std::exchange(watching_, true)) tasks_.Spawn(Watch());
}

Task<> MemoryGuard::Watch() {
  uint64_t level = 0;  // The most that was free since use last grew.
  while (Clock::now() < watch_until_) {
    const uint64_t free = kernel_.FreeBytes();
    if (free == 0) co_await MakeRoom();
    level = std::max(level, free);
    if (free + kGrowthBytes < level) {
      level = free;
      watch_until_ = Clock::now() + kCalmPeriod;
    }
    co_await Sleep(kPollInterval);
  }
  watching_ = false;
}

Task<> MemoryGuard::MakeRoom() {
  // Left running, many hogs starve the daemon and use up the headroom before it has looked at them.
  kill(-1, SIGSTOP);
  const Defer resume(ContinueAll);
  co_await Sleep(kReleaseTime);
  while (kernel_.FreeBytes() == 0 && KillLargest()) {
    const Clock::time_point limit = Clock::now() + kVictimReleaseTime;
    while (kernel_.FreeBytes() == 0 && Clock::now() < limit) co_await Sleep(kPollInterval);
  }
}

bool MemoryGuard::KillLargest() {
  const int64_t excess = std::max<int64_t>(kernel_.ExcessBytes(), 1);
  const std::vector<ProcessStatus> victims = ChooseVictims(UserProcesses(), excess);
  for (const ProcessStatus& victim : victims) {
    if (const auto command = table_.Find({.pid = LeaderOf(victim.pid)})) {
      (*command)->NoteOutOfMemory(fmt::format("process {} ({}), which held {} MiB", victim.pid,
                                              victim.name, victim.resident_bytes >> 20));
    }
    kill(victim.pid, SIGKILL);
  }
  return !victims.empty();
}

}  // namespace berth::guest
