#include "api/e2b/list_query.h"

#include <algorithm>

#include "sandbox/lifecycle.h"

namespace berth::api::e2b {
namespace {

using records::SandboxRecord;

// The SDKs escape each key and value, then the pairs as a form, then the whole as a parameter.
Result<StringMap> ParseMetadata(std::string_view parameter) {
  StringMap metadata;
  const std::string pairs = TRY(http::QueryUnescape(parameter));
  for (const auto pair : Split(pairs, '&')) {
    if (!pair.contains('=')) {
      return Fail(Code::kInvalidArgument, "'metadata' must hold key=value pairs");
    }
    const auto [key, value] = Cut(pair, '=');
    metadata[TRY(http::QueryUnescape(key))] = TRY(http::QueryUnescape(value));
  }
  return metadata;
}

Result<bool> Lists(std::string_view states, std::string_view wanted) {
  bool listed = states.empty();
  for (const auto state : Split(states, ',')) {
    if (state != "running" && state != "paused") {
      return Fail(Code::kInvalidArgument, "'state' must be 'running' or 'paused', not '{}'", state);
    }
    listed |= state == wanted;
  }
  return listed;
}

}  // namespace

Result<ListQuery> ListQuery::Parse(const http::Target& target) {
  ListQuery query;
  query.wants_running = TRY(Lists(target.Query("state").value_or(""), "running"));
  query.wants_paused = TRY(Lists(target.Query("state").value_or(""), "paused"));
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
  query.paging = TRY(Paging::Parse(target));
  return query;
}

fleet::Window ListQuery::Window() const {
  return {paging.after, paging.limit + 1, ascending, [this](const SandboxRecord& sandbox) {
            return (sandbox::PassesForRunning(sandbox.state) ? wants_running : wants_paused) &&
                   (!template_id || sandbox.template_id == *template_id) &&
                   (!started_after || sandbox.started_at >= *started_after) &&
                   std::ranges::includes(sandbox.metadata, metadata);
          }};
}

}  // namespace berth::api::e2b
