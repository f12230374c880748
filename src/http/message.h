// HTTP messages, apart from how they travel.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/result.h"
#include "base/text.h"

namespace berth::http {

using FieldFilter = bool (*)(std::string_view name, std::string_view value);

// Names match whatever their case. Connection adds and removes the fields that frame a message
// (Content-Length, Transfer-Encoding, Connection, Keep-Alive, Expect), so they never appear here.
class Headers {
 public:
  using Field = std::pair<std::string, std::string>;

  Headers() = default;
  Headers(std::initializer_list<Field> fields) : fields_(fields) {}

  std::optional<std::string_view> Find(std::string_view name) const;
  // Empty if absent.
  std::string_view Get(std::string_view name) const { return Find(name).value_or(""); }
  void Add(std::string_view name, std::string_view value) { fields_.emplace_back(name, value); }
  void Set(std::string_view name, std::string_view value);
  void Erase(std::string_view name);
  void Keep(FieldFilter passes);

  auto begin() const { return fields_.begin(); }
  auto end() const { return fields_.end(); }
  auto begin() { return fields_.begin(); }
  auto end() { return fields_.end(); }

 private:
  std::vector<Field> fields_;
};

struct RequestHead {
  std::string method;
  std::string target;
  Headers headers;
};

struct ResponseHead {
  int status = 200;
  Headers headers;
};

struct Response {
  int status = 200;
  Headers headers;
  std::string body;
};

// A request's target, decoded.
struct Target {
  static Result<Target> Parse(std::string_view target);
  std::optional<std::string_view> Query(std::string_view name) const;

  std::string path;                   // As sent.
  std::vector<std::string> segments;  // Split first, so an escaped slash stays in its segment.
  StringMap query;                    // A repeated name's values are joined by commas.
};

// Decodes percent escapes, and `+` as a space.
Result<std::string> QueryUnescape(std::string_view text);
// Decodes percent escapes alone.
Result<std::string> PathUnescape(std::string_view text);
std::string QueryEscape(std::string_view text);

int StatusOf(Code code);
Response JsonResponse(int status, const json::value& body);
// E2B's error shape, `{"code":<status>,"message":"..."}`, with any further members.
Response ErrorResponse(const Error& error, json::object more = {});

}  // namespace berth::http
