#include "base/async.h"

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/deferred.hpp>
#include <boost/asio/experimental/parallel_group.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>

#include "base/log.h"

namespace berth {
namespace {

constexpr asio::use_awaitable_t<Executor> kAwaitOrThrow;

// Awaiting any task throws once cancellation has been asked for.
Task<> ThrowIfCancelled() { co_return; }

void LogUnlessCancellation(const std::exception_ptr& thrown) {
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const std::exception& exception) {
    const auto* system = dynamic_cast<const boost::system::system_error*>(&exception);
    if (system != nullptr && system->code() == asio::error::operation_aborted) return;
    LogError("a task failed: {}", exception.what());
  }
}

}  // namespace

Task<> Sleep(Clock::duration duration) {
  Timer timer(co_await asio::this_coro::executor, duration);
  co_await timer.async_wait(kAwait);
  co_await ThrowIfCancelled();
}

Task<> Yield() {
  co_await asio::post(co_await asio::this_coro::executor, kAwaitOrThrow);
  co_await ThrowIfCancelled();
}

Task<> Forever() { return Sleep(Clock::duration::max()); }

Task<bool> Race(Task<> first, Task<> second) {
  const Executor executor = co_await asio::this_coro::executor;
  const auto [order, first_threw, second_threw] =
      co_await asio::experimental::make_parallel_group(
          asio::co_spawn(executor, std::move(first), asio::deferred),
          asio::co_spawn(executor, std::move(second), asio::deferred))
          .async_wait(asio::experimental::wait_for_one(), kAwaitOrThrow);
  const bool first_won = order[0] == 0;
  if (const auto& thrown = first_won ? first_threw : second_threw) std::rethrow_exception(thrown);
  co_await ThrowIfCancelled();
  co_return first_won;
}

Task<> Signal::WaitFor(Clock::duration limit) {
  const auto timer = std::make_shared<Timer>(executor_, limit);
  if (waiters_.size() == waiters_.capacity()) {
    std::erase_if(waiters_, [](const auto& waiter) { return waiter.expired(); });
  }
  waiters_.push_back(timer);
  co_await timer->async_wait(kAwait);
  co_await ThrowIfCancelled();
}

void Signal::NotifyAll() {
  for (const auto& waiter : waiters_) {
    if (const auto timer = waiter.lock()) timer->cancel();
  }
  waiters_.clear();
}

Task<std::shared_ptr<void>> Turns::Take(std::string owner) {
  Place own{std::move(owner)};
  const auto waiting = std::next(line_.begin(), std::min(at_once_, line_.size()));
  const auto before = FairPosition(waiting, line_.end(), own,
                                   [](const auto& other) -> const Place& { return other.first; });
  const auto place = line_.emplace(before, std::move(own), Signal(executor_));
  const auto served = [this](auto other) {
    auto first = line_.begin();
    for (size_t i = 0; i < at_once_; ++i) {
      if (first++ == other) return true;
    }
    return false;
  };
  std::shared_ptr<void> turn(this, [this, place](void*) {
    line_.erase(place);
    if (line_.size() >= at_once_) std::next(line_.begin(), at_once_ - 1)->second.NotifyAll();
  });
  while (!served(place)) co_await place->second.Wait();
  co_return turn;
}

Task<Result<>> Offload(std::function<Result<>()> function) {
  static auto* threads = new asio::thread_pool(2);  // Never destroyed, so exiting does not wait.
  const auto run = [](std::function<Result<>()> work) -> asio::awaitable<Result<>> {
    co_return work();
  };
  co_return co_await asio::co_spawn(*threads, run(std::move(function)), kAwaitOrThrow);
}

TaskSet::TaskSet(const Executor& executor)
    : state_(std::make_shared<State>(executor, Signal(executor))) {}

void TaskSet::Spawn(Task<> task) {
  const auto entry = state_->running.emplace(state_->running.end());
  auto done = [state = state_, entry](const std::exception_ptr& thrown) {
    LogUnlessCancellation(thrown);
    // Posted, because the finished task's frame still holds the signal's slot.
    asio::post(state->executor, [state, entry] {
      state->running.erase(entry);
      state->finished.NotifyAll();
    });
    entry->slot().clear();
  };
  asio::co_spawn(state_->executor, std::move(task),
                 asio::bind_cancellation_slot(entry->slot(), std::move(done)));
}

void TaskSet::Cancel() {
  for (auto& task : state_->running) task.emit(asio::cancellation_type::terminal);
}

Task<> TaskSet::Join() {
  const auto state = state_;
  while (!state->running.empty()) co_await state->finished.Wait();
}

void Run(asio::io_context& loop, Task<> task) {
  asio::co_spawn(loop.get_executor(), std::move(task), [&loop](const std::exception_ptr& thrown) {
    loop.stop();
    if (thrown) std::rethrow_exception(thrown);
  });
  loop.restart();
  loop.run();
}

}  // namespace berth
