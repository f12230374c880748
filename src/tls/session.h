// Reading and writing through OpenSSL, once a handshake is done.
#pragma once

#include "http/stream.h"
#include "tls/openssl.h"

namespace berth::tls {

using Ssl = std::unique_ptr<SSL, decltype(&SSL_free)>;

// The outcome of a call that returned `returned`.
http::Cipher::Status StatusOf(SSL* ssl, int returned);

std::unique_ptr<http::Cipher> NewSession(Ssl ssl);

}  // namespace berth::tls
