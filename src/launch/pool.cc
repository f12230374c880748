#include "launch/pool.h"

#include <ranges>

#include "base/log.h"

namespace berth::launch {
namespace {

constexpr auto kPauseAfterFailure = 2s;
constexpr auto kDemandTime = 10min;
constexpr size_t kClonesPerTake = 2;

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
  standard_ = NoteDemand(launcher_.standard());
  tasks_.Spawn(Refill());
  while (standard_->ready.size() < WarmTarget() && !last_error_) co_await changed_.WaitFor(1s);
  if (last_error_) co_return Failure(*last_error_);
  co_return Ok();
}

std::shared_ptr<Pool::Shelf> Pool::BringToFront(Snapshot snapshot) {
  const auto found = std::ranges::find_if(shelves_, [&](const auto& shelf) {
    return shelf->snapshot.saved.artifact == snapshot.saved.artifact;
  });
  if (found == shelves_.end()) {
    shelves_.push_front(std::make_shared<Shelf>(std::move(snapshot)));
  } else {
    shelves_.splice(shelves_.begin(), shelves_, found);
  }
  return shelves_.front();
}

std::shared_ptr<Pool::Shelf> Pool::NoteDemand(Snapshot snapshot) {
  auto& takes = BringToFront(std::move(snapshot))->takes;
  takes.push_back(Clock::now());
  if (takes.size() > limits_.warm) takes.pop_front();
  return shelves_.front();
}

void Pool::Expect(Snapshot snapshot) {
  NoteDemand(std::move(snapshot));
  changed_.NotifyAll();
}

void Pool::Pin(const std::vector<Snapshot>& snapshots) {
  for (const auto& shelf : shelves_) shelf->pinned = false;
  for (const Snapshot& snapshot : snapshots) BringToFront(snapshot)->pinned = true;
  changed_.NotifyAll();
}

void Pool::Forget(std::string_view artifact) {
  for (const auto& shelf : shelves_) {
    if (shelf->snapshot.saved.artifact == artifact) shelf->takes.clear();
  }
  changed_.NotifyAll();
}

Task<Result<std::shared_ptr<Guest>>> Pool::Take(std::string tenant, Snapshot snapshot,
                                                Clock::time_point deadline) {
  const auto shelf = NoteDemand(std::move(snapshot));
  Waiter waiter{Signal(executor_), {std::move(tenant)}};
  const Defer leave([&] {
    --waiting_;
    shelf->queue.remove(&waiter);
    if (waiter.outcome && *waiter.outcome && **waiter.outcome) {  // Served, then cancelled.
      shelf->ready.push_front(std::move(**waiter.outcome));
      Balance();
    }
  });
  ++waiting_;
  if (JoinFairly(shelf->queue, &waiter) > limits_.queue && shelf->ready.empty()) co_return Busy();
  Balance();
  // One that was admitted at the last moment still gets the time that a launch takes.
  deadline = std::max(deadline, Clock::now() + launcher_.start_limit() / 3);
  if (!waiter.outcome) co_await waiter.served.WaitFor(deadline - Clock::now());
  if (!waiter.outcome) co_return Busy();
  co_return std::move(*waiter.outcome);
}

Task<Result<std::shared_ptr<Guest>>> Pool::Launch(std::string tenant, Snapshot snapshot) {
  const auto turn = co_await other_launches_.Take(std::move(tenant));
  if (!snapshot.saved.has_memory) co_return co_await launcher_.Boot(std::move(snapshot));
  auto spare = TakeSpare(snapshot.shape);
  co_return co_await launcher_.Restore(std::move(snapshot), std::move(spare));
}

size_t Pool::Ready() const {
  size_t ready = 0;
  for (const auto& shelf : shelves_) ready += shelf->ready.size();
  return ready;
}

Task<> Pool::Stop() {
  stopping_ = true;
  changed_.NotifyAll();
  co_await tasks_.Join();
  standard_.reset();
  shelves_.clear();
  spares_.clear();
}

void Pool::Shelf::Serve(Result<std::shared_ptr<Guest>> outcome) {
  queue.front()->outcome.emplace(std::move(outcome));
  queue.front()->served.NotifyAll();
  queue.pop_front();
}

// Hands out what is ready, and launches for those who still wait.
void Pool::Balance() {
  for (const auto& shelf : shelves_) {
    std::erase_if(shelf->ready, [](const auto& guest) { return guest->machine().exited(); });
    for (; !shelf->queue.empty() && !shelf->ready.empty(); shelf->ready.pop_front()) {
      shelf->Serve(std::move(shelf->ready.front()));
    }
  }
  // Each shelf gets its first launch before any gets a second, and so none starves.
  for (size_t round = 1; round <= limits_.launches && waiting_ > 0 && !stopping_; ++round) {
    for (const auto& shelf : shelves_ | std::views::reverse) {
      if (launching_ < limits_.launches &&
          shelf->launching < std::min(shelf->queue.size(), round)) {
        StartGuest(shelf);
      }
    }
  }
  changed_.NotifyAll();
}

// Other templates together get twice the guests of the standard one, and a tenth of the memory.
void Pool::SetTargets() {
  size_t guests = 2 * WarmTarget();
  int64_t bytes = admission_.budget() / 10;
  for (const auto& shelf : shelves_) {
    shelf->target = WarmTarget();
    if (shelf == standard_) continue;
    std::erase_if(shelf->takes, [](auto at) { return at + kDemandTime < Clock::now(); });
    const size_t demand = kClonesPerTake * std::max<size_t>(shelf->takes.size(), shelf->pinned);
    const int64_t each = std::max(shelf->snapshot.saved.resident_bytes, kNewGuestBytes);
    shelf->target = std::min({shelf->target, demand, guests, static_cast<size_t>(bytes / each)});
    guests -= shelf->target;
    bytes -= each * static_cast<int64_t>(shelf->target);
    if (shelf->ready.size() > shelf->target) shelf->ready.resize(shelf->target);
  }
  std::erase_if(shelves_, [](const auto& shelf) {
    return shelf.use_count() == 1 && shelf->target == 0 && !shelf->pinned;
  });
}

std::shared_ptr<Pool::Shelf> Pool::ShelfToFill(bool yielding) const {
  const auto found = std::ranges::find_if(shelves_, [&](const auto& shelf) {
    // Well short of the point at which SetTargets would destroy it again.
    const bool fits = shelf == standard_ || admission_.used() < admission_.budget() / 10 * 7;
    return fits && shelf->ready.size() + shelf->launching < shelf->target / (yielding ? 2 : 1);
  });
  return found == shelves_.end() ? nullptr : *found;
}

// Until somebody waits, it leaves half of the processors to the sandboxes, unless it is running
// low.
Task<> Pool::Refill() {
  while (!stopping_) {
    SetTargets();
    const Clock::time_point now = Clock::now();
    const bool yielding = yields_ > 0 || now < yield_until_;
    const bool low = ShelfToFill(/*yielding=*/true) != nullptr;
    if (now < retry_after_) {
      co_await changed_.WaitFor(retry_after_ - now);
    } else if (launching_ * (low ? 2 : 4) < limits_.launches && ShelfToFill(yielding)) {
      StartGuest(ShelfToFill(yielding));
    } else if (!yielding && launching_ == 0 && spares_.size() < SpareTarget()) {
      co_await AddSpare();
    } else if (now < yield_until_) {
      co_await changed_.WaitFor(yield_until_ - now);
    } else if (shelves_.size() == 1) {
      co_await Race(changed_.Wait(), admission_.eased().Wait());
    } else {
      co_await Race(changed_.WaitFor(10s), admission_.pressure().Wait());
    }
  }
}

std::unique_ptr<engine::Machine> Pool::TakeSpare(const slot::Shape& shape) {
  std::erase_if(spares_, [](const auto& machine) { return machine->exited(); });
  if (spares_.empty() || shape != launcher_.standard().shape) return nullptr;
  auto spare = std::move(spares_.front());
  spares_.pop_front();
  changed_.NotifyAll();
  return spare;
}

void Pool::StartGuest(std::shared_ptr<Shelf> shelf) {
  ++launching_;
  ++shelf->launching;
  tasks_.Spawn(AddGuest(std::move(shelf)));
}

Task<> Pool::AddGuest(std::shared_ptr<Shelf> shelf) {
  auto guest = co_await launcher_.Restore(shelf->snapshot, TakeSpare(shelf->snapshot.shape));
  if (guest && shelf->queue.empty()) {
    Result<> warmed = co_await launcher_.Warm(**guest);
    if (!warmed) guest = Failure(warmed.error());
  }
  --launching_;
  --shelf->launching;
  if (guest) {
    shelf->ready.push_back(std::move(*guest));
  } else {
    Failed(guest.error());
    Forget(shelf->snapshot.saved.artifact);
    if (!shelf->queue.empty()) shelf->Serve(std::move(guest));
  }
  shelf.reset();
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
