#include "guest/feed.h"

#include "base/defer.h"
#include "guest/errors.h"
#include "wire/connect.h"

namespace berth::guest {
namespace {

// Smaller frames are joined, so that they share a system call.
constexpr size_t kBatchBytes = 64 * 1024;

}  // namespace

Feed::Feed(const Executor& executor, Clock::time_point deadline, Clock::duration keepalive_interval)
    : deadline_(deadline), keepalive_interval_(keepalive_interval), wakeup_(executor) {}

void Feed::Push(std::string frames) {
  if (!IsOpen()) return;
  if (batches_.empty()) last_progress_ = Clock::now();
  backlog_bytes_ += frames.size();
  if (!batches_.empty() && batches_.back().size() + frames.size() <= kBatchBytes) {
    batches_.back() += frames;
  } else {
    batches_.push_back(std::move(frames));
  }
  wakeup_.cancel();
}

void Feed::Close(Result<> outcome) {
  if (outcome_) return;
  outcome_ = outcome ? Ok() : Failure(Classify(std::move(outcome.error())));
  wakeup_.cancel();
  if (const auto observer = std::exchange(observer_, {})) observer();
}

bool Feed::IsOpen() {
  if (Clock::now() >= deadline_) Close(Fail(Code::kDeadlineExceeded, "the call timed out"));
  return !outcome_;
}

Task<> Feed::Deliver(http::Exchange& exchange, std::string_view keepalive) {
  const Defer close([this] { Close(Fail(Code::kCanceled, "the reader has gone")); });
  exchange.Begin({200, {{"Content-Type", std::string(wire::kStreamContentType)}}}, std::nullopt);
  co_await Race(Send(exchange.connection, keepalive), exchange.connection.WaitForDisconnect());
}

Task<> Feed::Send(http::Connection& connection, std::string_view keepalive) {
  while (IsOpen() || batches_.size() > 1) {
    const Clock::time_point keepalive_due = last_progress_ + keepalive_interval_;
    if (!batches_.empty()) {
      if (!co_await connection.Write(TakeBatch())) co_return;
    } else if (Clock::now() >= keepalive_due) {
      Push(wire::MessageFrame(keepalive));
    } else {
      wakeup_.expires_at(std::min(deadline_, keepalive_due));
      co_await wakeup_.async_wait(kAwait);
    }
  }
  const std::string rest = batches_.empty() ? "" : TakeBatch();
  std::ignore = co_await connection.End(rest + wire::LastFrame(*outcome_));
}

std::string Feed::TakeBatch() {
  std::string batch = std::move(batches_.front());
  batches_.pop_front();
  backlog_bytes_ -= batch.size();
  last_progress_ = Clock::now();
  if (observer_) observer_();
  return batch;
}

}  // namespace berth::guest
