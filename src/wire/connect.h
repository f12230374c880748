// The Connect protocol as E2B's SDKs use it: JSON, uncompressed.
//
// A unary call is plain JSON both ways. A stream is a series of frames, each a flag byte, a
// big-endian 32-bit length and a message. The last frame of a reply tells how the call ended.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/json.h"
#include "base/result.h"

namespace berth::wire {

inline constexpr std::string_view kUnaryContentType = "application/json";
inline constexpr std::string_view kStreamContentType = "application/connect+json";

inline constexpr size_t kPrefixBytes = 5;
inline constexpr size_t kMaxMessageBytes = 32 << 20;

// A failed unary call answers with this HTTP status and `{"code":"not_found","message":"..."}`.
int ConnectStatus(Code code);
json::object ConnectError(const Error& error);
Error ParseConnectError(const json::object& error);

// The bytes that go before a message of this size.
std::string FramePrefix(size_t message_size);
std::string MessageFrame(std::string_view message);
std::string LastFrame(const Result<>& outcome);
// The outcome that a last frame's message holds.
Result<> ParseOutcome(std::string_view message);

struct Frame {
  bool last = false;
  std::string_view message;
};

// Cuts a stream into frames, however it arrives.
class FrameSplitter {
 public:
  explicit FrameSplitter(size_t max_message_bytes = kMaxMessageBytes) : limit_(max_message_bytes) {}

  // Invalidates the frames that Next has returned.
  void Append(std::string_view bytes);
  // Nothing until a whole frame has arrived. An oversized one fails as soon as its length has.
  Result<std::optional<Frame>> Next();
  // Whether every byte so far has been returned in a frame.
  bool empty() const { return taken_ == buffer_.size(); }

 private:
  size_t limit_;
  std::string buffer_;
  size_t taken_ = 0;
};

// Picks the short messages out of a stream, and passes over the others without keeping them.
class FrameSkimmer {
 public:
  using Listener = std::function<void(std::string_view message)>;

  FrameSkimmer(size_t max_message_bytes, Listener listener)
      : limit_(max_message_bytes), listener_(std::move(listener)) {}

  void Append(std::string_view bytes);

 private:
  size_t limit_;
  Listener listener_;
  std::string frame_;
  size_t to_skip_ = 0;
};

}  // namespace berth::wire
