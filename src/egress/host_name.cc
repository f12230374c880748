#include "egress/host_name.h"

#include "http/parser.h"
#include "tls/handshake.h"

namespace berth::egress {

Task<Result<>> ReadName(http::Stream& guest, policy::Flow& flow) {
  if (guest.unread.empty()) CO_TRY(co_await guest.ReadAhead());
  if (tls::StartsLikeTls(guest.unread)) {
    flow.name = policy::ParseName(CO_TRY(co_await tls::ReadServerName(guest))).value_or("");
    flow.protocol = policy::Protocol::kTls;
    co_return Ok();
  }
  // Other protocols would wait in vain for the blank line that ends an HTTP head.
  if (std::isalpha(static_cast<uint8_t>(guest.unread.front())) == 0) co_return Ok();
  while (!guest.unread.contains('\n') && guest.unread.size() < http::kMaxHeadBytes) {
    CO_TRY(co_await guest.ReadAhead());
  }
  if (!Cut(guest.unread, '\n').first.contains(" HTTP/1.")) co_return Ok();
  flow.protocol = policy::Protocol::kHttp;
  const auto parser = http::Parser::ForRequest();
  for (size_t parsed = 0; !parser->head_done();) {
    parsed += CO_TRY(parser->Parse(std::span(guest.unread).subspan(parsed)));
    if (!parser->head_done()) CO_TRY(co_await guest.ReadAhead());
  }
  flow.name = HostOf(parser->request).value_or("");
  co_return Ok();
}

std::optional<std::string> HostOf(const http::RequestHead& request) {
  const auto is_host = [](const auto& field) { return EqualsIgnoreCase(field.first, "Host"); };
  const auto host = policy::HostAndPort::Parse(request.headers.Get("Host"), 1);
  if (!host || std::ranges::count_if(request.headers, is_host) != 1) return std::nullopt;
  return policy::ParseName(host->host);
}

}  // namespace berth::egress
