// Guests that are started ahead of need, and the queue for when there are none.
#pragma once

#include <deque>
#include <list>
#include <memory>

#include "base/defer.h"
#include "fleet/launcher.h"

namespace berth::fleet {

struct PoolLimits {
  size_t warm = 8;               // Started guests to keep.
  std::optional<size_t> spares;  // Prepared slots to keep behind them; by default half as many.
  size_t sandboxes = 0;          // Guests in use at once.
  size_t queue = 1000;           // Creates that may wait.
  int queue_seconds = 45;        // How long one may wait; less than the SDKs' 60.
  size_t launches = 0;           // Launches at once.
};

// A guest is handed out once and never comes back.
class Pool {
 public:
  Pool(const Executor& executor, Launcher& launcher, PoolLimits limits);

  // Counts a guest that an earlier server handed out.
  void CountAsTaken() { ++in_use_; }
  // Starts filling, and waits until the pool is warm.
  Task<Result<>> Start();
  // First come, first served. Each success must be matched by one call of Returned.
  Task<Result<std::unique_ptr<sandbox::Guest>>> Take();
  // Keeps spare slots from being prepared for as long as the result lives.
  auto YieldToCreate() {
    ++creating_;
    return Defer([this] {
      --creating_;
      changed_.NotifyAll();
    });
  }
  // Makes room for another, once a guest from Take has gone.
  void Returned();
  // Waits for launches, and destroys what is unused.
  Task<> Stop();

 private:
  struct Waiter {
    Signal served;
    std::optional<Result<std::unique_ptr<sandbox::Guest>>> outcome;
  };

  void Balance();
  Task<> Refill();
  Task<> Launch();
  Task<> PrepareSpare();
  void Failed(const Error& error);
  size_t Room() const;
  size_t WarmTarget() const { return std::min(limits_.warm, Room()); }
  size_t SpareTarget() const { return std::min(limits_.spares.value_or(WarmTarget() / 2), Room()); }
  Failure Busy() const;

  Executor executor_;
  Launcher& launcher_;
  PoolLimits limits_;
  std::deque<std::unique_ptr<sandbox::Guest>> ready_;
  std::deque<std::unique_ptr<engine::Machine>> spares_;
  std::list<Waiter*> queue_;
  size_t in_use_ = 0;
  size_t launching_ = 0;
  size_t creating_ = 0;
  Clock::time_point refill_after_;
  std::optional<Error> last_error_;
  bool stopping_ = false;
  Signal changed_;
  TaskSet tasks_;
};

}  // namespace berth::fleet
