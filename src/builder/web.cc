#include "builder/web.h"

#include <boost/url/parse.hpp>
#include <boost/url/url.hpp>

#include "builder/image_name.h"

namespace berth::builder {
namespace {

namespace urls = boost::urls;

constexpr int kMaxRedirects = 8;
constexpr auto kReplyTime = 2min;

Result<urls::url> ParseUrl(std::string_view text) {
  const auto url = urls::parse_uri(text);
  if (!url || (url->scheme() != "http" && url->scheme() != "https") || url->has_userinfo() ||
      !policy::HostAndPort::Parse(url->encoded_host_and_port(), 443)) {
    return Fail(Code::kInvalidArgument, "it is not an http:// or https:// URL without a user");
  }
  return urls::url(*url);
}

}  // namespace

Result<Mirrors> ParseMirrors(const std::vector<std::string>& settings) {
  Mirrors mirrors;
  for (const std::string& setting : settings) {
    auto [registry, url] = Cut(Trim(setting), '=');
    if (url.empty()) url = std::exchange(registry, kDockerHub);
    while (url.ends_with('/')) url.remove_suffix(1);
    if (const auto parsed = ParseUrl(url); !parsed || !policy::HostAndPort::Parse(registry, 443)) {
      return Fail(Code::kInvalidArgument,
                  "--registry-mirror must read [REGISTRY=]https://host[:port][/path], or http://");
    }
    mirrors[Lower(registry)] = url;
  }
  return mirrors;
}

Web::Web(egress::Dialer& dialer, const Mirrors& mirrors, std::string_view host)
    : dialer_(dialer),
      root_(fmt::format("https://{}", host == kDockerHub ? "registry-1.docker.io" : host)) {
  if (const auto mirror = mirrors.find(host); mirror != mirrors.end()) {
    root_ = mirror->second;
    mirror_host_ = ParseUrl(root_)->host();
  }
}

Task<Result<Reply>> Web::Exchange(http::RequestHead request, std::string body) {
  using Use = egress::Dialer::Use;
  const urls::url url = CO_TRY(ParseUrl(request.target));
  const bool secure = url.scheme() == "https";
  const bool mirror = url.host() == mirror_host_;
  if (!secure && !mirror) co_return Fail(Code::kPermissionDenied, "plain HTTP");
  auto to = *policy::HostAndPort::Parse(url.encoded_host_and_port(), secure ? 443 : 80);
  if (mirror && to.host == "localhost" && !secure) to.host = "127.0.0.1";
  const Use use = secure ? Use::kVerifiedTls : Use::kBytes;
  auto link =
      CO_TRY(co_await (mirror ? dialer_.DialIgnoringClosedRanges(to, use) : dialer_.Dial(to, use)));
  const auto connection = http::Connection::Create(std::move(link.stream));
  request.target = fmt::format("{}{}", url.encoded_path().empty() ? "/" : "",
                               std::string_view(url.encoded_target()));
  request.headers.Set("Host", url.encoded_host_and_port());
  request.headers.Set("User-Agent", "berth");
  connection->BeginRequest(request, body.size(), /*has_body=*/!body.empty());
  CO_TRY(co_await connection->End(body));
  co_return Reply{CO_TRY(co_await connection->ReadResponse(request.method)), connection};
}

Task<Result<Reply>> Web::Fetch(http::RequestHead request, std::string body) {
  bool away = false;
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    const auto url = ParseUrl(request.target);
    if (!url) co_return Fail(Code::kBadGateway, "the registry gave a URL that is not valid");
    auto reply = co_await WithTimeout(kReplyTime, "the request", Exchange(request, body));
    if (!reply) {
      const bool denied = reply.error().code == Code::kPermissionDenied;
      co_return Fail(Code::kBadGateway, "cannot reach {}: {}{}",
                     std::string_view(url->encoded_origin()), reply.error().message,
                     denied ? " is refused, unless the server has a --registry-mirror there" : "");
    }
    reply->redirected_away = away;
    const auto location = urls::parse_uri_reference(reply->head.headers.Get("Location"));
    if (reply->head.status / 100 != 3 || !location || location->empty()) co_return reply;
    urls::url next;
    urls::resolve(*url, *location, next);
    away |= next.encoded_origin() != url->encoded_origin();
    if (away) request.headers.Erase("Authorization");
    // Resolving also tidies a URL, which would break a signed one.
    request.target = location->has_scheme() ? location->buffer() : next.buffer();
  }
  co_return Fail(Code::kBadGateway, "the registry redirects without end");
}

}  // namespace berth::builder
