#include "sandbox/lifecycle.h"

#include <array>

namespace berth::sandbox {
namespace {

using enum Change;

struct Edge {
  State from;
  Change on;
  State to;
};

// clang-format off
constexpr auto kEdges = std::to_array<Edge>({
    {State::kRunning, kPause,    State::kPaused},
    {State::kRunning, kIdle,     State::kIdle},
    {State::kRunning, kPark,     State::kParked},
    {State::kRunning, kRollBack, State::kRunning},
    {State::kRunning, kEnd,      State::kEnded},

    {State::kParked,  kPause,    State::kPaused},
    {State::kParked,  kIdle,     State::kIdle},
    {State::kParked,  kResume,   State::kRunning},
    {State::kParked,  kRollBack, State::kRunning},
    {State::kParked,  kEnd,      State::kEnded},

    {State::kIdle,    kPause,    State::kPaused},
    {State::kIdle,    kResume,   State::kRunning},
    {State::kIdle,    kRollBack, State::kRunning},
    {State::kIdle,    kEnd,      State::kEnded},

    {State::kPaused,  kResume,   State::kRunning},
    {State::kPaused,  kRollBack, State::kRunning},
    {State::kPaused,  kEnd,      State::kEnded},
});
// clang-format on

}  // namespace

Result<State> Next(State state, Change change) {
  for (const Edge& edge : kEdges) {
    if (edge.from == state && edge.on == change) return edge.to;
  }
  if (state == State::kEnded) return Fail(Code::kNotFound, "the sandbox was not found");
  return Fail(Code::kConflict, "the sandbox is already {}", NameOf(state));
}

records::SandboxRecord Ended(records::SandboxRecord record, std::string_view reason) {
  record.state = State::kEnded;
  record.end_reason = reason;
  record.end_at = Now();
  record.saved = {};
  record.envs.clear();
  record.network.clear();
  return record;
}

std::pair<Time, Duty> NextDuty(const records::SandboxRecord& record, const Moments& moments) {
  const records::Policy& policy = record.policy;
  std::pair next{records::kNever, Duty::kNone};
  const auto consider = [&](bool applies, Time at, Duty duty) {
    if (applies && at < next.first) next = {at, duty};
  };
  const auto unless_retrying = [&](bool pauses, Time at) {
    return pauses ? std::max(at, moments.retry) : at;
  };
  consider(record.state != State::kPaused, unless_retrying(policy.pause_on_timeout, record.end_at),
           Duty::kTimeOut);
  consider(true, record.expires_at().value_or(records::kNever), Duty::kExpire);
  consider(PassesForRunning(record.state) && policy.idle_timeout > 0s,
           unless_retrying(!policy.kill_on_idle, moments.active + policy.idle_timeout),
           Duty::kIdle);
  consider(record.state == State::kRunning && policy.snapshot_interval > 0s,
           moments.snapshot + policy.snapshot_interval, Duty::kSnapshot);
  consider(true, moments.let_go, Duty::kLetGo);
  return next;
}

}  // namespace berth::sandbox
