// Putting TLS on a stream, from either end. Inside it there is only HTTP/1.1, or no ALPN at all.
#pragma once

#include "http/stream.h"
#include "tls/authority.h"

struct ssl_ctx_st;

namespace berth::tls {

// The authorities whose word is taken.
class Trust {
 public:
  // Fails if there is no certificate in the text.
  static Result<Trust> Parse(std::string_view pem);
  // Verifies nothing. It is for a guest's own servers, and must never carry a secret.
  static Trust Anybody();

  // Verifies that the server is `name`, which may be an address.
  Task<Result<>> Connect(http::Stream& stream, std::string name) const;

 private:
  explicit Trust(std::shared_ptr<ssl_ctx_st> context) : context_(std::move(context)) {}

  std::shared_ptr<ssl_ctx_st> context_;
};

inline bool StartsLikeTls(std::string_view bytes) { return bytes.starts_with('\x16'); }

// Reads the client's hello into `unread`, however it is cut up, and gives the server name as it
// stands there, or nothing. Fails if it is no hello.
Task<Result<std::string>> ReadServerName(http::Stream& stream);
Task<Result<>> Accept(http::Stream& stream, Identity identity);
// Answers a hello with the alert "access denied".
Task<> Refuse(http::Stream& stream);

}  // namespace berth::tls
