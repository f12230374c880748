#include "egress/dialer.h"

#include <ifaddrs.h>

#include <cstring>

#include "http/client.h"
#include "http/tunnel.h"

namespace berth::egress {
namespace {

using http::Stream;
using policy::Address;
using policy::ClosedRanges;
using policy::Flow;
using policy::Verdict;

constexpr auto kConnectTime = 10s;
constexpr auto kDialTime = 40s;
constexpr size_t kMaxAttempts = 3;

std::optional<std::vector<Address>> OwnAddresses() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) < 0) return std::nullopt;
  std::vector<Address> addresses;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const int family = entry->ifa_addr == nullptr ? AF_UNSPEC : entry->ifa_addr->sa_family;
    if (family != AF_INET && family != AF_INET6) continue;
    http::Endpoint endpoint;
    std::memcpy(endpoint.data(), entry->ifa_addr,
                family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6));
    addresses.push_back(endpoint.address());
  }
  freeifaddrs(first);
  return addresses;
}

Task<Result<Stream>> Connect(http::Endpoint to) {
  const Executor executor = co_await asio::this_coro::executor;
  Stream stream =
      CO_TRY(co_await WithTimeout(kConnectTime, "connecting", http::Connect(Socket(executor), to)));
  stream.Tune();
  co_return stream;
}

Task<> Bridge(Stream near, Stream far) { co_await http::Tunnel(near, far); }

}  // namespace

Dialer::Dialer(Settings settings, tls::Trust trust)
    : closed_{.opened = std::move(settings.opened)},
      resolver_(std::move(settings.resolvers)),
      trust_(std::move(trust)),
      proxy_(std::move(settings.proxy)) {
  closed();
}

const policy::ClosedRanges& Dialer::closed() {
  if (Clock::now() > own_addresses_read_at_ + 1s) {
    closed_.own = OwnAddresses().value_or(closed_.own);
    own_addresses_read_at_ = Clock::now();
  }
  return closed_;
}

Task<Result<Link>> Dialer::Dial(const policy::Policy& policy, Flow flow, bool by_name, Use use) {
  return DialFlow(closed(), policy, std::move(flow), by_name, use);
}

Task<Result<Link>> Dialer::Dial(policy::HostAndPort to, Use use) {
  return DialHost(closed(), std::move(to), use);
}

Task<Result<Link>> Dialer::DialIgnoringClosedRanges(policy::HostAndPort to, Use use) {
  static const ClosedRanges kNone{
      .opened = {*policy::Range::Parse("0.0.0.0/0"), *policy::Range::Parse("::/0")}};
  return DialHost(kNone, std::move(to), use);
}

Task<Result<Link>> Dialer::DialFlow(const ClosedRanges& closed, const policy::Policy& policy,
                                    Flow flow, bool by_name, Use use) {
  const auto dial = [&]() -> Task<Result<Link>> {
    Link link = CO_TRY(co_await Route(closed, policy, flow, by_name, use));
    if (use == Use::kVerifiedTls) {
      CO_TRY(co_await trust_.Connect(link.stream,
                                     flow.name.empty() ? flow.address.to_string() : flow.name));
    }
    co_return link;
  };
  co_return co_await WithTimeout(kDialTime, "connecting", dial());
}

Task<Result<Link>> Dialer::DialHost(const ClosedRanges& closed, policy::HostAndPort to, Use use) {
  static const policy::Policy kOpen;
  const auto address = policy::ParseAddress(to.host);
  const Flow flow{.address = address.value_or(policy::kUnresolved),
                  .port = to.port,
                  .name = address ? "" : to.host};
  return DialFlow(closed, kOpen, flow, /*by_name=*/!address, use);
}

// Empty if the name has no address here.
Task<Result<std::vector<Address>>> Dialer::Candidates(const ClosedRanges& closed,
                                                      const policy::Policy& policy,
                                                      const Flow& flow) {
  std::vector<Address> found =
      (co_await resolver_.Resolve(flow.name)).value_or(dns::Addresses()).list;
  std::string denial;
  std::erase_if(found, [&](const Address& address) {
    const Verdict verdict = policy.CheckResolved(closed, flow, address);
    if (verdict.action == Verdict::kDeny) denial = verdict.rule;
    return verdict.action == Verdict::kDeny;
  });
  if (found.empty() && !denial.empty()) co_return Fail(Code::kPermissionDenied, "{}", denial);
  co_return found;
}

Task<Result<Link>> Dialer::Route(const ClosedRanges& closed, const policy::Policy& policy,
                                 Flow flow, bool by_name, Use use) {
  // A proxy would take these for itself.
  if (by_name && (flow.name == "localhost" || policy::Matches("*.localhost", flow.name))) {
    co_return Fail(Code::kPermissionDenied, "closed range");
  }
  std::vector<Address> addresses;
  if (!by_name) {
    const Verdict verdict = policy.CheckAddress(closed, flow.address);
    if (verdict.action == Verdict::kDeny)
      co_return Fail(Code::kPermissionDenied, "{}", verdict.rule);
    addresses = {policy::Canonical(flow.address)};
  } else if (!policy.socks || !policy.IsAllowList()) {
    // Otherwise the name is an allowed one, and the proxy's to resolve.
    addresses = CO_TRY(co_await Candidates(closed, policy, flow));
  }
  const policy::HostAndPort to{by_name ? flow.name : addresses.front().to_string(), flow.port};
  if (policy.socks) co_return Link{CO_TRY(co_await ThroughSocks(*policy.socks, to)), to.host};

  if (proxy_ && !proxy_->Bypasses(by_name ? flow.name : "",
                                  addresses.empty() ? policy::kUnresolved : addresses.front())) {
    Link link{CO_TRY(co_await Connect(proxy_->endpoint)), to.host};
    // Proxies seldom allow a tunnel to port 80.
    if (use == Use::kHttpRequests && by_name) link.http_proxy = &*proxy_;
    if (link.http_proxy == nullptr) CO_TRY(co_await AskHttpProxy(link.stream, *proxy_, to));
    co_return link;
  }
  Error last{Code::kBadGateway, "the name has no address"};
  for (const Address& address :
       std::span(addresses).first(std::min(addresses.size(), kMaxAttempts))) {
    auto stream = co_await Connect({address, flow.port});
    if (stream) co_return Link{std::move(*stream), address.to_string()};
    last = stream.error();
  }
  co_return Failure(last);
}

Task<Result<Stream>> Dialer::ThroughSocks(const policy::SocksProxy& proxy, policy::HostAndPort to) {
  auto link = co_await Dial(proxy.address, Use::kBytes);
  if (!link)
    co_return Fail(Code::kBadGateway, "cannot reach the SOCKS5 proxy: {}", link.error().message);
  Stream stream = std::move(link->stream);
  if (proxy.tls) {
    const tls::Trust trust =
        proxy.ca_certificates.empty() ? trust_ : CO_TRY(tls::Trust::Parse(proxy.ca_certificates));
    CO_TRY(co_await trust.Connect(stream, proxy.server_name));
  }
  CO_TRY(co_await AskSocksProxy(stream, proxy, std::move(to)));
  if (!proxy.tls) co_return stream;
  // A stream has room for one cipher, and the caller may want its own.
  std::array<int, 2> ends{};
  CO_TRY(Check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "socketpair"));
  const Executor executor = stream.socket.get_executor();
  const auto bridge = std::make_shared<TaskSet>(executor);
  bridge->Spawn(Bridge(Stream{Socket(executor, {AF_UNIX, 0}, ends[0])}, std::move(stream)));
  co_return Stream{.socket = Socket(executor, {AF_UNIX, 0}, ends[1]), .companion = bridge};
}

}  // namespace berth::egress
