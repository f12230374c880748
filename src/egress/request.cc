#include "egress/request.h"

#include <boost/url/parse.hpp>

namespace berth::egress {

Result<boost::urls::url> ParseUrl(std::string_view text) {
  const auto url = boost::urls::parse_uri(text);
  if (!url || (url->scheme() != "http" && url->scheme() != "https") || url->has_userinfo() ||
      !policy::HostAndPort::Parse(url->encoded_host_and_port(), 443)) {
    return Fail(Code::kInvalidArgument, "it is not an http:// or https:// URL without a user");
  }
  return boost::urls::url(*url);
}

Task<Result<http::Stream>> DialUrl(Dialer& dialer, Reach reach, boost::urls::url url) {
  const bool secure = url.scheme() == "https";
  const bool anywhere = reach == Reach::kClosedRangesToo;
  auto to = *policy::HostAndPort::Parse(url.encoded_host_and_port(), secure ? 443 : 80);
  if (anywhere && to.host == "localhost" && !secure) to.host = "127.0.0.1";
  const auto use = secure ? Dialer::Use::kVerifiedTls : Dialer::Use::kBytes;
  auto link =
      CO_TRY(co_await (anywhere ? dialer.DialIgnoringClosedRanges(to, use) : dialer.Dial(to, use)));
  co_return std::move(link.stream);
}

Task<Result<Reply>> Request(Dialer& dialer, Reach reach, http::RequestHead request,
                            std::string body) {
  const boost::urls::url url = CO_TRY(ParseUrl(request.target));
  http::Stream stream = CO_TRY(co_await DialUrl(dialer, reach, url));
  const auto connection = http::Connection::Create(std::move(stream));
  request.target = fmt::format("{}{}", url.encoded_path().empty() ? "/" : "",
                               std::string_view(url.encoded_target()));
  request.headers.Set("Host", url.encoded_host_and_port());
  request.headers.Set("User-Agent", "berth");
  connection->BeginRequest(request, body.size(), /*has_body=*/!body.empty());
  CO_TRY(co_await connection->End(body));
  co_return Reply{CO_TRY(co_await connection->ReadResponse(request.method)), connection};
}

}  // namespace berth::egress
