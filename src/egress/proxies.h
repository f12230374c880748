// Asking a proxy, over a stream that is connected to it, for a tunnel.
#pragma once

#include "http/server.h"
#include "policy/policy.h"

namespace berth::egress {

// The operator's HTTP proxy.
struct HttpProxy {
  // "http://[user:password@]host:port". It looks the host up, so it must run before the server is
  // confined. An error does not quote the URL.
  static Result<HttpProxy> Parse(std::string_view url, const std::vector<std::string>& exceptions);
  bool Bypasses(std::string_view name, const policy::Address& address) const;

  http::Endpoint endpoint;
  std::string authorization;
  std::vector<policy::Range> direct_ranges;
  std::vector<std::string> direct_names;
};

Task<Result<>> AskHttpProxy(http::Stream& stream, const HttpProxy& proxy, policy::HostAndPort to);
Task<Result<>> AskSocksProxy(http::Stream& stream, const policy::SocksProxy& proxy,
                             policy::HostAndPort to);

}  // namespace berth::egress
