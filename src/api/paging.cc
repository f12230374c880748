#include "api/paging.h"

namespace berth::api {

Result<int64_t> QueryNumber(const http::Target& target, std::string_view name, int64_t fallback,
                            int64_t least, int64_t most) {
  const auto text = target.Query(name);
  const auto number = text ? ParseNumber<int64_t>(*text) : fallback;
  if (!number || *number < least || *number > most) {
    return Fail(Code::kInvalidArgument, "'{}' must be from {} to {}", name, least, most);
  }
  return *number;
}

Result<Paging> Paging::Parse(const http::Target& target) {
  Paging paging;
  paging.limit = TRY(QueryNumber(target, "limit", 100, 1, 100));
  if (const auto token = target.Query("nextToken").value_or(""); !token.empty()) {
    const auto [time, id] = Cut(token, '-');
    const auto milliseconds = ParseNumber<int64_t>(time);
    if (!milliseconds || id.empty()) return Fail(Code::kInvalidArgument, "invalid 'nextToken'");
    paging.after.emplace(Time(std::chrono::milliseconds(*milliseconds)), id);
  }
  return paging;
}

records::PageQuery Paging::Query() const {
  return {limit + 1, after.value_or(records::PageQuery().before)};
}

}  // namespace berth::api
