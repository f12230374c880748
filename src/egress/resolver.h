// The host's own lookups.
#pragma once

#include <map>

#include "egress/dns.h"
#include "http/server.h"

namespace berth::egress {

class Resolver {
 public:
  explicit Resolver(std::vector<http::Endpoint> servers) : servers_(std::move(servers)) {}

  // The `nameserver` lines of a resolv.conf.
  static std::vector<http::Endpoint> ServersIn(std::string_view text);

  // The whole answer.
  Task<Result<std::string>> Ask(std::string name, uint16_t type);
  // The IPv4 addresses, which are remembered for their time to live.
  Task<Result<dns::Addresses>> Resolve(std::string name);

 private:
  std::vector<http::Endpoint> servers_;
  std::map<std::string, std::pair<Clock::time_point, dns::Addresses>> cache_;
};

// One message from a TCP stream.
Task<Result<std::string>> ReadDnsMessage(http::Stream& stream);

}  // namespace berth::egress
