#include "ingress/miss_limit.h"

namespace berth::ingress {

bool MissLimit::Allows(const std::string& client, Clock::time_point now) const {
  const auto found = clear_at_.find(client);
  return found == clear_at_.end() || found->second - now <= (kBurst - 1) * kInterval;
}

void MissLimit::Missed(const std::string& client, Clock::time_point now) {
  std::erase_if(clear_at_, [&](const auto& entry) { return entry.second <= now; });
  clear_at_.try_emplace(client, now).first->second += kInterval;
}

}  // namespace berth::ingress
