// Metrics, and a sandbox's history in the form of E2B's logs.
#include "api/e2b/routes.h"
#include "api/events.h"

namespace berth::api::e2b {
namespace {

using fleet::Fleet;
using http::JsonResponse;
using http::Response;
using sandbox::Sample;

constexpr int64_t kLatest = std::numeric_limits<int64_t>::max();
constexpr size_t kMaxSandboxesAtOnce = 100;

int64_t UnixSeconds(Time time) { return time.time_since_epoch() / 1s; }

json::object View(const Sample& sample) {
  return {{"timestamp", FormatTime(sample.at)},
          {"timestampUnix", UnixSeconds(sample.at)},
          {"cpuCount", sample.size.vcpus},
          {"cpuUsedPct", std::round(sample.cpu_percent * 100) / 100},
          {"memUsed", sample.memory_used},
          {"memTotal", int64_t{sample.size.memory_mib} << 20},
          {"memCache", sample.memory_cached},
          {"diskUsed", sample.disk_used},
          {"diskTotal", int64_t{sample.size.disk_mib} << 20}};
}

Task<Result<Response>> Metrics(Fleet& fleet, Call& call) {
  const int64_t start = CO_TRY(QueryNumber(call.exchange.target, "start", 0, 0, kLatest));
  const int64_t end = CO_TRY(QueryNumber(call.exchange.target, "end", kLatest, 0, kLatest));
  const auto sandbox = CO_TRY(FindSandbox(fleet, call));
  if (sandbox->meter().samples().empty()) co_await sandbox->Survey();
  json::array samples;
  for (const Sample& sample : sandbox->meter().samples()) {
    const int64_t at = UnixSeconds(sample.at);
    if (start <= at && at <= end) samples.push_back(View(sample));
  }
  co_return JsonResponse(200, std::move(samples));
}

Task<Result<Response>> LatestMetrics(Fleet& fleet, Call& call) {
  const auto ids = Split(call.exchange.target.Query("sandbox_ids").value_or(""), ',');
  if (ids.empty() || ids.size() > kMaxSandboxesAtOnce) {
    co_return Fail(Code::kInvalidArgument, "'sandbox_ids' must list 1 to {} ids",
                   kMaxSandboxesAtOnce);
  }
  json::object latest;
  for (const auto id : ids) {
    const auto sandbox = OwnSandbox(fleet, call, id);
    if (sandbox && sandbox::PassesForRunning(sandbox->state()) &&
        !sandbox->meter().samples().empty()) {
      latest[id] = View(sandbox->meter().samples().back());
    }
  }
  if (call.cluster != nullptr) {
    for (const Response& reply : co_await call.cluster->Gather(call.exchange)) {
      const auto theirs =
          CO_TRY(OptionalOr<json::object>(CO_TRY(ParseObject(reply.body)), "sandboxes"));
      latest.insert(theirs.begin(), theirs.end());
    }
  }
  co_return JsonResponse(200, json::object{{"sandboxes", std::move(latest)}});
}

std::string_view LevelOf(const records::Event& event) {
  return event.kind == "failed" ? "error" : "info";
}

json::object LogEntry(const records::Event& event) {
  json::object fields = {{"logger", "berth"}};
  std::string message = event.kind;
  for (const auto& [name, value] : event.detail) {
    const std::string text = value.is_string() ? std::string(value.get_string()) : Serialize(value);
    fields[name] = text;
    message += fmt::format(" {}={}", std::string_view(name), Serialize(value));
  }
  return {{"timestamp", FormatTime(event.at)},
          {"level", LevelOf(event)},
          {"message", Printable(message)},
          {"fields", std::move(fields)}};
}

Result<size_t> Severity(std::string_view level) {
  constexpr auto kLevels = std::to_array<std::string_view>({"debug", "info", "warn", "error"});
  const auto* found = std::ranges::find(kLevels, level);
  if (found != kLevels.end()) return found - kLevels.begin();
  return Fail(Code::kInvalidArgument, "'level' must be debug, info, warn or error");
}

// `from` names the parameter that holds the time to start at, in milliseconds.
Task<Result<json::array>> LogEntries(Fleet& fleet, const Call& call, std::string_view from) {
  const http::Target& target = call.exchange.target;
  EventQuery query = CO_TRY(EventQuery::Parse(target, from));
  query.limit = CO_TRY(QueryNumber(target, "limit", 1000, 0, records::kMaxEvents));
  const size_t least = CO_TRY(Severity(target.Query("level").value_or("debug")));
  if (const auto sandbox = OwnSandbox(fleet, call, call.id)) co_await sandbox->Survey();
  CO_TRY(FindRecord(fleet, call));
  const std::string_view search = target.Query("search").value_or("");
  query.wanted = [&](const records::Event& event) {
    return Severity(LevelOf(event)).value() >= least &&
           (search.empty() || LogEntry(event)["message"].get_string().find(search) != search.npos);
  };
  json::array entries;
  for (const records::Event& event :
       CO_TRY(SelectEvents(fleet.host().history, call.id, std::move(query)))) {
    entries.push_back(LogEntry(event));
  }
  co_return entries;
}

Task<Result<Response>> Logs(Fleet& fleet, Call& call) {
  co_return JsonResponse(
      200, json::object{{"logs", CO_TRY(co_await LogEntries(fleet, call, "cursor"))}});
}

Task<Result<Response>> LogsV1(Fleet& fleet, Call& call) {
  json::array entries = CO_TRY(co_await LogEntries(fleet, call, "start"));
  json::array lines;
  for (const json::value& entry : entries) {
    const json::object line = {
        {"level", entry.at("level")}, {"message", entry.at("message")}, {"logger", "berth"}};
    lines.push_back(json::object{{"timestamp", entry.at("timestamp")}, {"line", Serialize(line)}});
  }
  co_return JsonResponse(
      200, json::object{{"logs", std::move(lines)}, {"logEntries", std::move(entries)}});
}

}  // namespace

void AddMonitoringRoutes(Router& router, Fleet& fleet) {
  const auto routes = router.For(kRun);
  const auto all = std::ref(fleet);
  routes.Add("GET /sandboxes/metrics", std::bind_front(LatestMetrics, all));
  routes.Add("GET /sandboxes/{id}/metrics", std::bind_front(Metrics, all));
  routes.Add("GET /sandboxes/{id}/logs", std::bind_front(LogsV1, all));
  routes.Add("GET /v2/sandboxes/{id}/logs", std::bind_front(Logs, all));
}

}  // namespace berth::api::e2b
