#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"

namespace berth::guest {

// A parameter of a field like `form-data; name="file"; filename="a.txt"`, unquoted.
std::optional<std::string> FieldParameter(std::string_view field, std::string_view name);

// Parses a multipart body (RFC 2046) in fixed memory, however it is cut into pieces.
class MultipartParser {
 public:
  class Receiver {
   public:
    virtual ~Receiver() = default;
    // `disposition` is the part's Content-Disposition field.
    virtual Result<> BeginPart(std::string_view disposition) = 0;
    virtual Result<> Write(std::string_view content) = 0;
    virtual Result<> EndPart() = 0;
  };

  MultipartParser(std::string_view boundary, Receiver& receiver);

  Result<> Parse(std::string_view piece);
  // Fails unless the closing boundary has come.
  Result<> Finish() const;

 private:
  enum class State { kPreamble, kHead, kContent, kEpilogue };

  // Each takes what it can from the front of `piece`.
  Result<> ParseContent(std::string_view& piece);
  Result<> ParseHead(std::string_view& piece);
  Result<> Emit(std::string_view content);
  Result<> EndContent();

  const std::string delimiter_;
  Receiver& receiver_;
  State state_ = State::kPreamble;
  size_t matched_;  // How much of the delimiter the input so far ends with.
  std::string head_;
};

}  // namespace berth::guest
