#include "tls/handshake.h"

#include <openssl/x509v3.h>

#include "tls/session.h"

namespace berth::tls {
namespace {

using http::Stream;
using Status = http::Cipher::Status;

constexpr size_t kMaxHelloBytes = 32 * 1024;
constexpr std::string_view kProtocols = "\x08http/1.1";

Ssl NewSsl(SSL_CTX* context) {
  Ssl ssl(SSL_new(context), SSL_free);
  if (!ssl) throw std::bad_alloc();
  return ssl;
}

SSL_CTX* NewContext(const SSL_METHOD* method) {
  SSL_CTX* context = SSL_CTX_new(method);
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  // HTTP frames its own messages, and many servers close without a word.
  SSL_CTX_set_options(context,
                      SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_read_ahead(context, 1);
  SSL_CTX_set_default_read_buffer_len(context, 96 * 1024);
  SSL_CTX_set_ciphersuites(
      context, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256");
  return context;
}

const unsigned char* Protocols() {
  return reinterpret_cast<const unsigned char*>(kProtocols.data());
}

SSL_CTX* ServerContext() {
  static SSL_CTX* const context = [] {
    SSL_CTX* made = NewContext(TLS_server_method());
    SSL_CTX_set_options(made, SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set1_groups_list(made, "X25519:P-256:P-384");  // Others cost a hundred times as much.
    const auto choose = [](SSL*, const unsigned char** chosen, unsigned char* size,
                           const unsigned char* offered, unsigned offered_size, void*) {
      const int outcome =
          SSL_select_next_proto(const_cast<unsigned char**>(chosen), size, Protocols(),
                                kProtocols.size(), offered, offered_size);
      return outcome == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
    };
    SSL_CTX_set_alpn_select_cb(made, choose, nullptr);
    return made;
  }();
  return context;
}

// Stops the handshake as soon as the hello is whole, and stores its name as the session's data.
SSL_CTX* PeekingContext() {
  static SSL_CTX* const context = [] {
    SSL_CTX* made = SSL_CTX_new(TLS_server_method());
    const auto note_name = [](SSL* ssl, int*, void*) {
      constexpr size_t kBeforeName = 5;  // The list's length, the entry's type and its length.
      const unsigned char* list = nullptr;
      size_t size = 0;
      if (SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_server_name, &list, &size) == 1) {
        // There must be just one entry, or the upstream might read another than we do.
        if (size <= kBeforeName || list[2] != TLSEXT_NAMETYPE_host_name ||
            (list[3] * 256U + list[4]) != size - kBeforeName) {
          return SSL_CLIENT_HELLO_ERROR;
        }
        static_cast<std::string*>(SSL_get_app_data(ssl))->assign(list + kBeforeName, list + size);
      }
      return SSL_CLIENT_HELLO_RETRY;
    };
    SSL_CTX_set_client_hello_cb(made, note_name, nullptr);
    return made;
  }();
  return context;
}

Task<Result<>> Handshake(Stream& stream, Ssl ssl) {
  stream.Tune();
  stream.socket.native_non_blocking(true);
  const int fd = stream.socket.native_handle();
  SSL_set_wfd(ssl.get(), fd);
  // What has been read ahead goes first, from memory.
  const auto ahead = ReaderOf(std::exchange(stream.unread, {}));
  BIO_up_ref(ahead.get());
  SSL_set0_rbio(ssl.get(), ahead.get());
  while (true) {
    ERR_clear_error();
    const int returned = SSL_do_handshake(ssl.get());
    if (returned == 1 && SSL_get_rbio(ssl.get()) != ahead.get()) break;
    const Status status = StatusOf(ssl.get(), returned);
    if (status == Status::kFailed || status == Status::kDone) {
      const long verdict = SSL_get_verify_result(ssl.get());
      co_return Fail(Code::kBadGateway, "TLS failed: {}",
                     verdict == X509_V_OK ? LastError() : X509_verify_cert_error_string(verdict));
    }
    if (status == Status::kWantRead && SSL_get_rbio(ssl.get()) == ahead.get())
      SSL_set_rfd(ssl.get(), fd);
    CO_TRY(co_await stream.Await(status));
    if (!stream.socket.is_open()) co_return http::Broken(asio::error::bad_descriptor);
  }
  stream.cipher = NewSession(std::move(ssl));
  co_return Ok();
}

}  // namespace

Result<Trust> Trust::Parse(std::string_view pem) {
  const auto certificates = ParseCertificates(pem);
  if (certificates.empty()) return Fail(Code::kInvalidArgument, "there is no PEM certificate");
  Trust trust = Anybody();
  SSL_CTX* context = trust.context_.get();
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  X509_STORE_set_flags(SSL_CTX_get_cert_store(context), X509_V_FLAG_PARTIAL_CHAIN);
  for (const auto& certificate : certificates) {
    X509_STORE_add_cert(SSL_CTX_get_cert_store(context), certificate.get());
  }
  return trust;
}

Trust Trust::Anybody() { return Trust({NewContext(TLS_client_method()), SSL_CTX_free}); }

Task<Result<>> Trust::Connect(Stream& stream, std::string name) const {
  Ssl ssl = NewSsl(context_.get());
  SSL_set_connect_state(ssl.get());
  X509_VERIFY_PARAM* checks = SSL_get0_param(ssl.get());
  X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  const bool named = X509_VERIFY_PARAM_set1_ip_asc(checks, name.c_str()) == 1 ||
                     (!name.empty() && SSL_set_tlsext_host_name(ssl.get(), name.c_str()) == 1 &&
                      X509_VERIFY_PARAM_set1_host(checks, name.data(), name.size()) == 1);
  if (!named) co_return Fail(Code::kInvalidArgument, "'{}' is not a host name", name);
  co_return co_await Handshake(stream, std::move(ssl));
}

Task<Result<std::string>> ReadServerName(Stream& stream) {
  std::string name;
  const Ssl ssl = NewSsl(PeekingContext());
  SSL_set_app_data(ssl.get(), &name);
  SSL_set_bio(ssl.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_null()));
  for (size_t fed = 0; fed < kMaxHelloBytes;) {
    if (fed == stream.unread.size()) CO_TRY(co_await stream.ReadAhead());
    fed += BIO_write(SSL_get_rbio(ssl.get()), &stream.unread[fed], stream.unread.size() - fed);
    ERR_clear_error();
    const int outcome = SSL_get_error(ssl.get(), SSL_accept(ssl.get()));
    if (outcome == SSL_ERROR_WANT_CLIENT_HELLO_CB) co_return name;
    if (outcome != SSL_ERROR_WANT_READ) break;
  }
  co_return Fail(Code::kInvalidArgument, "malformed TLS hello");
}

Task<Result<>> Accept(Stream& stream, Identity identity) {
  Ssl ssl = NewSsl(ServerContext());
  SSL_set_accept_state(ssl.get());
  if (SSL_use_cert_and_key(ssl.get(), identity->certificate.get(), identity->key.get(),
                           identity->chain.get(), /*override=*/1) != 1) {
    co_return Fail(Code::kInternal, "cannot use the certificate: {}", LastError());
  }
  co_return co_await Handshake(stream, std::move(ssl));
}

Task<> Refuse(Stream& stream) {
  using namespace std::string_view_literals;
  std::ignore = co_await stream.Write("\x15\x03\x03\x00\x02\x02\x31"sv);
}

}  // namespace berth::tls
