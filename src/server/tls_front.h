// TLS and plain HTTP on the one port.
#pragma once

#include "tls/handshake.h"

namespace berth::server {

class TlsFront {
 public:
  // `operators` may be null.
  TlsFront(tls::Authority localhost, tls::Identity operators)
      : localhost_(std::move(localhost)), operators_(std::move(operators)) {}

  // Does the handshake, if the client begins one.
  Task<Result<>> Secure(http::Stream& stream);

 private:
  Task<Result<>> Handshake(http::Stream& stream);

  tls::Authority localhost_;
  tls::Identity operators_;
};

}  // namespace berth::server
