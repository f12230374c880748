#include "tls/session.h"

namespace berth::tls {
namespace {

using http::Cipher;
using enum Cipher::Status;

class Session final : public Cipher {
 public:
  explicit Session(Ssl ssl) : ssl_(std::move(ssl)) {
    // Without this, each record would be a system call and a packet of its own.
    BIO* buffer = BIO_new(BIO_f_buffer());
    BIO_set_write_buffer_size(buffer, kWriteBufferBytes);
    BIO* socket = SSL_get_wbio(ssl_.get());
    BIO_up_ref(socket);
    SSL_set0_wbio(ssl_.get(), BIO_push(buffer, socket));
    SSL_set_msg_callback(ssl_.get(), CountMessage);
    SSL_set_msg_callback_arg(ssl_.get(), this);
  }

  // OpenSSL gives a record at a time, so this takes a number of those that have arrived.
  Step Read(std::span<char> buffer) override {
    ERR_clear_error();
    size_t total = 0;
    Status status = kDone;
    for (int records = 0; !failed_ && records < kRecordsAtOnce && total < buffer.size();
         ++records) {
      size_t size = 0;
      const int returned = SSL_read_ex(ssl_.get(), &buffer[total], buffer.size() - total, &size);
      total += size;
      status = StatusOf(ssl_.get(), returned);
      failed_ |= status == kFailed;
      // Saves a short message the system call that would find nothing more.
      if (returned != 1 || (size < kRecordBytes && SSL_has_pending(ssl_.get()) == 0)) break;
    }
    bytes_read_ += total;
    return {total > 0 ? kDone : failed_ ? kFailed : status, total};
  }

  Step Write(std::string_view data) override {
    ERR_clear_error();
    if (unflushed_ == 0 && SSL_write_ex(ssl_.get(), data.data(), data.size(), &unflushed_) != 1) {
      const Status status = StatusOf(ssl_.get(), 0);
      return {status == kDone ? kFailed : status};
    }
    BIO* output = SSL_get_wbio(ssl_.get());
    if (BIO_flush(output) == 1) return {kDone, std::exchange(unflushed_, 0)};
    return {BIO_should_retry(output) ? kWantWrite : kFailed};
  }

  void Shutdown() override { SSL_shutdown(ssl_.get()); }

  bool Quiet() override {
    ERR_clear_error();
    char byte = 0;
    return !failed_ && StatusOf(ssl_.get(), SSL_peek(ssl_.get(), &byte, 1)) == kWantRead;
  }

 private:
  static constexpr size_t kRecordBytes = 16 * 1024;
  static constexpr size_t kWriteBufferBytes = 124 * 1024;
  static constexpr int kRecordsAtOnce = 64;

  // OpenSSL handles key updates without returning, so a stream of them would hold the thread.
  static void CountMessage(int sent, int, int type, const void*, size_t, SSL* ssl, void* self) {
    auto* session = static_cast<Session*>(self);
    if (sent != 0 || type != SSL3_RT_HANDSHAKE) return;
    if (++session->late_messages_ <= 64 + (session->bytes_read_ >> 24)) return;
    session->failed_ = true;
    SSL_set_shutdown(ssl, SSL_RECEIVED_SHUTDOWN);
  }

  Ssl ssl_;
  size_t unflushed_ = 0;
  uint64_t bytes_read_ = 0;
  uint64_t late_messages_ = 0;  // Of the handshake's protocol, after the handshake.
  bool failed_ = false;         // A socket reports a reset only once.
};

}  // namespace

Cipher::Status StatusOf(SSL* ssl, int returned) {
  switch (SSL_get_error(ssl, returned)) {
    case SSL_ERROR_NONE:
    case SSL_ERROR_ZERO_RETURN:
      return kDone;
    case SSL_ERROR_WANT_READ:
      return kWantRead;
    case SSL_ERROR_WANT_WRITE:
      return kWantWrite;
    default:
      return kFailed;
  }
}

std::unique_ptr<Cipher> NewSession(Ssl ssl) { return std::make_unique<Session>(std::move(ssl)); }

}  // namespace berth::tls
