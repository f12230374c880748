#include "egress/proxies.h"

#include "base/base64.h"

namespace berth::egress {
namespace {

using namespace std::string_literals;

std::string Counted(std::string_view text) {
  return static_cast<char>(text.size()) + std::string(text);
}

}  // namespace

Result<HttpProxy> HttpProxy::Parse(std::string_view url,
                                   const std::vector<std::string>& exceptions) {
  HttpProxy proxy;
  if (url.starts_with("http://")) url.remove_prefix(7);
  if (url.ends_with('/')) url.remove_suffix(1);
  if (const size_t at = url.rfind('@'); at != url.npos) {
    proxy.authorization = "Basic " + Base64Encode(TRY(http::PathUnescape(url.substr(0, at))));
    url.remove_prefix(at + 1);
  }
  const auto address = policy::HostAndPort::Parse(url, 80);
  if (!address)
    return Fail(Code::kInvalidArgument,
                "--egress-proxy must read http://[user:password@]host:port");
  asio::io_context loop;
  boost::system::error_code error;
  const auto found =
      asio::ip::tcp::resolver(loop).resolve(address->host, std::to_string(address->port), error);
  if (error)
    return Fail(Code::kUnavailable, "cannot find the proxy {}: {}", address->host, error.message());
  proxy.endpoint = *found.begin();
  for (const auto& entry : found) {
    if (!proxy.endpoint.address().is_v4() && entry.endpoint().address().is_v4())
      proxy.endpoint = entry;
  }
  for (const std::string& entry : exceptions) {
    if (auto range = policy::Range::Parse(entry)) {
      proxy.direct_ranges.push_back(std::move(*range));
    } else if (auto pattern = policy::ParsePattern(entry)) {
      proxy.direct_names.push_back(std::move(*pattern));
    } else {
      return Fail(Code::kInvalidArgument,
                  "--egress-no-proxy '{}' is not a range, a host name or '*.name'", entry);
    }
  }
  return proxy;
}

bool HttpProxy::Bypasses(std::string_view name, const policy::Address& address) const {
  return address != policy::kUnresolved && (policy::FindPattern(direct_names, name) != nullptr ||
                                            policy::FindRange(direct_ranges, address) != nullptr);
}

Task<Result<>> AskHttpProxy(http::Stream& stream, const HttpProxy& proxy, policy::HostAndPort to) {
  std::string request = fmt::format("CONNECT {0} HTTP/1.1\r\nHost: {0}\r\n", to.ToString());
  if (!proxy.authorization.empty())
    request += fmt::format("Proxy-Authorization: {}\r\n", proxy.authorization);
  CO_TRY(co_await stream.Write(request + "\r\n"));
  const auto reply = http::Parser::ForResponse("HEAD");
  while (!reply->head_done()) {
    CO_TRY(co_await stream.ReadAhead());
    stream.unread.erase(0, CO_TRY(reply->Parse(stream.unread)));
  }
  if (reply->response.status / 100 == 2) co_return Ok();
  co_return Fail(Code::kBadGateway, "the server's upstream proxy answered {}",
                 reply->response.status);
}

// RFC 1928 and RFC 1929.
Task<Result<>> AskSocksProxy(http::Stream& stream, const policy::SocksProxy& proxy,
                             policy::HostAndPort to) {
  constexpr char kIpv4 = 1;
  constexpr char kName = 3;
  const auto refused = [](std::string_view what) {
    return Fail(Code::kBadGateway, "the SOCKS5 proxy refused {}", what);
  };
  CO_TRY(co_await stream.Write(proxy.username.empty() ? "\5\1\0"s : "\5\2\0\2"s));
  const std::string method = CO_TRY(co_await stream.ReadExactly(2));
  if (method == "\5\2" && !proxy.username.empty()) {
    CO_TRY(co_await stream.Write("\1" + Counted(proxy.username) + Counted(proxy.password)));
    if (CO_TRY(co_await stream.ReadExactly(2))[1] != 0)
      co_return refused("the user name or password");
  } else if (method != "\5\0"s) {
    co_return refused("every way of signing in");
  }
  std::string request = "\5\1\0"s;
  if (const auto address = policy::ParseAddress(to.host); address && address->is_v4()) {
    const auto bytes = address->to_v4().to_bytes();
    request.append(1, kIpv4).append(bytes.begin(), bytes.end());
  } else {
    request.append(1, kName).append(Counted(to.host));
  }
  request += {static_cast<char>(to.port >> 8), static_cast<char>(to.port)};
  CO_TRY(co_await stream.Write(request));
  const std::string reply = CO_TRY(co_await stream.ReadExactly(5));
  if (reply[1] != 0) co_return refused(fmt::format("the connection, with code {}", int{reply[1]}));
  // The rest of its own address, and its port.
  const size_t rest = reply[3] == kIpv4   ? 3
                      : reply[3] == kName ? static_cast<uint8_t>(reply[4])
                                          : 15;
  CO_TRY(co_await stream.ReadExactly(rest + 2));
  co_return Ok();
}

}  // namespace berth::egress
