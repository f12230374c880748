#include <map>
#include <set>

#include "api/native/routes.h"
#include "api/paging.h"

namespace berth::api::native {
namespace {

using fleet::Fleet;
using http::JsonResponse;
using http::Response;
using records::SandboxRecord;
using records::SnapshotRecord;
using records::State;

constexpr int64_t kMaxRollingSnapshots = 100;
constexpr size_t kMaxSearchedAtOnce = 1000;
constexpr size_t kMaxSkimmedAtOnce = 10'000;  // By the database, which is that much quicker.

Result<json::object> UsageView(Fleet& fleet, const SandboxRecord& record) {
  const auto sandbox = fleet.Find(record.id);
  int64_t stored = sandbox ? sandbox->StoredBytes() : 0;
  std::set<std::string> counted = {record.saved.artifact};
  for (const SnapshotRecord& snapshot : TRY(fleet.host().records.SnapshotsOf(record.id))) {
    if (counted.insert(snapshot.saved.artifact).second) stored += snapshot.saved.stored_bytes;
  }
  const bool resident = sandbox && record.state == State::kRunning;
  json::object view = MeteredView(record.usage);
  view.insert({{"residentBytes", resident ? sandbox->meter().resident_bytes() : 0},
               {"storedBytes", stored}});
  return view;
}

json::object Summary(const SandboxRecord& record) {
  const records::Policy& policy = record.policy;
  const json::object rolling = {{"intervalSeconds", policy.snapshot_interval.count()},
                                {"keep", policy.snapshots_to_keep}};
  return {{"sandboxID", record.id},
          {"templateID", record.template_id},
          {"template", record.template_name.empty() ? record.template_id : record.template_name},
          {"state", NameOf(record.state)},
          {"startedAt", FormatTime(record.started_at)},
          {"endAt", TimeOrNull(record.end_at)},
          {"endReason", record.end_reason.empty() ? json::value() : json::value(record.end_reason)},
          {"cpuCount", record.shape.size.vcpus},
          {"memoryMB", record.shape.size.memory_mib},
          {"metadata", ToJson(record.metadata)},
          {"timeoutSeconds", SecondsOrNull(policy.timeout)},
          {"idleTimeoutSeconds", SecondsOrNull(policy.idle_timeout)},
          {"restoreOnFailure", policy.restore_on_failure},
          {"node",
           record.owner.empty() ? json::value() : json::value(records::NameOfNode(record.owner))},
          {"onIdle", policy.kill_on_idle ? "kill" : "pause"},
          {"rollingSnapshots", policy.snapshot_interval == 0s ? json::value() : rolling}};
}

Result<Response> Get(Fleet& fleet, Call& call) {
  if (const auto sandbox = OwnSandbox(fleet, call, call.id); sandbox && !sandbox->occupied())
    sandbox->Measure();
  const SandboxRecord record = TRY(FindRecord(fleet, call));
  json::object view = Summary(record);
  view["usage"] = TRY(UsageView(fleet, record));
  return JsonResponse(200, std::move(view));
}

// `state` may also be "live", for all that have not ended.
Result<records::Candidates> Newest(Fleet& fleet, const Call& call, const records::PageQuery& page,
                                   std::string_view lower_text) {
  const auto name = call.exchange.target.Query("state");
  if (name != "live") {
    const auto state = records::StateNamed(name.value_or(""));
    if (name && !state) {
      return Fail(Code::kInvalidArgument,
                  "'state' must be live, running, parked, idle, paused or ended");
    }
    records::Records& all = fleet.host().records;
    if (!lower_text.empty() && (!state || state == State::kEnded))
      return all.SearchSandboxes(call.tenant, state, page, lower_text, kMaxSkimmedAtOnce);
    return records::Candidates{TRY(all.ListSandboxes(call.tenant, state, page))};
  }
  std::vector<SandboxRecord> others, rows;
  for (const auto* record : TRY(fleet.LiveAnywhere(call.tenant, {page.before, page.limit}, others)))
    rows.push_back(*record);
  return records::Candidates{std::move(rows)};
}

bool Mentions(const SandboxRecord& record, std::string_view lower_text) {
  const auto in = [&](std::string_view field) { return Lower(field).contains(lower_text); };
  return in(record.id) || in(record.template_id) || in(record.template_name) ||
         std::ranges::any_of(record.metadata,
                             [&](const auto& pair) { return in(pair.first + "=" + pair.second); });
}

// A search must not hold up the server, so its page may be short or empty although more follow.
Result<Response> List(Fleet& fleet, Call& call) {
  const Paging paging = TRY(Paging::Parse(call.exchange.target));
  const std::string text = Lower(call.exchange.target.Query("search").value_or(""));
  const Paging searched{text.empty() ? paging.limit : kMaxSearchedAtOnce, paging.after};
  const auto [rows, last_searched] = TRY(Newest(fleet, call, searched.Query(), text));
  json::array found;
  size_t seen = 0;
  for (; seen < std::min(rows.size(), searched.limit) && found.size() < paging.limit; ++seen) {
    if (Mentions(rows[seen], text)) found.push_back(Summary(rows[seen]));
  }
  Response response = JsonResponse(200, std::move(found));
  if (seen < rows.size()) {
    AddNextToken(response, fleet::PositionOf(&rows[seen - 1]));
  } else if (last_searched) {
    AddNextToken(response, *last_searched);
  }
  return response;
}

// A field that is absent stays, and one that is null is turned off.
Result<> ApplySettings(const json::object& body, SandboxRecord& record) {
  TRY(CheckFields(body, {"timeoutSeconds", "idleTimeoutSeconds", "onIdle", "rollingSnapshots",
                         "restoreOnFailure"}));
  records::Policy& policy = record.policy;
  if (body.contains("restoreOnFailure"))
    policy.restore_on_failure = TRY(OptionalOr<bool>(body, "restoreOnFailure"));
  if (body.contains("timeoutSeconds")) {
    policy.timeout = TRY(ParseSeconds(body, "timeoutSeconds", 0, /*least=*/1));
    if (record.state != State::kPaused) {
      record.end_at = policy.timeout == 0s ? records::kNever : Now() + policy.timeout;
    }
  }
  if (body.contains("idleTimeoutSeconds")) {
    policy.idle_timeout = TRY(ParseSeconds(body, "idleTimeoutSeconds", 0, /*least=*/1));
  }
  if (const auto action = TRY(Optional<std::string>(body, "onIdle"))) {
    if (action != "pause" && action != "kill") {
      return Fail(Code::kInvalidArgument, "'onIdle' must be 'pause' or 'kill'");
    }
    policy.kill_on_idle = action == "kill";
  }
  if (body.contains("rollingSnapshots")) policy.snapshot_interval = 0s;
  if (const auto rolling = TRY(Optional<json::object>(body, "rollingSnapshots"))) {
    TRY(CheckFields(*rolling, {"intervalSeconds", "keep"}));
    policy.snapshot_interval = TRY(ParseSeconds(*rolling, "intervalSeconds", {}, /*least=*/1));
    policy.snapshots_to_keep = TRY(ParseInteger(*rolling, "keep", {}, 1, kMaxRollingSnapshots));
  }
  return {};
}

Task<Result<Response>> Configure(Fleet& fleet, Call& call) {
  const auto sandbox = CO_TRY(FindSandbox(fleet, call));
  CO_TRY(co_await sandbox->Edit(std::bind_front(ApplySettings, std::cref(call.body))));
  co_return Get(fleet, call);
}

Result<Response> Events(Fleet& fleet, const Call& call, std::string_view series) {
  TRY(FindRecord(fleet, call));
  return EventsReply(fleet.host().history, call, series);
}

Task<Result<Response>> History(Fleet& fleet, Call& call) {
  if (const auto sandbox = OwnSandbox(fleet, call, call.id)) co_await sandbox->Survey();
  co_return Events(fleet, call, call.id);
}

Result<Response> EgressLog(Fleet& fleet, Call& call) {
  return Events(fleet, call, records::EgressLogOf(call.id));
}

Result<Response> GetPassThrough(Fleet& fleet, Call& call) {
  const auto& hosts = TRY(FindSandbox(fleet, call))->network().egress.pass_through;
  return JsonResponse(200, json::object{{"hosts", json::array(hosts.begin(), hosts.end())}});
}

Task<Result<Response>> SetPassThrough(Fleet& fleet, Call& call) {
  CO_TRY(CheckFields(call.body, {"hosts"}));
  const auto hosts = CO_TRY(Required<json::array>(call.body, "hosts"));
  CO_TRY(policy::ParsePatterns(call.body, "hosts"));
  const auto sandbox = CO_TRY(FindSandbox(fleet, call));
  CO_TRY(co_await sandbox->EditNetwork([&](const policy::Network& network) {
    json::object settings = network.settings;
    settings["passThroughHosts"] = hosts;
    return policy::Network::Parse(settings);
  }));
  co_return GetPassThrough(fleet, call);
}

Task<Result<Response>> Allow(Fleet& fleet, Call& call) {
  CO_TRY(CheckFields(call.body, {"host"}));
  const json::string host(CO_TRY(Required<std::string>(call.body, "host")));
  const auto sandbox = CO_TRY(FindSandbox(fleet, call));
  CO_TRY(
      co_await sandbox->EditNetwork([&](const policy::Network& network) -> Result<policy::Network> {
        json::object settings = network.settings;
        json::array allowed = TRY(OptionalOr<json::array>(settings, "allowOut"));
        if (!std::ranges::contains(allowed, json::value(host))) allowed.emplace_back(host);
        settings["allowOut"] = std::move(allowed);
        return policy::Network::Parse(settings);
      }));
  co_return Response{204};
}

Result<Response> Snapshots(Fleet& fleet, Call& call) {
  TRY(FindRecord(fleet, call));
  json::array views;
  for (const SnapshotRecord& snapshot : TRY(fleet.host().records.SnapshotsOf(call.id))) {
    views.push_back(json::object{{"snapshotID", SnapshotId(snapshot)},
                                 {"createdAt", FormatTime(snapshot.created_at)},
                                 {"rolling", snapshot.rolling},
                                 {"memory", snapshot.saved.has_memory},
                                 {"storedBytes", snapshot.saved.stored_bytes}});
  }
  return JsonResponse(200, std::move(views));
}

Task<Result<Response>> RollBack(Fleet& fleet, Call& call) {
  CO_TRY(CheckFields(call.body, {"snapshotID", "memory"}));
  const auto sandbox = CO_TRY(FindSandbox(fleet, call));
  SnapshotRecord snapshot = CO_TRY(
      FindSnapshot(fleet, call.tenant, CO_TRY(Required<std::string>(call.body, "snapshotID"))));
  snapshot.saved.has_memory &= CO_TRY(OptionalOr<bool>(call.body, "memory", true));
  CO_TRY(co_await sandbox->RollBack(std::move(snapshot)));
  co_return Get(fleet, call);
}

Result<Response> Host(Fleet& fleet, Call&) {
  launch::Admission& admission = fleet.host().admission;
  admission.Refresh();
  json::object counts;
  for (const State state : {State::kRunning, State::kParked, State::kIdle, State::kPaused}) {
    counts[NameOf(state)] = std::ranges::count(fleet.Live(), state, &SandboxRecord::state);
  }
  return JsonResponse(200, json::object{{"memoryUsedBytes", admission.used()},
                                        {"memoryBudgetBytes", admission.budget()},
                                        {"sandboxes", std::move(counts)}});
}

}  // namespace

void AddSandboxRoutes(Router& router, Fleet& fleet) {
  const auto routes = router.For(kRun);
  const auto all = std::ref(fleet);
  router.For(kOperator).Add("GET /berth/v1/host", std::bind_front(Host, all));
  routes.Add("GET /berth/v1/sandboxes", std::bind_front(List, all));
  routes.Add("GET /berth/v1/sandboxes/{id}", std::bind_front(Get, all));
  routes.Add("PATCH /berth/v1/sandboxes/{id}", std::bind_front(Configure, all));
  routes.Add("GET /berth/v1/sandboxes/{id}/history", std::bind_front(History, all));
  routes.Add("GET /berth/v1/sandboxes/{id}/egress", std::bind_front(EgressLog, all));
  routes.Add("POST /berth/v1/sandboxes/{id}/allow", std::bind_front(Allow, all));
  routes.Add("GET /berth/v1/sandboxes/{id}/pass-through", std::bind_front(GetPassThrough, all));
  routes.Add("PUT /berth/v1/sandboxes/{id}/pass-through", std::bind_front(SetPassThrough, all));
  routes.Add("GET /berth/v1/sandboxes/{id}/snapshots", std::bind_front(Snapshots, all));
  routes.Add("POST /berth/v1/sandboxes/{id}/rollback", std::bind_front(RollBack, all));
}

}  // namespace berth::api::native
