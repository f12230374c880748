#pragma once

#include <algorithm>

#include "base/async.h"

namespace berth {

// Allows a burst, and after it one in each interval.
class Rate {
 public:
  Rate(int64_t burst, Clock::duration interval)
      : slack_((burst - 1) * interval), interval_(interval) {}

  // How long until the next is allowed. It counts that one if so much waiting is acceptable.
  Clock::duration Take(Clock::duration patience = {}) {
    const Clock::time_point now = Clock::now();
    clear_at_ = std::max(clear_at_, now);
    const Clock::duration wait = std::max(clear_at_ - now - slack_, Clock::duration());
    if (wait <= patience) clear_at_ += interval_;
    return wait;
  }

 private:
  Clock::duration slack_;
  Clock::duration interval_;
  Clock::time_point clear_at_;
};

}  // namespace berth
