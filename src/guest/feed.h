#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>

#include "base/async.h"
#include "http/server.h"

namespace berth::guest {

// The frames of one streamed reply that are yet to be sent. It sets no limit: whoever pushes
// watches the backlog.
class Feed {
 public:
  Feed(const Executor& executor, Clock::time_point deadline, Clock::duration keepalive_interval);

  // Ignored once closed.
  void Push(std::string frames);
  // Ends the reply after what was pushed. The first outcome stands.
  void Close(Result<> outcome);
  // Passing the deadline closes it, and so does losing the reader.
  bool IsOpen();

  // Sends the reply, with the message `keepalive` whenever it has been quiet for the interval.
  Task<> Deliver(http::Exchange& exchange, std::string_view keepalive);

  // Calls `observer` whenever the backlog shrinks, and for the last time on closing.
  void Observe(std::function<void()> observer) { observer_ = std::move(observer); }
  size_t backlog_bytes() const { return backlog_bytes_; }
  // When the reader last took something, or had nothing to take.
  Clock::time_point last_progress() const { return last_progress_; }

 private:
  Task<> Send(http::Connection& connection, std::string_view keepalive);
  std::string TakeBatch();

  const Clock::time_point deadline_;
  const Clock::duration keepalive_interval_;
  Timer wakeup_;
  std::deque<std::string> batches_;
  size_t backlog_bytes_ = 0;
  Clock::time_point last_progress_ = Clock::now();
  std::optional<Result<>> outcome_;
  std::function<void()> observer_;
};

}  // namespace berth::guest
