#include "base/json.h"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value_to.hpp>

namespace berth {
namespace {

template <class T>
constexpr std::string_view kExpected;
template <>
constexpr std::string_view kExpected<bool> = "true or false";
template <>
constexpr std::string_view kExpected<int64_t> = "a whole number";
template <>
constexpr std::string_view kExpected<std::string> = "a string";
template <>
constexpr std::string_view kExpected<std::vector<std::string>> = "an array of strings";
template <>
constexpr std::string_view kExpected<StringMap> = "an object whose values are strings";
template <>
constexpr std::string_view kExpected<json::object> = "an object";
template <>
constexpr std::string_view kExpected<json::array> = "an array";

}  // namespace

Result<json::object> ParseObject(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  if (text.empty()) return json::object();
  json::parse_options options;
  options.max_depth = kMaxJsonDepth;
  boost::system::error_code error;
  json::value value = json::parse(text, error, {}, options);
  if (error == json::error::too_deep) {
    return Fail(Code::kInvalidArgument, "the JSON is nested deeper than {} levels", kMaxJsonDepth);
  }
  if (error) return Fail(Code::kInvalidArgument, "malformed JSON: {}", error.message());
  if (!value.is_object()) return Fail(Code::kInvalidArgument, "the JSON must be an object");
  return std::move(value.get_object());
}

std::string Serialize(const json::value& value) { return ValidUtf8(json::serialize(value)); }

template <class T>
Result<std::optional<T>> Optional(const json::object& object, std::string_view key) {
  const json::value* field = object.if_contains(key);
  if (field == nullptr || field->is_null()) return std::optional<T>();
  auto converted = json::try_value_to<T>(*field);
  if (!converted) return Fail(Code::kInvalidArgument, "'{}' must be {}", key, kExpected<T>);
  return std::optional<T>(std::move(*converted));
}

template Result<std::optional<bool>> Optional(const json::object&, std::string_view);
template Result<std::optional<int64_t>> Optional(const json::object&, std::string_view);
template Result<std::optional<std::string>> Optional(const json::object&, std::string_view);
template Result<std::optional<std::vector<std::string>>> Optional(const json::object&,
                                                                  std::string_view);
template Result<std::optional<StringMap>> Optional(const json::object&, std::string_view);
template Result<std::optional<json::object>> Optional(const json::object&, std::string_view);
template Result<std::optional<json::array>> Optional(const json::object&, std::string_view);

json::object ToJson(const StringMap& strings) {
  json::object object;
  for (const auto& [key, value] : strings) object[key] = value;
  return object;
}

}  // namespace berth
