#include "api/paging.h"

#include "api/fields.h"

namespace berth::api {

void AddNextToken(http::Response& response, std::pair<Time, std::string_view> last) {
  const auto& [time, id] = last;
  response.headers.Add("X-Next-Token", fmt::format("{}-{}", time.time_since_epoch().count(), id));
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
