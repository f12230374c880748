// Every connection that leaves the host for a sandbox. It dials the very address that it checked.
#pragma once

#include "egress/proxies.h"
#include "egress/resolver.h"
#include "tls/handshake.h"

namespace berth::egress {

// The operator's.
struct Settings {
  std::vector<policy::Range> opened;
  std::vector<http::Endpoint> resolvers;
  std::optional<HttpProxy> proxy;
};

struct Link {
  http::Stream stream;
  std::string address;                    // That was dialled, or the name if a proxy resolved it.
  const HttpProxy* http_proxy = nullptr;  // If the stream ends there, and takes whole URLs.
};

class Dialer {
 public:
  Dialer(Settings settings, tls::Trust trust);

  Resolver& resolver() { return resolver_; }
  const policy::ClosedRanges& closed();
  bool has_http_proxy() const { return proxy_.has_value(); }

  enum class Use { kBytes, kHttpRequests, kVerifiedTls };
  // Connects to the flow's name or else its address. A denial is kPermissionDenied, with its rule.
  Task<Result<Link>> Dial(const policy::Policy& policy, policy::Flow flow, bool by_name, Use use);
  // For the server's own calls to an address that a user gave. Only closed ranges are denied.
  Task<Result<Link>> Dial(policy::HostAndPort to, Use use);
  // For one that the operator gave. Nothing is denied.
  Task<Result<Link>> DialIgnoringClosedRanges(policy::HostAndPort to, Use use);

 private:
  Task<Result<Link>> DialHost(const policy::ClosedRanges& closed, policy::HostAndPort to, Use use);
  Task<Result<Link>> DialFlow(const policy::ClosedRanges& closed, const policy::Policy& policy,
                              policy::Flow flow, bool by_name, Use use);
  Task<Result<Link>> Route(const policy::ClosedRanges& closed, const policy::Policy& policy,
                           policy::Flow flow, bool by_name, Use use);
  Task<Result<std::vector<policy::Address>>> Candidates(const policy::ClosedRanges& closed,
                                                        const policy::Policy& policy,
                                                        const policy::Flow& flow);
  Task<Result<http::Stream>> ThroughSocks(const policy::SocksProxy& proxy, policy::HostAndPort to);

  policy::ClosedRanges closed_;
  Clock::time_point own_addresses_read_at_;
  Resolver resolver_;
  tls::Trust trust_;
  std::optional<HttpProxy> proxy_;
};

}  // namespace berth::egress
