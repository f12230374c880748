// Asking for a build, sending its files and its plan, and following it.
#include "api/e2b/routes.h"
#include "api/e2b/template_views.h"
#include "api/events.h"
#include "base/random.h"
#include "crypto/digest.h"

namespace berth::api::e2b {
namespace {

using http::JsonResponse;
using http::Response;
using records::BuildRecord;
using records::BuildStatus;

constexpr int64_t kDefaultVcpus = 2;
constexpr int64_t kDefaultMemoryMib = 1024;
constexpr int64_t kMaxFreeDiskMib = 100 * 1024;
constexpr auto kUploadTime = 1h;
constexpr size_t kEntriesPerReply = 1000;
// The SDKs ask at once and then sleep, and a cached build ends a moment after they have asked.
constexpr auto kHoldTime = 250ms;

json::object EntryView(const records::Event& event) {
  return {{"timestamp", FormatTime(event.at)},
          {"level", event.kind},
          {"message", event.detail.at("message")}};
}

class Builds {
 public:
  Builds(fleet::Fleet& fleet, builder::Builder& builder)
      : fleet_(fleet), library_(fleet.library()), builder_(builder) {}

  Result<Response> Request(Call& call) {
    const char* field =
        call.body.contains("name") || !call.body.contains("alias") ? "name" : "alias";
    const auto reference =
        TRY(templates::Reference::Parse(TRY(Required<std::string>(call.body, field)), field));
    if (reference.name == "tags" || reference.name == "aliases") {
      return Fail(Code::kInvalidArgument, "the name '{}' is part of the API's paths",
                  reference.name);
    }
    if (!TRY(fleet_.host().records.ListSnapshots(call.tenant, "", reference.name, {.limit = 1}))
             .empty()) {
      return Fail(Code::kConflict, "'{}' is the name of a snapshot", reference.name);
    }
    builder::Order order{call.tenant, reference.name, TRY(ParseTags(call.body))};
    if (!reference.tag.empty() || order.tags.empty()) {
      TRY(templates::CheckTag(reference.tag_or_default()));
      std::erase(order.tags, reference.tag);
      order.tags.emplace(order.tags.begin(), reference.tag_or_default());
    }
    TRY(ParseSizes(call.body, order));
    const templates::Usable made = TRY(builder_.Request(order));
    json::object view = TemplateNames(made.source);
    view.insert(
        {{"buildID", made.build.id}, {"tags", json::array(order.tags.begin(), order.tags.end())}});
    return JsonResponse(202, std::move(view));
  }

  Result<Response> OfferUpload(Call& call) {
    TRY(call.Require(kBuild));
    TRY(library_.Find(call.tenant, call.id));
    const std::string name = builder::Uploads::NameOf(call.tenant, call.item);
    const std::string expiry = std::to_string(
        std::min(Now() + kUploadTime, call.key.expires_at).time_since_epoch().count());
    const http::Headers& headers = call.exchange.request.headers;
    const bool secure =
        call.exchange.connection.encrypted() || headers.Get("X-Forwarded-Proto") == "https";
    const std::string key = call.key.tenant + "." + call.key.id;
    const std::string url = fmt::format("{}://{}/uploads/{}/{}?key={}&expiry={}&signature={}",
                                        secure ? "https" : "http", headers.Get("Host"), call.tenant,
                                        name, key, expiry, Sign({call.tenant, name, key, expiry}));
    return JsonResponse(201,
                        json::object{{"present", TRY(builder_.uploads().Has(name))}, {"url", url}});
  }

  Task<Result<Response>> Upload(Call& call) {
    const auto allowed = [&] { return CheckUploadUrl(call); };
    CO_TRY(allowed());
    CO_TRY(call.exchange.charge(call.id));
    CO_TRY(fleet_.host().quotas.CheckStorage(call.id));
    CO_TRY(co_await builder_.uploads().Receive({.file = call.item, .tenant = call.id},
                                               call.exchange.connection, allowed));
    co_return Response{200};
  }

  Result<Response> Begin(Call& call) {
    BuildRecord build = TRY(Find(call));
    builder::Plan plan = TRY(builder::Plan::Parse(call.body));
    plan.bytes = call.raw_body.size();
    auto parent = FindParent(call, plan.parent);
    TRY(builder_.Begin(call.tenant, std::move(build), std::move(plan), std::move(parent)));
    return JsonResponse(202, json::object());
  }

  Task<Result<Response>> Status(Call& call) {
    const int64_t offset = CO_TRY(QueryNumber(call.exchange.target, "logsOffset", 0, 0, INT32_MAX));
    const int64_t limit =
        CO_TRY(QueryNumber(call.exchange.target, "limit", kEntriesPerReply, 0, kEntriesPerReply));
    CO_TRY(Find(call));
    co_await Race(builder_.WaitFor(call.item), Sleep(kHoldTime));
    BuildRecord build = CO_TRY(Find(call));
    if (builder_.IsUnderWay(build.id)) build.status = BuildStatus::kBuilding;
    json::array entries;
    for (const auto& event : CO_TRY(fleet_.host().history.Of(build.id, offset, limit)))
      entries.push_back(EntryView(event));
    json::object view = {{"templateID", build.template_id},
                         {"buildID", build.id},
                         {"status", NameOf(build.status)},
                         {"logs", json::array()},
                         {"logEntries", std::move(entries)}};
    if (build.status == BuildStatus::kError) {
      json::object& reason = view["reason"].emplace_object();
      reason["message"] = build.reason;
      if (!build.failed_step.empty()) reason["step"] = build.failed_step;
    }
    co_return JsonResponse(200, std::move(view));
  }

  Result<Response> Logs(Call& call) {
    const http::Target& target = call.exchange.target;
    EventQuery query = TRY(EventQuery::Parse(target, "cursor"));
    query.limit = TRY(QueryNumber(target, "limit", 100, 0, kEntriesPerReply));
    const BuildRecord build = TRY(Find(call));
    json::array entries;
    for (const records::Event& event :
         TRY(SelectEvents(fleet_.host().history, build.id, std::move(query)))) {
      entries.push_back(EntryView(event));
    }
    return JsonResponse(200, json::object{{"logs", std::move(entries)}});
  }

 private:
  Result<> ParseSizes(const json::object& body, builder::Order& order) const {
    const slot::Size most = library_.MaxSize({});
    slot::Size& size = order.size;
    size.vcpus = TRY(ParseInteger(body, "cpuCount", std::min<int64_t>(kDefaultVcpus, most.vcpus), 1,
                                  most.vcpus));
    size.memory_mib =
        TRY(ParseInteger(body, "memoryMB", std::min<int64_t>(kDefaultMemoryMib, most.memory_mib),
                         slot::kSmallest.memory_mib, most.memory_mib));
    order.max_size = {static_cast<uint32_t>(TRY(
                          ParseInteger(body, "maxCpuCount", size.vcpus, size.vcpus, most.vcpus))),
                      static_cast<uint32_t>(TRY(ParseInteger(body, "maxMemoryMB", size.memory_mib,
                                                             size.memory_mib, most.memory_mib)))};
    const int64_t standard = fleet_.host().launcher.standard().shape.size.disk_mib;
    const int64_t free =
        TRY(ParseInteger(body, "minFreeDiskMb", 0, 0, std::max(kMaxFreeDiskMib, standard)));
    // With room for the file system's own tables, and for what a small build leaves on the disk.
    size.disk_mib = std::max(standard, free == 0 ? 0 : free + free / 16 + 64);
    return {};
  }

  Result<BuildRecord> Find(const Call& call) {
    const records::TemplateRecord source = TRY(library_.Find(call.tenant, call.id));
    auto build = TRY(library_.records().FindBuild(call.item));
    if (build && build->template_id == source.id) return std::move(*build);
    return Fail(Code::kNotFound, "build '{}' of template '{}' does not exist", call.item, call.id);
  }

  Result<std::optional<records::Stage>> FindParent(const Call& call, std::string_view reference) {
    if (reference.empty()) return std::nullopt;
    if (const auto snapshot = FindSnapshot(fleet_, call.tenant, reference)) {
      TRY(call.Require(kRun));  // Its steps could print all that the snapshot holds.
      return records::Stage{snapshot->envs, snapshot->runtime, snapshot->shape, snapshot->saved};
    }
    return TRY(library_.Resolve(call.tenant, reference)).build.stage;
  }

  std::string Sign(const json::array& fields) const {
    return Hex(HmacSha256(key_, Serialize(fields)));
  }

  // It is good for as long as the API key that asked for it.
  Result<> CheckUploadUrl(const Call& call) const {
    const http::Target& target = call.exchange.target;
    const std::string_view key = target.Query("key").value_or("");
    const std::string_view expiry = target.Query("expiry").value_or("");
    const auto [tenant, id] = Cut(key, '.');
    if (SecretsEqual(target.Query("signature").value_or(""),
                     Sign({call.id, call.item, key, expiry})) &&
        ParseNumber<int64_t>(expiry) >= Now().time_since_epoch().count() &&
        std::ranges::contains(TRY(fleet_.host().records.tenants().KeysOf(tenant)), id,
                              &records::KeyRecord::id)) {
      return {};
    }
    return Fail(Code::kUnauthenticated, "this upload's URL is not valid, or has expired");
  }

  fleet::Fleet& fleet_;
  templates::Library& library_;
  builder::Builder& builder_;
  std::string key_ = fleet_.host().vault.KeyFor("uploads");
};

}  // namespace

void AddBuildRoutes(Router& router, fleet::Fleet& fleet, builder::Builder& builder) {
  const auto routes = router.For(kBuild);
  const auto api = std::make_shared<Builds>(fleet, builder);
  routes.Add("POST /v3/templates", std::bind_front(&Builds::Request, api));
  routes.Add("GET /templates/{id}/files/{item}", std::bind_front(&Builds::OfferUpload, api));
  router.For(/*scopes=*/0)
      .AddUpload("PUT /uploads/{id}/{item}", std::bind_front(&Builds::Upload, api));
  routes.Add("POST /v2/templates/{id}/builds/{item}", std::bind_front(&Builds::Begin, api));
  routes.Add("GET /templates/{id}/builds/{item}/status", std::bind_front(&Builds::Status, api));
  routes.Add("GET /templates/{id}/builds/{item}/logs", std::bind_front(&Builds::Logs, api));
}

}  // namespace berth::api::e2b
