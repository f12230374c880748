// Reading JSON from peers, with errors that name the field at fault.
#pragma once

#include <boost/json/value.hpp>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "base/text.h"

namespace berth {

namespace json = boost::json;

inline constexpr size_t kMaxJsonDepth = 32;

// An empty text reads as `{}`, and a byte-order mark is skipped.
Result<json::object> ParseObject(std::string_view text);

// Always valid UTF-8, whatever bytes the strings hold.
std::string Serialize(const json::value& value);

// A field that is absent or null gives nullopt, and one of another type an error. T is one of bool,
// int64_t, std::string, std::vector<std::string>, StringMap, json::object and json::array.
template <class T>
Result<std::optional<T>> Optional(const json::object& object, std::string_view key);

template <class T>
Result<T> OptionalOr(const json::object& object, std::string_view key, T fallback = {}) {
  return TRY(Optional<T>(object, key)).value_or(std::move(fallback));
}

template <class T>
Result<T> Required(const json::object& object, std::string_view key) {
  auto field = TRY(Optional<T>(object, key));
  if (!field) return Fail(Code::kInvalidArgument, "'{}' is required", key);
  return std::move(*field);
}

json::object ToJson(const StringMap& strings);

}  // namespace berth
