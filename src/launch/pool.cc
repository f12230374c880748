#include "launch/pool.h"

#include "base/log.h"

namespace berth::launch {
namespace {

constexpr auto kPauseAfterFailure = 2s;

Failure Busy() {
  return Fail(Code::kResourceExhausted,
              "this server has reached its maximum number of concurrent creates; retry shortly");
}

}  // namespace

Pool::Pool(const Executor& executor, Launcher& launcher, Admission& admission, Limits limits)
    : executor_(executor),
      launcher_(launcher),
      admission_(admission),
      limits_(limits),
      other_launches_(executor, limits.launches),
      changed_(executor),
      tasks_(executor) {}

Task<Result<>> Pool::Start() {
  tasks_.Spawn(Refill());
  while (ready_.size() < WarmTarget() && !last_error_) co_await changed_.WaitFor(1s);
  if (last_error_) co_return Failure(*last_error_);
  co_return Ok();
}

Task<Result<std::shared_ptr<Guest>>> Pool::Take(Clock::time_point deadline) {
  Waiter waiter{Signal(executor_)};
  const Defer leave([&] {
    queue_.remove(&waiter);
    if (waiter.outcome && *waiter.outcome && **waiter.outcome) {  // Served, then cancelled.
      ready_.push_front(std::move(**waiter.outcome));
      Balance();
    }
  });
  queue_.push_back(&waiter);
  if (queue_.size() > limits_.queue && ready_.empty()) co_return Busy();
  Balance();
  // One that was admitted at the last moment still gets the time that a launch takes.
  deadline = std::max(deadline, Clock::now() + launcher_.start_limit() / 3);
  if (!waiter.outcome) co_await waiter.served.WaitFor(deadline - Clock::now());
  if (!waiter.outcome) co_return Busy();
  co_return std::move(*waiter.outcome);
}

Task<Result<std::shared_ptr<Guest>>> Pool::Launch(Snapshot snapshot) {
  const auto turn = co_await other_launches_.Take();
  if (!snapshot.saved.has_memory) co_return co_await launcher_.Boot(std::move(snapshot));
  auto spare = snapshot.shape == launcher_.standard().shape ? TakeSpare() : nullptr;
  co_return co_await launcher_.Restore(std::move(snapshot), std::move(spare));
}

Task<> Pool::Stop() {
  stopping_ = true;
  changed_.NotifyAll();
  co_await tasks_.Join();
  ready_.clear();
  spares_.clear();
}

// Hands out what is ready, and launches for those who still wait.
void Pool::Balance() {
  std::erase_if(ready_, [](const auto& guest) { return guest->machine().exited(); });
  while (!queue_.empty() && !ready_.empty()) {
    queue_.front()->outcome.emplace(std::move(ready_.front()));
    queue_.front()->served.NotifyAll();
    queue_.pop_front();
    ready_.pop_front();
  }
  while (!stopping_ && launching_ < std::min(queue_.size(), limits_.launches)) {
    ++launching_;
    tasks_.Spawn(AddGuest());
  }
  changed_.NotifyAll();
}

// Leaves half of the launches' share of the processors to the sandboxes, until somebody waits.
Task<> Pool::Refill() {
  while (!stopping_) {
    const Clock::time_point now = Clock::now();
    const bool yielding = yields_ > 0 || now < yield_until_;
    const size_t guests = yielding ? WarmTarget() / 2 : WarmTarget();
    if (now < retry_after_) {
      co_await changed_.WaitFor(retry_after_ - now);
    } else if (ready_.size() + launching_ < guests && launching_ * 2 < limits_.launches) {
      ++launching_;
      tasks_.Spawn(AddGuest());
    } else if (!yielding && launching_ == 0 && spares_.size() < SpareTarget()) {
      co_await AddSpare();
    } else if (now < yield_until_) {
      co_await changed_.WaitFor(yield_until_ - now);
    } else {
      co_await Race(changed_.Wait(), admission_.eased().Wait());
    }
  }
}

std::unique_ptr<engine::Machine> Pool::TakeSpare() {
  std::erase_if(spares_, [](const auto& machine) { return machine->exited(); });
  if (spares_.empty()) return nullptr;
  auto spare = std::move(spares_.front());
  spares_.pop_front();
  changed_.NotifyAll();
  return spare;
}

Task<> Pool::AddGuest() {
  auto guest = co_await launcher_.Restore(launcher_.standard(), TakeSpare());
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

Task<> Pool::AddSpare() {
  auto machine = co_await launcher_.Prepare();
  if (!machine) co_return Failed(machine.error());
  spares_.push_back(std::move(*machine));
}

void Pool::Failed(const Error& error) {
  LogError("cannot start a sandbox: {}", error.message);
  last_error_ = error;
  retry_after_ = Clock::now() + kPauseAfterFailure;
  changed_.NotifyAll();
}

}  // namespace berth::launch
