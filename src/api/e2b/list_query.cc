#include "api/e2b/list_query.h"

#include <algorithm>

namespace berth::api::e2b {
namespace {

using records::SandboxRecord;

// The SDKs escape each key and value, then the pairs as a form, then the whole as a parameter.
Result<StringMap> ParseMetadata(std::string_view parameter) {
  StringMap metadata;
  const std::string pairs = TRY(http::QueryUnescape(parameter));
  for (const auto pair : Split(pairs, '&')) {
    if (pair.find('=') == pair.npos) {
      return Fail(Code::kInvalidArgument, "'metadata' must hold key=value pairs");
    }
    const auto [key, value] = Cut(pair, '=');
    metadata[TRY(http::QueryUnescape(key))] = TRY(http::QueryUnescape(value));
  }
  return metadata;
}

Result<bool> WantsRunning(std::string_view states) {
  bool running = states.empty();
  for (const auto state : Split(states, ',')) {
    if (state != "running" && state != "paused") {
      return Fail(Code::kInvalidArgument, "'state' must be 'running' or 'paused', not '{}'", state);
    }
    running |= state == "running";
  }
  return running;
}

// Ids break ties, so that paging neither skips nor repeats sandboxes of the same millisecond.
std::pair<Time, std::string_view> Position(const SandboxRecord* sandbox) {
  return {sandbox->started_at, sandbox->id};
}

}  // namespace

Result<ListQuery> ListQuery::Parse(const http::Target& target) {
  ListQuery query;
  query.wants_running = TRY(WantsRunning(target.Query("state").value_or("")));
  query.metadata = TRY(ParseMetadata(target.Query("metadata").value_or("")));
  if (const auto text = target.Query("startedAfter")) {
    query.started_after = ParseTime(*text);
    if (!query.started_after) {
      return Fail(Code::kInvalidArgument, "'startedAfter' must be an RFC 3339 time");
    }
  }
  const std::string_view order = target.Query("order").value_or("desc");
  if (order != "asc" && order != "desc") {
    return Fail(Code::kInvalidArgument, "'order' must be 'asc' or 'desc'");
  }
  query.ascending = order == "asc";
  query.limit = ParseNumber<size_t>(target.Query("limit").value_or("100")).value_or(0);
  if (query.limit < 1 || query.limit > 100) {
    return Fail(Code::kInvalidArgument, "'limit' must be from 1 to 100");
  }
  if (const auto token = target.Query("nextToken").value_or(""); !token.empty()) {
    const auto [time, id] = Cut(token, '-');
    const auto milliseconds = ParseNumber<int64_t>(time);
    if (!milliseconds || id.empty()) return Fail(Code::kInvalidArgument, "invalid 'nextToken'");
    query.after.emplace(Time(std::chrono::milliseconds(*milliseconds)), id);
  }
  return query;
}

Page ListQuery::Select(std::vector<const SandboxRecord*> running) const {
  using Key = std::pair<Time, std::string_view>;
  const auto before = [&](Key left, Key right) { return ascending ? left < right : right < left; };
  std::erase_if(running, [&](const SandboxRecord* sandbox) {
    return !wants_running || (template_id && sandbox->template_id != *template_id) ||
           (started_after && sandbox->started_at < *started_after) ||
           (after && !before(*after, Position(sandbox))) ||
           !std::ranges::includes(sandbox->metadata, metadata);
  });
  std::ranges::sort(running, before, Position);
  if (running.size() <= limit) return {std::move(running)};
  running.resize(limit);
  const auto [time, id] = Position(running.back());
  return {std::move(running), fmt::format("{}-{}", time.time_since_epoch().count(), id)};
}

}  // namespace berth::api::e2b
