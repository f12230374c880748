// Reading and writing the numbers and times that several calls share.
#pragma once

#include <optional>

#include "base/json.h"
#include "base/time.h"
#include "http/message.h"

namespace berth::api {

// A whole number among the query's parameters.
Result<int64_t> QueryNumber(const http::Target& target, std::string_view name, int64_t fallback,
                            int64_t least, int64_t most);

// Without a fallback the field is required. The fallback need not be in range.
Result<int64_t> ParseInteger(const json::object& body, std::string_view field,
                             std::optional<int64_t> fallback, int64_t least, int64_t most);
Result<std::chrono::seconds> ParseSeconds(const json::object& body, std::string_view field,
                                          std::optional<int64_t> fallback, int64_t least);

// Null for a zero duration, which means never.
json::value SecondsOrNull(std::chrono::seconds seconds);
json::value TimeOrNull(std::optional<Time> time);

}  // namespace berth::api
