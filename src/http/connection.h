// One HTTP/1.1 connection, from either end.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/async.h"
#include "http/message.h"
#include "http/parser.h"
#include "http/stream.h"

namespace berth::http {

// A connection on which no byte moves for this long is cut. SDKs keep idle ones for ten minutes.
inline constexpr auto kIdleLimit = 15min;

// One task may read while another writes.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  static std::shared_ptr<Connection> Create(Stream stream);
  explicit Connection(Stream stream);

  // Each reads a head and leaves its body to ReadSome.
  Task<Result<RequestHead>> ReadRequest();
  Task<Result<ResponseHead>> ReadResponse(std::string_view request_method);
  // The next piece of the body, valid until the next read. Empty at the end.
  Task<Result<std::string_view>> ReadSome();
  // The same without waiting: empty if nothing has arrived.
  Result<std::string_view> TakeBuffered();
  // The rest of the body, or kTooLarge. `admit` may refuse it: it is told the size as far as that
  // is known, at the start and after each piece.
  Task<Result<std::string>> ReadAll(size_t limit, std::function<Result<>(size_t bytes)> admit = {});
  // Returns when the peer closes. Call it only once the incoming message is done.
  Task<> WaitForDisconnect();
  // The message that is being read.
  const Parser& incoming() const { return *parser_; }

  // Each queues a head, which leaves with the next write. Without a length the body is chunked.
  void BeginRequest(const RequestHead& head, std::optional<uint64_t> length, bool has_body = true);
  void BeginResponse(const ResponseHead& head, std::optional<uint64_t> length);
  // Sends the queued head and this piece of the body, which may be empty, in one system call.
  Task<Result<>> Write(std::string_view data) { return Send(data, /*last=*/false); }
  // The same, and ends the body.
  Task<Result<>> End(std::string_view data = {}) { return Send(data, /*last=*/true); }
  // Sends part of a file through the kernel. The body must have a length.
  Task<Result<>> WriteFile(int fd, uint64_t offset, uint64_t size);

  // Whether the outgoing message was begun, and whether all of it was sent.
  bool begun() const { return outgoing_ != Outgoing::kNone; }
  bool ended() const { return outgoing_ == Outgoing::kEnded; }
  // Whether both messages are complete and neither end asked to close.
  bool reusable() const { return ended() && parser_->done() && parser_->keep_alive() && !closing_; }
  // Whether the peer has neither closed nor sent anything since.
  bool Quiet();
  // Gives its buffer up until the next read. No read may be under way.
  void Rest();
  // Fails every pending and later operation.
  void Close();
  Socket& socket() { return stream_.socket; }
  bool encrypted() const { return stream_.cipher != nullptr; }
  // Leaves HTTP, and its limit on idleness, for another protocol.
  Stream& Upgrade();
  // Says that no more will be written, and waits a moment for the peer to close.
  Task<> Finish();

 private:
  enum class Outgoing { kNone, kSized, kChunked, kBodiless, kEnded };

  char* Buffer();
  Task<Result<>> ReadHead();
  Task<Result<>> Fill();
  void QueueFields(const Headers& headers, std::optional<uint64_t> length, Outgoing framing);
  Task<Result<>> Send(std::string_view data, bool last);
  void WatchIdleness();

  Stream stream_;
  Timer watchdog_;
  Clock::time_point last_progress_ = Clock::now();

  std::unique_ptr<char[]> buffer_;
  size_t begin_ = 0;  // Unparsed input is buffer_[begin_, end_).
  size_t end_ = 0;
  std::unique_ptr<Parser> parser_;

  std::string queued_;
  Outgoing outgoing_ = Outgoing::kNone;
  bool closing_ = false;
  bool upgraded_ = false;
};

}  // namespace berth::http
