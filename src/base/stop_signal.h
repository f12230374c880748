#pragma once

#include <boost/asio/basic_signal_set.hpp>

#include "base/async.h"

namespace berth {

// Catches SIGINT and SIGTERM for as long as it exists.
class StopSignal {
 public:
  explicit StopSignal(const Executor& executor) : signals_(executor, SIGINT, SIGTERM) {}
  Task<> Wait() { co_await signals_.async_wait(kAwait); }

 private:
  asio::basic_signal_set<Executor> signals_;
};

}  // namespace berth
