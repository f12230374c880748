// Coroutines on one thread.
//
// Cancelling a task aborts the operation that it waits for, and its next `co_await` throws, which
// unwinds it. Between the two it still runs, so what it refers to must outlive it.
#pragma once

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/awaitable.hpp>
#include <boost/asio/basic_stream_socket.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <chrono>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "base/fair.h"
#include "base/result.h"
#include "base/time.h"

namespace berth {

namespace asio = boost::asio;

using Executor = asio::io_context::executor_type;
using Clock = std::chrono::steady_clock;
using Timer = asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor>;
using Socket = asio::basic_stream_socket<asio::generic::stream_protocol, Executor>;
using Descriptor = asio::posix::basic_stream_descriptor<Executor>;

template <class T = void>
using Task = asio::awaitable<T, Executor>;

// The completion token for Asio's operations: `auto [error, size] = co_await op(..., kAwait)`.
inline constexpr asio::as_tuple_t<asio::use_awaitable_t<Executor>> kAwait;

// Sleep, Yield, Forever and Signal::Wait throw when cancelled, so what follows them does not run.
Task<> Sleep(Clock::duration duration);
// Lets other ready tasks run.
Task<> Yield();
Task<> Forever();

// Runs both until one ends, then cancels and awaits the other. True if `first` won.
Task<bool> Race(Task<> first, Task<> second);

template <class T>
Task<> StoreIn(std::optional<T>& destination, Task<T> task) {
  destination.emplace(co_await std::move(task));
}

// Gives kDeadlineExceeded, saying "<what> timed out", if `task` takes longer than `limit`.
template <class T>
Task<Result<T>> WithTimeout(Clock::duration limit, std::string_view what, Task<Result<T>> task) {
  std::optional<Result<T>> result;
  const bool in_time = co_await Race(StoreIn(result, std::move(task)), Sleep(limit));
  if (in_time || (result && *result)) co_return std::move(*result);
  co_return Fail(Code::kDeadlineExceeded, "{} timed out", what);
}

// A condition variable: `while (!ready) co_await signal.Wait();`.
class Signal {
 public:
  explicit Signal(const Executor& executor) : executor_(executor) {}
  Task<> Wait() { return WaitFor(Clock::duration::max()); }
  // Also returns after `limit`.
  Task<> WaitFor(Clock::duration limit);
  void NotifyAll();

 private:
  Executor executor_;
  std::vector<std::weak_ptr<Timer>> waiters_;
};

// Gives tasks their turns: owners in rotation, and each one's first come, first served.
class Turns {
 public:
  explicit Turns(const Executor& executor, size_t at_once = 1)
      : executor_(executor), at_once_(at_once) {}

  // The turn lasts for as long as the result lives, and must not outlive this object.
  Task<std::shared_ptr<void>> Take(std::string owner = {});
  bool idle() const { return line_.empty(); }

 private:
  Executor executor_;
  size_t at_once_;
  std::list<std::pair<Place, Signal>> line_;
};

// Runs a blocking function on another thread. It goes on if the task is cancelled.
Task<Result<>> Offload(std::function<Result<>()> function);

// Owns background tasks and logs what they throw. Its destructor cancels them but cannot wait.
class TaskSet {
 public:
  explicit TaskSet(const Executor& executor);
  TaskSet(const TaskSet&) = delete;
  ~TaskSet() { Cancel(); }

  void Spawn(Task<> task);
  void Cancel();
  Task<> Join();
  size_t size() const { return state_->running.size(); }

 private:
  struct State {
    Executor executor;
    Signal finished;
    std::list<asio::cancellation_signal> running;
  };
  std::shared_ptr<State> state_;
};

// Runs the loop until `task` ends, and rethrows what it threw.
void Run(asio::io_context& loop, Task<> task);

}  // namespace berth
