#include "launch/admission.h"

#include "base/defer.h"

namespace berth::launch {

Admission::Admission(const Executor& executor, Limits limits, Measure measure)
    : executor_(executor),
      limits_(limits),
      measure_(std::move(measure)),
      use_(measure_()),
      pressure_(executor),
      eased_(executor) {}

int64_t Admission::budget() const {
  return std::min(limits_.memory_mib << 20, use_.held + use_.spare_on_host);
}

int64_t Admission::Wanted(bool exists) const {
  int64_t bytes = 0;
  for (const Waiter* waiter : queue_) {
    if (waiter->demand.exists == exists && HasSeat(waiter->demand)) bytes += waiter->demand.bytes;
  }
  return bytes;
}

size_t Admission::Room() const {
  return std::min<size_t>(limits_.sandboxes - std::min(seats_, limits_.sandboxes),
                          std::max<int64_t>(RoomForNew(), 0) / kNewGuestBytes);
}

Seat Admission::TakeSeat() {
  ++seats_;
  return {this, [this](void*) {
            --seats_;
            Serve();
            eased_.NotifyAll();
          }};
}

void Admission::Close() {
  closed_ = true;
  for (Waiter* waiter : queue_) waiter->served.NotifyAll();
}

void Admission::Refresh() {
  const size_t room = Room();
  use_ = measure_();
  Serve();
  if (Room() > room) eased_.NotifyAll();
}

Task<Result<Admission::Ticket>> Admission::Admit(Demand demand) {
  const auto limit = std::chrono::seconds(limits_.queue_seconds);
  const Clock::time_point deadline = Clock::now() + limit;
  demand.bytes = std::min(demand.bytes, budget() / 2);  // Or a large one would never get in.
  Waiter waiter{std::move(demand), Signal(executor_)};
  const Defer leave([&] { queue_.remove(&waiter); });
  const size_t own = JoinFairly(queue_, &waiter);
  Serve();
  if (!waiter.ticket && !closed_ && own <= limits_.queue) {
    if (HasSeat(waiter.demand)) pressure_.NotifyAll();
    co_await waiter.served.WaitFor(limit);
  }
  if (!waiter.ticket) co_return Refusal(waiter.demand);
  waiter.ticket->deadline = deadline;
  co_return std::move(*waiter.ticket);
}

void Admission::Serve() {
  const int64_t kept_for_existing = Wanted(/*exists=*/true);
  std::erase_if(queue_, [&](Waiter* waiter) {
    const Demand& demand = waiter->demand;
    const int64_t most = demand.exists ? budget() : budget() / 10 * 9 - kept_for_existing;
    if (!HasSeat(demand) || used() + demand.bytes > most) return false;
    promised_ += demand.bytes;
    const auto keep_promise = [this, bytes = demand.bytes](void*) {
      promised_ -= bytes;
      use_.held += bytes;  // Until the next measurement.
      use_.spare_on_host -= bytes;
    };
    waiter->ticket = {demand.seat ? demand.seat : TakeSeat(), {this, keep_promise}};
    waiter->served.NotifyAll();
    return true;
  });
}

Failure Admission::Refusal(const Demand& demand) const {
  if (closed_) return Fail(Code::kUnavailable, "the server is stopping");
  // Harnesses wait out a 429 that has these words.
  constexpr std::string_view kFull =
      "this server has reached its maximum number of concurrent sandboxes";
  if (!HasSeat(demand)) return Fail(Code::kResourceExhausted, "{} ({})", kFull, limits_.sandboxes);
  return Fail(Code::kResourceExhausted, "{}: they hold {} MiB of its {} MiB of memory", kFull,
              used() >> 20, budget() >> 20);
}

}  // namespace berth::launch
