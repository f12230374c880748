// What this folder's users of OpenSSL share.
#pragma once

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <memory>
#include <vector>

#include "base/result.h"

namespace berth::tls {

struct Credentials {
  std::shared_ptr<EVP_PKEY> key;
  std::shared_ptr<X509> certificate;
  std::shared_ptr<STACK_OF(X509)> chain;
};

std::shared_ptr<BIO> ReaderOf(std::string_view bytes);
// Every certificate in the text.
std::vector<std::shared_ptr<X509>> ParseCertificates(std::string_view pem);
// Takes OpenSSL's reason for its last failure.
std::string LastError();

}  // namespace berth::tls
