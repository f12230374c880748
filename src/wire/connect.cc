#include "wire/connect.h"

#include <algorithm>
#include <array>

namespace berth::wire {
namespace {

constexpr char kLastFlag = 0x02;

struct Spelling {
  Code code;
  std::string_view name;
  int status;
};

// The first row stands in for whatever has none. Where rows share a name, it reads as the earlier.
constexpr auto kSpellings = std::to_array<Spelling>({
    {Code::kInternal, "internal", 500},
    {Code::kInvalidArgument, "invalid_argument", 400},
    {Code::kTooLarge, "invalid_argument", 400},  // SDKs take resource_exhausted for a rate limit.
    {Code::kUnauthenticated, "unauthenticated", 401},
    {Code::kPermissionDenied, "permission_denied", 403},
    {Code::kNotFound, "not_found", 404},
    {Code::kAlreadyExists, "already_exists", 409},
    {Code::kConflict, "aborted", 409},
    {Code::kResourceExhausted, "resource_exhausted", 429},
    {Code::kCanceled, "canceled", 499},
    {Code::kUnimplemented, "unimplemented", 501},
    {Code::kMethodNotAllowed, "unimplemented", 405},
    {Code::kUnavailable, "unavailable", 503},
    {Code::kBadGateway, "unavailable", 502},
    {Code::kDeadlineExceeded, "deadline_exceeded", 504},
});

template <class Key>
const Spelling& Find(Key Spelling::* column, Key key) {
  const auto* row = std::ranges::find(kSpellings, key, column);
  return row == kSpellings.end() ? kSpellings.front() : *row;
}

size_t MessageSize(std::string_view frame) {
  size_t size = 0;
  for (const uint8_t byte : frame.substr(1, 4)) size = size << 8 | byte;
  return size;
}

}  // namespace

int ConnectStatus(Code code) { return Find(&Spelling::code, code).status; }

json::object ConnectError(const Error& error) {
  return {{"code", Find(&Spelling::code, error.code).name}, {"message", error.message}};
}

Error ParseConnectError(const json::object& error) {
  const std::string name = OptionalOr<std::string>(error, "code").value_or("");
  return {Find<std::string_view>(&Spelling::name, name).code,
          OptionalOr<std::string>(error, "message").value_or("")};
}

std::string FramePrefix(size_t message_size) {
  std::string prefix(1, '\0');
  for (const int shift : {24, 16, 8, 0}) prefix += static_cast<char>(message_size >> shift);
  return prefix;
}

std::string MessageFrame(std::string_view message) {
  return FramePrefix(message.size()).append(message);
}

std::string LastFrame(const Result<>& outcome) {
  std::string frame = MessageFrame(
      outcome ? "{}" : Serialize(json::object{{"error", ConnectError(outcome.error())}}));
  frame.front() = kLastFlag;
  return frame;
}

Result<> ParseOutcome(std::string_view message) {
  const auto error = TRY(Optional<json::object>(TRY(ParseObject(message)), "error"));
  if (error) return Failure(ParseConnectError(*error));
  return {};
}

void FrameSplitter::Append(std::string_view bytes) {
  buffer_.erase(0, std::exchange(taken_, 0));
  buffer_ += bytes;
}

Result<std::optional<Frame>> FrameSplitter::Next() {
  const std::string_view rest = std::string_view(buffer_).substr(taken_);
  if (rest.size() < kPrefixBytes) return std::nullopt;
  if ((rest.front() & ~kLastFlag) != 0) {
    return Fail(Code::kInvalidArgument, "malformed frame: the flags {:#04x} are not supported",
                static_cast<uint8_t>(rest.front()));
  }
  const size_t size = MessageSize(rest);
  if (size > limit_) return Fail(Code::kTooLarge, "a message is larger than {} KiB", limit_ / 1024);
  if (rest.size() < kPrefixBytes + size) return std::nullopt;
  taken_ += kPrefixBytes + size;
  return Frame{rest.front() == kLastFlag, rest.substr(kPrefixBytes, size)};
}

void FrameSkimmer::Append(std::string_view bytes) {
  const auto take = [&](size_t most) {
    const std::string_view taken = bytes.substr(0, most);
    bytes.remove_prefix(taken.size());
    return taken;
  };
  while (!bytes.empty()) {
    to_skip_ -= take(to_skip_).size();
    if (frame_.size() < kPrefixBytes) frame_ += take(kPrefixBytes - frame_.size());
    if (frame_.size() < kPrefixBytes) return;
    const size_t size = MessageSize(frame_);
    if (size > limit_) {
      to_skip_ = size;
    } else {
      frame_ += take(kPrefixBytes + size - frame_.size());
      if (frame_.size() < kPrefixBytes + size) return;
      listener_(std::string_view(frame_).substr(kPrefixBytes));
    }
    frame_.clear();
  }
}

}  // namespace berth::wire
