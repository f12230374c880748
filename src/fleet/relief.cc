#include "fleet/relief.h"

#include "base/log.h"

namespace berth::fleet {
namespace {

using records::State;
using sandbox::Sandbox;

constexpr int64_t kFastestGrowthPerMs = 4 << 20;
constexpr auto kIdleEnough = 2s;
constexpr auto kRestAfterFailure = 10s;
// Each takes a slot, though not a seat.
constexpr size_t kMaxFrozen = 256;

class Relief : public std::enable_shared_from_this<Relief> {
 public:
  Relief(sandbox::Host& host, engine::Slots& slots)
      : host_(host), admission_(host.admission), slots_(slots) {}

  Task<> Run() {
    while (true) {
      admission_.Refresh();
      const Pressure pressure{admission_.used() - freeing_, admission_.Wanted(/*exists=*/true),
                              admission_.budget(), admission_.promised()};
      const int64_t slack = pressure.budget - pressure.used - pressure.wanted;
      const int64_t ample = slack - admission_.Wanted(/*exists=*/false) - pressure.budget / 5;
      if (LetFrozenGo(-ample)) {
        co_await WaitForTeardown();
        continue;
      }
      if (slack < 0) ParkSome(pressure);
      if (slack >= 0 && !waking_) WakeOne(ample);
      const auto safe_time = std::chrono::milliseconds(slack / kFastestGrowthPerMs);
      co_await Sleep(20ms);
      co_await admission_.pressure().WaitFor(std::clamp(safe_time, 80ms, 2000ms));
    }
  }

 private:
  Task<> WaitForTeardown() {
    std::optional<bool> drained;
    co_await Race(StoreIn(drained, slots_.Drain()), Sleep(500ms));
  }

  // The oldest first. True if any went.
  bool LetFrozenGo(int64_t bytes) {
    std::vector<Sandbox*> frozen;
    for (const auto& sandbox : host_.present) {
      if (sandbox->frozen() && !sandbox->occupied()) frozen.push_back(sandbox.get());
    }
    std::ranges::sort(frozen, {}, &Sandbox::last_active);
    size_t gone = 0;
    for (; gone < frozen.size() && (bytes > 0 || frozen.size() - gone > kMaxFrozen); ++gone) {
      bytes -= frozen[gone]->meter().resident_bytes();
      frozen[gone]->LetGo();
    }
    return gone > 0;
  }

  std::vector<Candidate> Candidates() {
    std::erase_if(resting_, [](const auto& entry) { return entry.second < Clock::now(); });
    std::vector<Candidate> candidates;
    for (const auto& sandbox : host_.present) {
      if (sandbox->state() != State::kRunning || sandbox->occupied() ||
          resting_.contains(sandbox->record().id))
        continue;
      sandbox->Measure();
      const bool in_use = sandbox->in_use() || sandbox->has_connections();
      candidates.push_back({sandbox, sandbox->meter().resident_bytes(), sandbox->last_active(),
                            in_use || Now() < sandbox->last_active() + kIdleEnough, in_use});
    }
    return candidates;
  }

  void ParkSome(Pressure pressure) {
    for (Candidate& chosen : ChooseToPark(Candidates(), pressure)) {
      freeing_ += chosen.bytes;
      host_.tasks.Spawn(Park(shared_from_this(), std::move(chosen)));
    }
  }

  static Task<> Park(std::shared_ptr<Relief> self, Candidate chosen) {
    const Result<> parked = co_await chosen.sandbox->Park();
    if (!parked && parked.error().code != Code::kNotFound) {
      LogError("cannot move sandbox {} to disk: {}", chosen.sandbox->record().id,
               parked.error().message);
      self->resting_[chosen.sandbox->record().id] = Clock::now() + kRestAfterFailure;
    }
    co_await self->WaitForTeardown();
    self->freeing_ -= chosen.bytes;
  }

  // Idle sandboxes make way for one that has work to do.
  void WakeOne(int64_t bytes) {
    if (std::ranges::none_of(host_.present, &Sandbox::interrupted)) return;
    for (const Candidate& candidate : Candidates()) bytes += candidate.busy ? 0 : candidate.bytes;
    for (const auto& sandbox : host_.present) {
      if (!sandbox->interrupted() || sandbox->record().saved.resident_bytes > bytes) continue;
      waking_ = true;
      return host_.tasks.Spawn(Wake(shared_from_this(), sandbox));
    }
  }

  static Task<> Wake(std::shared_ptr<Relief> self, std::shared_ptr<Sandbox> sandbox) {
    if (const Result<> woken = co_await sandbox->Unpark("memory freed"); !woken) {
      LogError("cannot wake sandbox {}: {}", sandbox->record().id, woken.error().message);
    }
    self->waking_ = false;
  }

  sandbox::Host& host_;
  launch::Admission& admission_;
  engine::Slots& slots_;
  int64_t freeing_ = 0;  // What those on their way to disk still hold.
  bool waking_ = false;
  // Those that could not be parked, and until when.
  std::map<std::string, Clock::time_point> resting_;
};

}  // namespace

std::vector<Candidate> ChooseToPark(std::vector<Candidate> candidates, Pressure pressure) {
  std::ranges::sort(candidates, {}, [](const Candidate& candidate) {
    return std::tuple(candidate.busy, candidate.in_use, candidate.active);
  });
  if (pressure.used + pressure.wanted <= pressure.budget) return {};
  size_t count = 0;
  for (; count < candidates.size(); ++count) {
    const bool needed = candidates[count].busy
                            ? pressure.used - pressure.promised > pressure.budget / 16 * 17 &&
                                  count + 1 < candidates.size()
                            : pressure.used + pressure.wanted > pressure.budget / 20 * 19;
    if (!needed) break;
    pressure.used -= candidates[count].bytes;
  }
  candidates.resize(count);
  return candidates;
}

Task<> RelieveMemory(sandbox::Host& host, engine::Slots& slots) {
  const auto relief = std::make_shared<Relief>(host, slots);
  co_await relief->Run();
}

}  // namespace berth::fleet
