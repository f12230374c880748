// The fleet's recurring work.
#include "base/log.h"
#include "fleet/fleet.h"

namespace berth::fleet {
namespace {

constexpr int kSamplesPerSave = 1min / sandbox::kSampleInterval;

}  // namespace

Task<> Fleet::MeterAll() {
  for (int samples = 1;; ++samples) {
    co_await Sleep(sandbox::kSampleInterval);
    for (const auto& sandbox : host_.present) sandbox->Tick();
    if (samples % kSamplesPerSave == 0) SaveUsage();
  }
}

void Fleet::SaveUsage() {
  std::vector<const records::SandboxRecord*> running;
  for (const auto& sandbox : host_.present) {
    if (sandbox->state() == records::State::kRunning) running.push_back(&sandbox->record());
  }
  if (!running.empty()) LogFailure(host_.records.SetUsage(running));
}

// An ended sandbox's variables would otherwise linger in the records' log.
Task<> Fleet::Scrub() {
  while (true) {
    co_await Sleep(1s);
    if (!std::exchange(needs_scrub_, false)) continue;
    LogFailure(co_await host_.records.Sync());
    LogFailure(host_.records.Scrub());
  }
}

Task<> Fleet::Collect() {
  while (true) {
    while (true) {
      const auto more = host_.records.ForgetEndedBefore(Now() - settings_.history);
      if (!more) LogError("{}", more.error().message);
      if (!more.value_or(false)) break;
      co_await Sleep(1ms);
    }
    if (!host_.node.empty()) library_.ForgetDeleted();
    LogFailure(co_await host_.store.Sweep());
    co_await Sleep(10min);
  }
}

}  // namespace berth::fleet
