#include "api/fields.h"

#include "records/types.h"

namespace berth::api {
namespace {

constexpr int64_t kMaxSeconds = std::numeric_limits<int32_t>::max();

Result<int64_t> InRange(std::optional<int64_t> number, std::string_view name, int64_t least,
                        int64_t most) {
  if (number && least <= *number && *number <= most) return *number;
  return Fail(Code::kInvalidArgument, "'{}' must be from {} to {}", name, least, most);
}

}  // namespace

Result<int64_t> QueryNumber(const http::Target& target, std::string_view name, int64_t fallback,
                            int64_t least, int64_t most) {
  const auto text = target.Query(name);
  return InRange(text ? ParseNumber<int64_t>(*text) : fallback, name, least, most);
}

Result<int64_t> ParseInteger(const json::object& body, std::string_view field,
                             std::optional<int64_t> fallback, int64_t least, int64_t most) {
  if (fallback && !TRY(Optional<int64_t>(body, field))) return *fallback;
  return InRange(TRY(Required<int64_t>(body, field)), field, least, most);
}

Result<std::chrono::seconds> ParseSeconds(const json::object& body, std::string_view field,
                                          std::optional<int64_t> fallback, int64_t least) {
  return std::chrono::seconds(TRY(ParseInteger(body, field, fallback, least, kMaxSeconds)));
}

json::value SecondsOrNull(std::chrono::seconds seconds) {
  return seconds == 0s ? json::value() : json::value(seconds.count());
}

json::value TimeOrNull(std::optional<Time> time) {
  return time && time != records::kNever ? json::value(FormatTime(*time)) : json::value();
}

}  // namespace berth::api
