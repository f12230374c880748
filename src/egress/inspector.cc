#include "egress/inspector.h"

#include "base/defer.h"
#include "egress/host_name.h"
#include "http/gunzip.h"
#include "http/relay.h"

namespace berth::egress {
namespace {

using policy::Flow;
using policy::Protocol;
using policy::Verdict;

constexpr auto kHandshakeTime = 30s;

// Counts an exchange's bytes, and masks its reply.
class Guard final : public http::Filter {
 public:
  Guard(Context& context, Entry& entry, Injection& injection, bool bodiless)
      : context_(context),
        entry_(entry),
        injection_(injection),
        masker_(injection.masker),
        bodiless_(bodiless) {
    request_body = std::move(injection.body);
  }

  void OnRequestBody(std::string_view piece) override {
    context_.Count(entry_, piece.size(), true);
  }

  Result<> OnReplyHead(http::ResponseHead& head, std::optional<uint64_t>& length) override {
    entry_.more["status"] = head.status;
    context_.services.injector.NoteStatus(injection_, head.status);
    head.headers.Erase("Alt-Svc");  // It offers QUIC, which cannot leave.
    if (masker_.empty()) return {};
    std::string coding;
    for (auto& [name, value] : head.headers) {
      if (EqualsIgnoreCase(name, "Content-Encoding")) coding += Lower(value);
      name = masker_.MaskWhole(std::move(name));
      value = masker_.MaskWhole(std::move(value));
    }
    if (coding.empty() || coding == "identity" || bodiless_ || length == 0 || head.status == 204 ||
        head.status == 304)
      return {};
    if (coding != "gzip" && coding != "x-gzip") {
      return Fail(Code::kBadGateway,
                  "the reply has a Content-Encoding that was not asked for, and cannot be checked "
                  "for secrets");
    }
    gunzip_.emplace();
    head.headers.Erase("Content-Encoding");
    length.reset();
    return {};
  }

  Task<Result<>> SendReplyBody(http::Connection& client, std::string_view piece,
                               bool last) override {
    context_.Count(entry_, piece.size(), false);
    if (gunzip_) return Inflate(client, piece, last);
    return Filter::SendReplyBody(client, masker_.Mask(piece, last), last);
  }

  http::TunnelHooks OnUpgrade() override {
    http::TunnelHooks hooks{.count = [this](size_t bytes, bool from_guest) {
      context_.Count(entry_, bytes, from_guest);
    }};
    if (!masker_.empty()) {
      hooks.rewrite = [frames = WebSocketMasker(masker_)](std::string_view piece) mutable {
        return frames.Mask(piece);
      };
    }
    return hooks;
  }

 private:
  Task<Result<>> Inflate(http::Connection& client, std::string_view input, bool last) {
    for (std::string_view piece; !(piece = CO_TRY(gunzip_->Inflate(input))).empty();) {
      CO_TRY(co_await client.Write(masker_.Mask(piece, /*last=*/false)));
      co_await Yield();  // One read can inflate a thousandfold.
    }
    if (last) CO_TRY(gunzip_->Finish());
    co_return co_await Filter::SendReplyBody(client, masker_.Mask({}, last), last);
  }

  Context& context_;
  Entry& entry_;
  Injection& injection_;
  Masker& masker_;
  bool bodiless_;
  std::optional<http::Gunzip> gunzip_;
};

class Inspector {
 public:
  Inspector(Context& context, Flow flow, Verdict verdict, std::string& address)
      : context_(context),
        flow_(std::move(flow)),
        verdict_(std::move(verdict)),
        address_(address) {}

  Task<Result<>> Serve(http::Exchange& exchange) {
    Entry entry{.kind = "http", .name = flow_.name, .port = flow_.port, .rule = verdict_.rule};
    entry.more = {{"method", exchange.request.method},
                  {"path", Cut(exchange.request.target, '?').first}};
    const Defer log([&] {
      entry.address = address_;
      context_.Log(entry);
    });
    const Result<> relayed = co_await Relay(exchange, entry);
    if (relayed) co_return Ok();
    entry.Failed(relayed.error());
    if (exchange.connection.begun()) co_return relayed;
    const bool denied = entry.verdict == "denied";
    const std::string text =
        fmt::format("Berth {} {}: {}\n", denied ? "refused the request to" : "could not reach",
                    flow_.name.empty() ? address_ : flow_.name, relayed.error().message);
    co_return co_await exchange.Reply({denied ? 403 : 502, {{"Content-Type", "text/plain"}}, text});
  }

 private:
  Result<> Check(const http::RequestHead& request) const {
    if (verdict_.action == Verdict::kDeny)
      return Fail(Code::kPermissionDenied, "{}", verdict_.rule);
    const auto host = policy::HostAndPort::Parse(request.headers.Get("Host"), flow_.port);
    if (HostOf(request) != flow_.name || !host || host->port != flow_.port) {
      return Fail(Code::kPermissionDenied, "the Host header is not the connection's host");
    }
    // A whole URL or a CONNECT would name another host, and TRACE asks for an echo.
    if (!request.target.starts_with('/') || EqualsIgnoreCase(request.method, "CONNECT") ||
        EqualsIgnoreCase(request.method, "TRACE")) {
      return Fail(Code::kPermissionDenied, "whole URLs, CONNECT and TRACE are not passed on");
    }
    return {};
  }

  Task<Result<>> Relay(http::Exchange& exchange, Entry& entry) {
    http::RequestHead& request = exchange.request;
    CO_TRY(Check(request));
    // Any other protocol could carry requests that are not checked.
    if (!EqualsIgnoreCase(request.headers.Get("Upgrade"), "websocket")) {
      request.headers.Erase("Upgrade");
      request.headers.Erase("HTTP2-Settings");
    } else {
      request.headers.Set("Upgrade", "websocket");
    }
    CO_TRY(co_await upstream_.Preconnect());
    if (http_proxy_ != nullptr) {
      request.target = fmt::format("http://{}{}", request.headers.Get("Host"), request.target);
      if (!http_proxy_->authorization.empty())
        request.headers.Set("Proxy-Authorization", http_proxy_->authorization);
    }

    Injection injection{.tenant = context_.tenant, .large_bodies = context_.large_bodies.get()};
    const auto policy = context_.policy;
    if (const auto* rule =
            flow_.protocol == Protocol::kTls ? policy->RuleFor(flow_.name) : nullptr) {
      CO_TRY(co_await context_.services.injector.Apply(*rule, flow_.name, exchange, injection));
    }
    // A proxy's error page may quote the request.
    if (http_proxy_ != nullptr) injection.masker.Add(Cut(http_proxy_->authorization, ' ').second);
    if (!injection.used.empty())
      entry.more["secrets"] = json::array(injection.used.begin(), injection.used.end());
    if (!injection.withheld.empty())
      entry.more["withheld"] = json::array(injection.withheld.begin(), injection.withheld.end());
    if (!injection.masker.empty()) {
      request.headers.Set("Accept-Encoding", "identity");
      request.headers.Erase("Sec-WebSocket-Extensions");
    }
    Guard guard(context_, entry, injection, /*bodiless=*/request.method == "HEAD");
    co_return co_await http::Relay(exchange, upstream_, guard);
  }

  Task<Result<http::Stream>> Dial() {
    const auto policy = context_.policy;
    const auto use =
        flow_.protocol == Protocol::kTls ? Dialer::Use::kVerifiedTls : Dialer::Use::kHttpRequests;
    Link link =
        CO_TRY(co_await context_.services.dialer.Dial(*policy, flow_, verdict_.by_name, use));
    address_ = link.address;
    http_proxy_ = link.http_proxy;
    co_return std::move(link.stream);
  }

  Context& context_;
  Flow flow_;
  Verdict verdict_;
  std::string& address_;
  const HttpProxy* http_proxy_ = nullptr;
  http::Client upstream_{[this] { return Dial(); }};
};

Task<Result<>> BeginTls(Context& context, http::Stream& guest, const std::string& name) {
  tls::Authority& authority = context.services.authority;
  if (!authority.HasIssued(name) && context.certificates.Take() > 0s) {
    co_await tls::Refuse(guest);
    co_return Fail(Code::kPermissionDenied, "too many new host names");
  }
  co_return co_await WithTimeout(kHandshakeTime, "the handshake",
                                 tls::Accept(guest, authority.Issue(name)));
}

}  // namespace

Task<> Inspect(Context& context, http::Stream guest, Flow flow, Verdict verdict,
               std::string& address) {
  Entry entry{"tcp", flow.name, flow.address.to_string(), flow.port, "denied", verdict.rule};
  bool asked = false;
  // A connection that is refused or fails before its first request leaves a line too.
  const Defer log([&] {
    if (!asked &&
        (verdict.action == Verdict::kDeny || entry.rule != verdict.rule || !entry.more.empty()))
      context.Log(entry);
  });
  if (flow.protocol == Protocol::kTls) {
    if (const Result<> begun = co_await BeginTls(context, guest, flow.name); !begun) {
      if (verdict.action != Verdict::kDeny) entry.Failed(begun.error());
      co_return;
    }
  }
  Inspector inspector(context, flow, verdict, address);
  co_await http::Converse(std::move(guest), {}, [&](http::Exchange& exchange) {
    asked = true;
    return inspector.Serve(exchange);
  });
}

}  // namespace berth::egress
