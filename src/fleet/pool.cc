#include "fleet/pool.h"

#include "base/log.h"

namespace berth::fleet {
namespace {

// A new sandbox's first command follows its create at once. Refilling waits for it, unless the pool
// is running low.
constexpr auto kRefillDelay = 100ms;
constexpr auto kPauseAfterFailure = 2s;

}  // namespace

Pool::Pool(const Executor& executor, Launcher& launcher, PoolLimits limits)
    : executor_(executor),
      launcher_(launcher),
      limits_(limits),
      changed_(executor),
      tasks_(executor) {}

Task<Result<>> Pool::Start() {
  tasks_.Spawn(Refill());
  while (ready_.size() < WarmTarget() && !last_error_) co_await changed_.Wait();
  if (last_error_) co_return Failure(*last_error_);
  co_return Ok();
}

Task<Result<std::unique_ptr<sandbox::Guest>>> Pool::Take() {
  Waiter waiter{Signal(executor_)};
  const Defer leave([&] {
    queue_.remove(&waiter);
    if (waiter.outcome && *waiter.outcome && **waiter.outcome) {  // Served, then cancelled.
      ready_.push_front(std::move(**waiter.outcome));
      Returned();
    }
  });
  queue_.push_back(&waiter);
  if (queue_.size() > limits_.queue && ready_.empty()) co_return Busy();
  Balance();
  if (!waiter.outcome) co_await waiter.served.WaitFor(std::chrono::seconds(limits_.queue_seconds));
  if (!waiter.outcome) co_return Busy();
  co_return std::move(*waiter.outcome);
}

void Pool::Returned() {
  --in_use_;
  Balance();
}

Task<> Pool::Stop() {
  stopping_ = true;
  changed_.NotifyAll();
  co_await tasks_.Join();
  ready_.clear();
  spares_.clear();
}

Failure Pool::Busy() const {
  if (in_use_ < limits_.sandboxes) {
    return Fail(Code::kResourceExhausted,
                "this server has reached its maximum number of concurrent creates; retry shortly");
  }
  return Fail(Code::kResourceExhausted,
              "this server has reached its maximum number of concurrent sandboxes ({})",
              limits_.sandboxes);
}

size_t Pool::Room() const { return limits_.sandboxes - std::min(in_use_, limits_.sandboxes); }

// Hands out what is ready, and launches for those who still wait.
void Pool::Balance() {
  while (!queue_.empty() && !ready_.empty() && in_use_ < limits_.sandboxes) {
    queue_.front()->outcome.emplace(std::move(ready_.front()));
    queue_.front()->served.NotifyAll();
    queue_.pop_front();
    ready_.pop_front();
    ++in_use_;
    if (ready_.size() >= limits_.warm / 2) refill_after_ = Clock::now() + kRefillDelay;
  }
  while (!stopping_ && launching_ < std::min(queue_.size(), limits_.launches) &&
         in_use_ + launching_ < limits_.sandboxes) {
    ++launching_;
    tasks_.Spawn(Launch());
  }
  changed_.NotifyAll();
}

// Leaves half of the launches' share of the processors to the sandboxes, until somebody waits.
Task<> Pool::Refill() {
  while (!stopping_) {
    if (Clock::now() < refill_after_) {
      co_await changed_.WaitFor(refill_after_ - Clock::now());
    } else if (ready_.size() + launching_ < WarmTarget() && launching_ * 2 < limits_.launches) {
      ++launching_;
      tasks_.Spawn(Launch());
    } else if (launching_ + creating_ == 0 && spares_.size() < SpareTarget()) {
      co_await PrepareSpare();
    } else {
      co_await changed_.Wait();
    }
  }
}

Task<> Pool::Launch() {
  std::unique_ptr<engine::Machine> spare;
  std::erase_if(spares_, [](const auto& machine) { return machine->exited(); });
  if (!spares_.empty()) {
    spare = std::move(spares_.front());
    spares_.pop_front();
  }
  auto guest = co_await launcher_.Launch(std::move(spare));
  if (guest && queue_.empty()) {
    Result<> warmed = co_await launcher_.Warm(**guest);
    if (!warmed) guest = Failure(warmed.error());
  }
  --launching_;
  if (guest) {
    ready_.push_back(std::move(*guest));
  } else {
    Failed(guest.error());
    if (!queue_.empty()) {
      queue_.front()->outcome.emplace(Failure(guest.error()));
      queue_.front()->served.NotifyAll();
      queue_.pop_front();
    }
  }
  Balance();
}

Task<> Pool::PrepareSpare() {
  auto machine = co_await launcher_.Prepare();
  if (!machine) co_return Failed(machine.error());
  spares_.push_back(std::move(*machine));
}

void Pool::Failed(const Error& error) {
  LogError("cannot start a sandbox: {}", error.message);
  last_error_ = error;
  refill_after_ = Clock::now() + kPauseAfterFailure;
  changed_.NotifyAll();
}

}  // namespace berth::fleet
