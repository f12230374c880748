// Parses one HTTP/1.1 message in place. Beast does the work, behind this interface.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "base/result.h"
#include "http/message.h"

namespace berth::http {

inline constexpr size_t kMaxHeadBytes = 32 * 1024;

class Parser {
 public:
  static std::unique_ptr<Parser> ForRequest();
  // The reply to a HEAD request has no body, whatever its fields say.
  static std::unique_ptr<Parser> ForResponse(std::string_view request_method);
  virtual ~Parser() = default;

  // Returns how many bytes it consumed. It stops after the head. From then on it joins the body's
  // chunks within `input`, and leaves the result in `body`.
  virtual Result<size_t> Parse(std::span<char> input) = 0;
  // Fails unless the end of the stream is also the end of the message.
  virtual Result<> ParseEndOfStream() = 0;

  virtual bool head_done() const = 0;
  virtual bool done() const = 0;
  virtual bool keep_alive() const = 0;

  RequestHead request;
  ResponseHead response;
  std::optional<uint64_t> content_length;
  bool framed = false;  // Whether it has a Content-Length or a Transfer-Encoding.
  bool http_1_0 = false;
  bool expects_continue = false;
  std::span<char> body;
};

std::string_view ReasonPhrase(int status);

}  // namespace berth::http
