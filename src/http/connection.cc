#include "http/connection.h"

#include <sys/sendfile.h>

#include <array>
#include <cstring>

namespace berth::http {
namespace {

constexpr size_t kBufferBytes = 120 * 1024;  // Below the size at which malloc calls mmap.
constexpr auto kHeadLimit = 10s;             // From a request's first byte.

}  // namespace

std::shared_ptr<Connection> Connection::Create(Stream stream) {
  auto connection = std::make_shared<Connection>(std::move(stream));
  connection->WatchIdleness();
  return connection;
}

Connection::Connection(Stream stream)
    : stream_(std::move(stream)), watchdog_(stream_.socket.get_executor()) {
  stream_.Tune();
}

char* Connection::Buffer() {
  if (!buffer_) buffer_ = std::make_unique_for_overwrite<char[]>(kBufferBytes);
  return buffer_.get();
}

void Connection::Rest() {
  if (begin_ != end_) return;
  begin_ = end_ = 0;
  buffer_.reset();
}

void Connection::WatchIdleness() {
  if (upgraded_) return;
  if (Clock::now() >= last_progress_ + kIdleLimit) return Close();
  watchdog_.expires_at(last_progress_ + kIdleLimit);
  watchdog_.async_wait([weak = weak_from_this()](boost::system::error_code) {
    if (const auto self = weak.lock()) self->WatchIdleness();
  });
}

void Connection::Close() {
  closing_ = true;
  boost::system::error_code ignored;
  stream_.socket.close(ignored);  // NOLINT(bugprone-unused-return-value)
}

Stream& Connection::Upgrade() {
  closing_ = upgraded_ = true;
  stream_.ResetOnClose(false);  // No reply says that the last bytes of a tunnel have arrived.
  stream_.unread.insert(0, Buffer() + begin_, end_ - begin_);
  begin_ = end_ = 0;
  return stream_;
}

// Closing with input unread would reset the connection, and the peer would lose the last reply.
Task<> Connection::Finish() {
  stream_.Shutdown();
  const auto discard = [this]() -> Task<> {
    while ((co_await stream_.Read({Buffer(), kBufferBytes})).value_or(0) > 0) {
    }
  };
  co_await Race(discard(), Sleep(5s));
}

bool Connection::Quiet() {
  if (stream_.cipher) return begin_ == end_ && stream_.socket.is_open() && stream_.cipher->Quiet();
  char byte = 0;
  return begin_ == end_ &&
         recv(stream_.socket.native_handle(), &byte, 1, MSG_PEEK | MSG_DONTWAIT) < 0 &&
         errno == EAGAIN;
}

Task<Result<>> Connection::Fill() {
  std::memmove(Buffer(), Buffer() + begin_, end_ - begin_);
  end_ -= std::exchange(begin_, 0);
  if (end_ == kBufferBytes) co_return Fail(Code::kTooLarge, "a chunk header is too long");
  const size_t size = CO_TRY(co_await stream_.Read({buffer_.get() + end_, kBufferBytes - end_}));
  if (size == 0) co_return parser_->done() ? Broken(asio::error::eof) : parser_->ParseEndOfStream();
  end_ += size;
  last_progress_ = Clock::now();
  co_return Ok();
}

Task<Result<>> Connection::ReadHead() {
  while (true) {
    CO_TRY(TakeBuffered());
    if (parser_->head_done()) co_return Ok();
    CO_TRY(co_await Fill());
  }
}

Task<Result<RequestHead>> Connection::ReadRequest() {
  parser_ = Parser::ForRequest();
  outgoing_ = Outgoing::kNone;
  if (begin_ == end_) CO_TRY(co_await Fill());
  CO_TRY(TakeBuffered());
  // Nearly every head arrives whole, and so needs no timer.
  if (!parser_->head_done()) {
    const Result<> read = co_await WithTimeout(kHeadLimit, "the head", ReadHead());
    if (!read && read.error().code == Code::kDeadlineExceeded) {
      co_return Fail(Code::kInvalidArgument, "the HTTP head took longer than {} seconds",
                     kHeadLimit.count());
    }
    CO_TRY(read);
  }
  co_return RequestHead{parser_->request.method, std::move(parser_->request.target),
                        std::move(parser_->request.headers)};
}

Task<Result<ResponseHead>> Connection::ReadResponse(std::string_view request_method) {
  parser_ = Parser::ForResponse(request_method);
  CO_TRY(co_await ReadHead());
  co_return std::move(parser_->response);
}

Result<std::string_view> Connection::TakeBuffered() {
  if (begin_ == end_ || parser_->done()) return std::string_view();
  begin_ += TRY(parser_->Parse({buffer_.get() + begin_, end_ - begin_}));
  return std::string_view(parser_->body.data(), parser_->body.size());
}

Task<Result<std::string_view>> Connection::ReadSome() {
  while (true) {
    const std::string_view piece = CO_TRY(TakeBuffered());
    if (!piece.empty() || parser_->done()) co_return piece;
    if (!begun() && std::exchange(parser_->expects_continue, false)) {
      constexpr std::string_view kContinue = "HTTP/1.1 100 Continue\r\n\r\n";
      CO_TRY(co_await stream_.Write(kContinue));
    }
    CO_TRY(co_await Fill());
  }
}

Task<Result<std::string>> Connection::ReadAll(size_t limit,
                                              std::function<Result<>(size_t bytes)> admit) {
  const size_t stated = parser_->content_length.value_or(0);
  std::string body;
  for (size_t bytes = stated; bytes <= limit; bytes = std::max(stated, body.size())) {
    if (admit) CO_TRY(admit(bytes));
    if (parser_->done()) co_return body;
    body.reserve(stated);  // Growing would take twice as much.
    body += CO_TRY(co_await ReadSome());
  }
  co_return Fail(Code::kTooLarge, "the body is larger than {} KiB", limit / 1024);
}

Task<> Connection::WaitForDisconnect() {
  // A peer that sends its next request has not left.
  if (begin_ != end_ || co_await Fill()) co_await Forever();
}

void Connection::BeginRequest(const RequestHead& head, std::optional<uint64_t> length,
                              bool has_body) {
  queued_ = fmt::format("{} {} HTTP/1.1\r\n", head.method, head.target);
  if (head.headers.Find("Upgrade")) queued_ += "Connection: Upgrade\r\n";
  QueueFields(head.headers, has_body ? length : std::nullopt,
              length ? Outgoing::kSized : Outgoing::kChunked);
}

void Connection::BeginResponse(const ResponseHead& head, std::optional<uint64_t> length) {
  const bool bodiless = head.status < 200 || head.status == 204 || head.status == 304;
  Outgoing framing = length || parser_->http_1_0 ? Outgoing::kSized : Outgoing::kChunked;
  if (bodiless || parser_->request.method == "HEAD") framing = Outgoing::kBodiless;
  // A client that still waits for "100 Continue" may or may not send its body after all.
  closing_ |= !parser_->head_done() || !parser_->keep_alive() || parser_->http_1_0 ||
              (parser_->expects_continue && !parser_->done());
  queued_ = fmt::format("HTTP/1.1 {} {}\r\n{}\r\n", head.status, ReasonPhrase(head.status),
                        head.status < 200 ? "Connection: Upgrade"
                        : closing_        ? "Connection: close"
                                          : "Keep-Alive: timeout=600");
  QueueFields(head.headers, bodiless ? std::nullopt : length, framing);
}

void Connection::QueueFields(const Headers& headers, std::optional<uint64_t> length,
                             Outgoing framing) {
  for (const auto& [name, value] : headers) {
    const size_t start = queued_.size();
    queued_.append(name).append(": ").append(value);
    // Whatever a value holds, it stays one field.
    std::replace_if(
        queued_.begin() + start, queued_.end(),
        [](char byte) { return byte == '\r' || byte == '\n' || byte == '\0'; }, ' ');
    queued_ += "\r\n";
  }
  if (length) fmt::format_to(std::back_inserter(queued_), "Content-Length: {}\r\n", *length);
  if (framing == Outgoing::kChunked) queued_ += "Transfer-Encoding: chunked\r\n";
  queued_ += "\r\n";
  outgoing_ = framing;
}

Task<Result<>> Connection::Send(std::string_view data, bool last) {
  std::string_view tail;
  if (outgoing_ == Outgoing::kBodiless) data = {};
  if (outgoing_ == Outgoing::kChunked) {
    if (!data.empty()) fmt::format_to(std::back_inserter(queued_), "{:x}\r\n", data.size());
    tail = last ? "\r\n0\r\n\r\n" : "\r\n";
    if (data.empty()) tail.remove_prefix(2);
  }
  if (stream_.cipher) {
    // Each write is a record and a system call of its own, so small pieces are joined.
    if (data.size() > 2 * kBufferBytes) {
      CO_TRY(co_await stream_.Write(std::exchange(queued_, {})));
      CO_TRY(co_await stream_.Write(std::exchange(data, {})));
    }
    if (!queued_.empty() || !tail.empty()) data = queued_.append(data).append(tail);
    CO_TRY(co_await stream_.Write(data));
    queued_.clear();
    data = tail = {};
    last_progress_ = Clock::now();
  }
  std::array<asio::const_buffer, 3> rest = {asio::buffer(queued_), asio::buffer(data),
                                            asio::buffer(tail)};
  // Not async_write, which sends at most 64 KiB with each system call.
  while (asio::buffer_size(rest) > 0) {
    auto [error, sent] = co_await stream_.socket.async_write_some(rest, kAwait);
    if (error) co_return Broken(error);
    for (auto& buffer : rest) {
      const size_t step = std::min(sent, buffer.size());
      buffer += step;
      sent -= step;
    }
    last_progress_ = Clock::now();
  }
  queued_.clear();
  if (last) outgoing_ = Outgoing::kEnded;
  co_return Ok();
}

Task<Result<>> Connection::WriteFile(int fd, uint64_t offset, uint64_t size) {
  CO_TRY(co_await Write({}));
  if (outgoing_ == Outgoing::kBodiless) co_return Ok();
  auto position = static_cast<off_t>(offset);
  while (size > 0) {
    // Asio has made the socket non-blocking by now.
    const ssize_t sent = sendfile(stream_.socket.native_handle(), fd, &position, size);
    if (sent == 0) co_return Fail(Code::kInternal, "the file shrank while it was sent");
    if (sent < 0 && errno != EAGAIN) co_return FailErrno("send the file");
    if (sent > 0) size -= sent;
    last_progress_ = Clock::now();
    if (size == 0) break;
    const auto [error] = co_await stream_.socket.async_wait(Socket::wait_write, kAwait);
    if (error) co_return Broken(error);
  }
  co_return Ok();
}

}  // namespace berth::http
