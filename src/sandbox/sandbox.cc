#include "sandbox/sandbox.h"

#include "base/log.h"

namespace berth::sandbox {

Sandbox::Sandbox(const Executor& executor, records::Records& records, records::SandboxRecord record,
                 std::unique_ptr<Guest> guest)
    : records_(records), record_(std::move(record)), guest_(std::move(guest)), changed_(executor) {}

Result<> Sandbox::SetEndTime(Time end_at) {
  TRY(records_.SetEndTime(record_.id, end_at));
  record_.end_at = end_at;
  changed_.NotifyAll();
  return {};
}

void Sandbox::End(std::string_view reason) {
  if (!running()) return;
  record_.end_reason = reason;
  // Ending must work on a full disk too. The next start finds the slot gone and mends the record.
  if (const auto written = records_.EndSandbox(record_.id, reason, Now()); !written) {
    LogError("sandbox {}: {}", record_.id, written.error().message);
  }
  guest_->client().Close();
  guest_->machine().Destroy();
  changed_.NotifyAll();
}

Task<> Sandbox::Supervise() { co_await Race(Expire(), WatchEngine()); }

Task<> Sandbox::WaitForEnd(Clock::duration limit) {
  const Clock::time_point deadline = Clock::now() + limit;
  while (running() && Clock::now() < deadline) co_await changed_.WaitFor(deadline - Clock::now());
}

Task<> Sandbox::Expire() {
  // The end time is on the wall clock, which can jump, so look at it again each minute.
  while (running() && Now() < record_.end_at) {
    co_await changed_.WaitFor(std::min<Clock::duration>(record_.end_at - Now(), 1min));
  }
  End(kTimedOut);
}

Task<> Sandbox::WatchEngine() {
  co_await Race(guest_->machine().WaitForExit(), guest_->ReportMemoryPressure());
  if (!running()) co_return;
  LogError("sandbox {}: the engine exited: {}", record_.id, guest_->machine().Log());
  End(kEngineFault);
}

}  // namespace berth::sandbox
