#pragma once

#include <map>
#include <string>

#include "base/async.h"

namespace berth::ingress {

// Limits how often each client may make a costly search that finds nothing.
class MissLimit {
 public:
  static constexpr int kBurst = 50;
  static constexpr auto kInterval = 100ms;  // After the burst, one miss in each.

  bool Allows(const std::string& client, Clock::time_point now) const;
  void Missed(const std::string& client, Clock::time_point now);

 private:
  // When each client's misses will all have been forgiven.
  std::map<std::string, Clock::time_point> clear_at_;
};

}  // namespace berth::ingress
