#include "sandbox/lifecycle.h"

#include "support/testing.h"

namespace berth::sandbox {
namespace {

using records::SandboxRecord;

TEST(Lifecycle, EveryPairOfStateAndChange) {
  // A column for each of pause, idle, park, resume, roll back and end.
  const std::vector<std::pair<State, std::string>> table = {
      {State::kRunning, "paused idle parked 409 running ended "},
      {State::kParked, "paused idle 409 running running ended "},
      {State::kIdle, "paused 409 409 running running ended "},
      {State::kPaused, "409 409 409 running running ended "},
      {State::kEnded, "404 404 404 404 404 404 "}};
  for (const auto& [state, expected] : table) {
    std::string row;
    for (int change = 0; change <= static_cast<int>(Change::kEnd); ++change) {
      const auto next = Next(state, static_cast<Change>(change));
      row += next ? NameOf(*next) : next.error().code == Code::kConflict ? "409" : "404";
      row += ' ';
    }
    EXPECT_EQ(row, expected) << NameOf(state);
  }
}

std::pair<Time, Duty> At(std::chrono::seconds time, Duty duty) { return {Time(time), duty}; }

TEST(Duties, TheEndTimeHoldsInEveryStateButPaused) {
  for (const State state : {State::kRunning, State::kParked, State::kIdle}) {
    EXPECT_EQ(NextDuty({.state = state, .end_at = Time(9s)}, {}), At(9s, Duty::kTimeOut));
  }
  EXPECT_EQ(NextDuty({.state = State::kPaused, .end_at = Time(9s)}, {}).second, Duty::kNone);
  EXPECT_EQ(NextDuty({.end_at = records::kNever}, {}).second, Duty::kNone);
}

TEST(Duties, RetentionCountsOnlyWhilePaused) {
  SandboxRecord record{.end_at = Time(9h), .retained_from = Time(5s), .policy = {.retention = 1h}};
  EXPECT_EQ(NextDuty(record, {}).second, Duty::kTimeOut);
  record.state = State::kPaused;
  EXPECT_EQ(NextDuty(record, {}), At(1h + 5s, Duty::kExpire));
}

TEST(Duties, AFailedPauseWaitsButAKillDoesNot) {
  SandboxRecord record{.end_at = Time(9s), .policy = {.idle_timeout = 2s}};
  const Moments moments{.active = Time(1s), .retry = Time(20s)};
  EXPECT_EQ(NextDuty(record, moments), At(9s, Duty::kTimeOut));
  record.policy.pause_on_timeout = true;
  EXPECT_EQ(NextDuty(record, moments), At(20s, Duty::kTimeOut));
  record.policy.kill_on_idle = true;
  EXPECT_EQ(NextDuty(record, moments), At(3s, Duty::kIdle));
}

}  // namespace
}  // namespace berth::sandbox
