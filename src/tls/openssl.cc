#include "tls/openssl.h"

namespace berth::tls {

std::shared_ptr<BIO> ReaderOf(std::string_view bytes) {
  std::shared_ptr<BIO> reader(BIO_new(BIO_s_mem()), BIO_free);
  BIO_write(reader.get(), bytes.data(), static_cast<int>(bytes.size()));
  return reader;
}

std::vector<std::shared_ptr<X509>> ParseCertificates(std::string_view pem) {
  const auto reader = ReaderOf(pem);
  std::vector<std::shared_ptr<X509>> certificates;
  while (X509* certificate = PEM_read_bio_X509(reader.get(), nullptr, nullptr, nullptr)) {
    certificates.emplace_back(certificate, X509_free);
  }
  ERR_clear_error();
  return certificates;
}

std::string LastError() {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "the connection was closed";
}

}  // namespace berth::tls
