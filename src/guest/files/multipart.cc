#include "guest/files/multipart.h"

#include <cstring>

#include "base/text.h"

namespace berth::guest {
namespace {

constexpr std::string_view kLineEnd = "\r\n";
constexpr size_t kMaxHeadBytes = 32 * 1024;

// Takes a value, quoted or not, and its semicolon from the front of `text`.
std::string TakeValue(std::string_view& text) {
  std::string value;
  size_t end = 0;
  const bool quoted = text.starts_with('"');
  for (end = quoted ? 1 : 0; end < text.size() && text[end] != (quoted ? '"' : ';'); ++end) {
    // Some clients escape backslashes and others do not, so before anything else one is literal.
    const std::string_view pair = text.substr(end, 2);
    if (quoted && (pair == R"(\\)" || pair == R"(\")")) ++end;
    value += text[end];
  }
  text = Cut(text.substr(end), ';').second;
  return quoted ? value : std::string(Trim(value));
}

}  // namespace

std::optional<std::string> FieldParameter(std::string_view field, std::string_view name) {
  for (std::string_view rest = Cut(field, ';').second; !rest.empty();) {
    const auto [key, after] = Cut(rest, '=');
    rest = Trim(after);
    std::string value = TakeValue(rest);
    if (EqualsIgnoreCase(Trim(key), name)) return value;
  }
  return std::nullopt;
}

// The first boundary needs no line end before it, so one is taken as read.
MultipartParser::MultipartParser(std::string_view boundary, Receiver& receiver)
    : delimiter_(fmt::format("{}--{}", kLineEnd, boundary)),
      receiver_(receiver),
      matched_(kLineEnd.size()) {}

Result<> MultipartParser::Parse(std::string_view piece) {
  while (!piece.empty() && state_ != State::kEpilogue) {
    TRY(state_ == State::kHead ? ParseHead(piece) : ParseContent(piece));
  }
  return {};
}

Result<> MultipartParser::Finish() const {
  if (state_ == State::kEpilogue) return {};
  return Fail(Code::kInvalidArgument, "the multipart body ends before its closing boundary");
}

// Only the delimiter's first byte is a CR, so no match can begin within a failed one.
Result<> MultipartParser::ParseContent(std::string_view& piece) {
  const std::string_view delimiter = delimiter_;
  if (matched_ == 0) {
    const void* found = memmem(piece.data(), piece.size(), delimiter.data(), delimiter.size());
    const std::string_view tail =
        piece.substr(piece.size() - std::min(piece.size(), delimiter.size()));
    size_t start = piece.size();
    if (found != nullptr) {
      start = static_cast<const char*>(found) - piece.data();
    } else if (const size_t last = tail.rfind('\r');
               last != std::string_view::npos && delimiter.starts_with(tail.substr(last))) {
      start -= tail.size() - last;
    }
    TRY(Emit(piece.substr(0, start)));
    piece.remove_prefix(start);
  }
  const std::string_view expected = delimiter.substr(matched_, piece.size());
  if (!piece.starts_with(expected)) return Emit(delimiter.substr(0, std::exchange(matched_, 0)));
  piece.remove_prefix(expected.size());
  matched_ += expected.size();
  return matched_ == delimiter.size() ? EndContent() : Ok();
}

Result<> MultipartParser::Emit(std::string_view content) {
  return state_ == State::kContent && !content.empty() ? receiver_.Write(content) : Ok();
}

Result<> MultipartParser::EndContent() {
  matched_ = 0;
  head_.clear();
  return std::exchange(state_, State::kHead) == State::kContent ? receiver_.EndPart() : Ok();
}

// The head runs from the end of a boundary to the first empty line.
Result<> MultipartParser::ParseHead(std::string_view& piece) {
  head_ += piece.front();
  piece.remove_prefix(1);
  if (head_ == "--") state_ = State::kEpilogue;
  if (head_.size() > kMaxHeadBytes) {
    return Fail(Code::kTooLarge, "a part's head is larger than {} KiB", kMaxHeadBytes / 1024);
  }
  if (!head_.ends_with("\r\n\r\n")) return {};
  const auto [padding, fields] = Cut(head_, '\n');
  if (!Trim(padding).empty()) return Fail(Code::kInvalidArgument, "malformed multipart boundary");
  std::string_view disposition;
  for (const auto line : Split(fields, '\n')) {
    const auto [name, value] = Cut(line, ':');
    if (EqualsIgnoreCase(name, "Content-Disposition")) disposition = Trim(value);
  }
  state_ = State::kContent;
  return receiver_.BeginPart(disposition);
}

}  // namespace berth::guest
