#pragma once

#include <boost/asio/basic_signal_set.hpp>

#include "base/async.h"

namespace berth {

// Catches SIGINT, SIGTERM and SIGPWR for as long as it exists.
class StopSignal {
 public:
  explicit StopSignal(const Executor& executor) : signals_(executor, SIGINT, SIGTERM, SIGPWR) {}
  Task<> Wait() { caught_ = std::get<1>(co_await signals_.async_wait(kAwait)); }
  int caught() const { return caught_; }

 private:
  asio::basic_signal_set<Executor> signals_;
  int caught_ = 0;
};

}  // namespace berth
