#include "http/stream.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <boost/asio/write.hpp>

namespace berth::http {

using enum Cipher::Status;

Failure Broken(const boost::system::error_code& error) {
  return Fail(Code::kCanceled, "the connection was lost: {}", error.message());
}

Task<Result<>> Stream::Await(Cipher::Status status) {
  if (status == kFailed) co_return Broken(asio::error::connection_reset);
  const auto [error] = co_await socket.async_wait(
      status == kWantRead ? Socket::wait_read : Socket::wait_write, kAwait);
  if (error) co_return Broken(error);
  co_return Ok();
}

Task<Result<size_t>> Stream::Read(std::span<char> buffer) {
  if (!unread.empty()) {
    const size_t size = unread.copy(buffer.data(), buffer.size());
    unread.erase(0, size);
    co_return size;
  }
  if (!cipher) {
    const auto [error, size] =
        co_await socket.async_read_some(asio::buffer(buffer.data(), buffer.size()), kAwait);
    if (error && error != asio::error::eof) co_return Broken(error);
    co_return size;
  }
  co_await Yield();  // Or a fast peer would keep the thread to itself.
  // The cipher holds the socket's number, which once closed may be another's.
  while (socket.is_open()) {
    const Cipher::Step step = cipher->Read(buffer);
    if (step.status == kDone) co_return step.bytes;
    CO_TRY(co_await Await(step.status));
  }
  co_return Broken(asio::error::bad_descriptor);
}

Task<Result<>> Stream::ReadAhead() {
  std::string earlier = std::exchange(unread, {});
  std::string buffer(4096, '\0');
  const Result<size_t> size = co_await Read(buffer);
  unread = std::move(earlier.append(buffer, 0, size.value_or(0)));
  if (CO_TRY(size) == 0) co_return Broken(asio::error::eof);
  co_return Ok();
}

Task<Result<std::string>> Stream::ReadExactly(size_t size) {
  while (unread.size() < size) CO_TRY(co_await ReadAhead());
  std::string bytes = unread.substr(0, size);
  unread.erase(0, size);
  co_return bytes;
}

Task<Result<>> Stream::Write(std::string_view data) {
  if (!cipher) {
    const auto [error, size] = co_await asio::async_write(socket, asio::buffer(data), kAwait);
    if (error) co_return Broken(error);
    co_return Ok();
  }
  while (!data.empty()) {
    if (!socket.is_open()) co_return Broken(asio::error::bad_descriptor);
    const Cipher::Step step = cipher->Write(data);
    data.remove_prefix(step.bytes);
    if (step.status != kDone) CO_TRY(co_await Await(step.status));
  }
  co_return Ok();
}

void Stream::Shutdown() {
  if (!socket.is_open()) return;
  if (cipher) cipher->Shutdown();
  shutdown(socket.native_handle(), SHUT_WR);
}

void Stream::ResetOnClose(bool reset) {
  const linger option{.l_onoff = reset ? 1 : 0, .l_linger = 0};
  setsockopt(socket.native_handle(), SOL_SOCKET, SO_LINGER, &option, sizeof option);
}

void Stream::Reset() {
  ResetOnClose(true);
  boost::system::error_code ignored;
  socket.close(ignored);  // NOLINT(bugprone-unused-return-value)
}

// These fail harmlessly on a Unix socket.
void Stream::Tune() {
  const int on = 1;
  setsockopt(socket.native_handle(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  setsockopt(socket.native_handle(), SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
}

}  // namespace berth::http
