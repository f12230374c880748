#include "server/tls_front.h"

#include "http/connection.h"
#include "policy/address.h"

namespace berth::server {

Task<Result<>> TlsFront::Secure(http::Stream& stream) {
  CO_TRY(co_await WithTimeout(http::kIdleLimit, "the request", stream.ReadAhead()));
  if (!tls::StartsLikeTls(stream.unread)) co_return Ok();
  co_return co_await WithTimeout(30s, "the handshake", Handshake(stream));
}

// Clients refuse the wildcard "*.localhost", so each name gets a certificate of its own.
Task<Result<>> TlsFront::Handshake(http::Stream& stream) {
  const std::string name =
      policy::ParseName(CO_TRY(co_await tls::ReadServerName(stream))).value_or("");
  const bool under_localhost = policy::Matches("*.localhost", name);
  if (operators_ && !under_localhost) co_return co_await tls::Accept(stream, operators_);
  co_return co_await tls::Accept(stream, localhost_.Issue(under_localhost ? name : "localhost"));
}

}  // namespace berth::server
