// Guests that are started ahead of need, and the queue for when there are none.
#pragma once

#include <deque>
#include <list>
#include <memory>

#include "base/defer.h"
#include "launch/admission.h"
#include "launch/launcher.h"

namespace berth::launch {

// A guest is handed out once and never comes back.
class Pool {
 public:
  Pool(const Executor& executor, Launcher& launcher, Admission& admission, Limits limits);

  // Starts filling, and waits until the pool is warm.
  Task<Result<>> Start();
  // A clone of the standard snapshot. First come, first served. It may be cancelled.
  Task<Result<std::shared_ptr<Guest>>> Take(Clock::time_point deadline);
  // Starts a guest from any other snapshot, in a spare slot if one fits. It must not be cancelled.
  Task<Result<std::shared_ptr<Guest>>> Launch(Snapshot snapshot);
  // A user's first command follows a launch at once. So refilling waits for as long as the result
  // lives and a little longer, unless the pool is running low.
  auto Yield() {
    ++yields_;
    return Defer([this] {
      --yields_;
      yield_until_ = Clock::now() + kYieldTime;
      changed_.NotifyAll();
    });
  }
  // Waits for launches, and destroys what is unused.
  Task<> Stop();

 private:
  static constexpr auto kYieldTime = 100ms;

  struct Waiter {
    Signal served;
    std::optional<Result<std::shared_ptr<Guest>>> outcome;
  };

  void Balance();
  Task<> Refill();
  Task<> AddGuest();
  Task<> AddSpare();
  std::unique_ptr<engine::Machine> TakeSpare();
  void Failed(const Error& error);
  size_t WarmTarget() const { return std::min(limits_.warm, admission_.Room()); }
  size_t SpareTarget() const {
    return std::min(limits_.spares.value_or(WarmTarget() / 2), admission_.Room());
  }

  Executor executor_;
  Launcher& launcher_;
  Admission& admission_;
  Limits limits_;
  std::deque<std::shared_ptr<Guest>> ready_;
  std::deque<std::unique_ptr<engine::Machine>> spares_;
  std::list<Waiter*> queue_;
  size_t launching_ = 0;
  Turns other_launches_;
  size_t yields_ = 0;
  Clock::time_point yield_until_;
  Clock::time_point retry_after_;
  std::optional<Error> last_error_;
  bool stopping_ = false;
  Signal changed_;
  TaskSet tasks_;
};

}  // namespace berth::launch
