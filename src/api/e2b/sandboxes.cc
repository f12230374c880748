#include <set>

#include "api/e2b/create_request.h"
#include "api/e2b/list_query.h"
#include "api/e2b/routes.h"
#include "base/defer.h"
#include "base/random.h"
#include "crypto/digest.h"
#include "wire/guest.h"

namespace berth::api::e2b {
namespace {

using http::JsonResponse;
using http::Response;
using records::SandboxRecord;

constexpr int64_t kDefaultTimeoutV1 = 15;
constexpr int64_t kDefaultTimeout = 300;

json::object Identity(const SandboxRecord& record) {
  return {{"sandboxID", record.id},
          {"templateID", record.template_id},
          {"alias", record.template_id},
          {"clientID", "berth"},
          {"envdVersion", wire::kEnvdVersion}};
}

json::object Listed(const SandboxRecord& record) {
  json::object object = Identity(record);
  object.insert({{"startedAt", FormatTime(record.started_at)},
                 {"endAt", FormatTime(record.end_at)},
                 {"state", "running"},
                 {"cpuCount", record.vcpus},
                 {"memoryMB", record.memory_mib},
                 {"diskSizeMB", record.disk_mib},
                 {"pausedRetentionSeconds", nullptr},
                 {"expiresAt", nullptr},
                 {"metadata", ToJson(record.metadata)}});
  return object;
}

Response Conflict(std::string_view error_code, std::string message) {
  return http::ErrorResponse({Code::kConflict, std::move(message)}, {{"error_code", error_code}});
}

Result<std::string> ParseIdempotencyKey(const http::Headers& headers) {
  const auto key = headers.Find("Idempotency-Key");
  if (key && (key->empty() || key->size() > 255 ||
              key->find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != key->npos)) {
    return Fail(Code::kInvalidArgument,
                "Idempotency-Key must be 1 to 255 lower-case letters, digits and hyphens");
  }
  return std::string(key.value_or(""));
}

class Sandboxes {
 public:
  Sandboxes(fleet::Fleet& fleet, records::Records& records, std::string domain)
      : fleet_(fleet), records_(records), domain_(std::move(domain)) {}

  Task<Result<Response>> Create(Call& call, int64_t default_timeout) {
    fleet::CreateRequest request = CO_TRY(ReadCreate(call, default_timeout));
    const std::string key = request.idempotency_key;
    if (!key.empty()) {
      if (const auto earlier = CO_TRY(records_.FindByIdempotencyKey(key))) {
        if (earlier->request_hash == request.request_hash) co_return Reply(201, *earlier);
        co_return Conflict("idempotency_request_mismatch",
                           "this Idempotency-Key was used with a different request");
      }
      if (!keys_in_progress_.insert(key).second) {
        co_return Conflict("idempotency_in_progress",
                           "a request with this Idempotency-Key is still in progress");
      }
    }
    const Defer release([&] { keys_in_progress_.erase(key); });
    // A client that has given up must not be left with a sandbox that it never heard of.
    std::optional<Result<SandboxRecord>> created;
    co_await Race(StoreIn(created, fleet_.Create(std::move(request))),
                  call.exchange.connection.WaitForDisconnect());
    if (!created) co_return Fail(Code::kCanceled, "the client left");
    co_return Reply(201, CO_TRY(std::move(*created)));
  }

  Result<Response> Connect(Call& call) {
    const auto timeout = TRY(ParseTimeout(call.body, kDefaultTimeout, /*least=*/0));
    const auto sandbox = TRY(Find(call));
    if (Now() + timeout > sandbox->record().end_at) TRY(sandbox->SetEndTime(Now() + timeout));
    return Reply(200, sandbox->record());
  }

  Result<Response> Get(Call& call) {
    const auto sandbox = TRY(Find(call));
    json::object detail = WithAccess(Listed(sandbox->record()), sandbox->record());
    detail["allowInternetAccess"] = false;
    detail["lifecycle"] = json::object{{"onTimeout", "kill"}, {"autoResume", false}};
    return JsonResponse(200, std::move(detail));
  }

  Result<Response> List(Call& call) { return ListUpTo(call, std::nullopt); }
  Result<Response> ListUnpaged(Call& call) { return ListUpTo(call, slot::kMaxSlot); }

  Result<Response> Kill(Call& call) {
    TRY(Find(call))->End(sandbox::kKilled);
    return Response{204};
  }

  Result<Response> SetTimeout(Call& call) {
    const auto timeout = TRY(ParseTimeout(call.body, std::nullopt, /*least=*/0));
    TRY(TRY(Find(call))->SetEndTime(Now() + timeout));
    return Response{204};
  }

 private:
  Result<fleet::CreateRequest> ReadCreate(const Call& call, int64_t default_timeout) const {
    const std::string reference = TRY(Required<std::string>(call.body, "templateID"));
    if (reference == "code-interpreter-v1") return Unbuilt("the code interpreter");
    if (reference == "mcp-gateway") return Unbuilt("the MCP gateway");
    const sandbox::Template* source = TRY(FindTemplate(fleet_, reference));
    fleet::CreateRequest request = TRY(ParseCreate(call.body, *source, default_timeout));
    request.idempotency_key = TRY(ParseIdempotencyKey(call.exchange.request.headers));
    if (!request.idempotency_key.empty()) {
      request.request_hash = Hex(Sha256(call.exchange.target.path + call.raw_body));
    }
    return request;
  }

  Result<std::shared_ptr<sandbox::Sandbox>> Find(const Call& call) const {
    auto sandbox = fleet_.Find(call.id);
    if (!sandbox) return Fail(Code::kNotFound, "sandbox '{}' was not found", call.id);
    return sandbox;
  }

  Result<Response> ListUpTo(const Call& call, std::optional<size_t> limit) const {
    ListQuery query = TRY(ListQuery::Parse(call.exchange.target));
    query.limit = limit.value_or(query.limit);
    if (const auto reference = call.exchange.target.Query("template")) {
      const auto source = FindTemplate(fleet_, *reference);
      query.template_id = source ? (*source)->id : "";
    }
    const Page page = query.Select(fleet_.Running());
    json::array list;
    for (const SandboxRecord* record : page.sandboxes) list.push_back(Listed(*record));
    Response response = JsonResponse(200, std::move(list));
    if (!page.next_token.empty()) response.headers.Add("X-Next-Token", page.next_token);
    return response;
  }

  json::object WithAccess(json::object object, const SandboxRecord& record) const {
    object.insert({{"envdAccessToken", record.access_token}, {"domain", domain_}});
    return object;
  }

  Response Reply(int status, const SandboxRecord& record) const {
    return JsonResponse(status, WithAccess(Identity(record), record));
  }

  fleet::Fleet& fleet_;
  records::Records& records_;
  std::string domain_;
  std::set<std::string> keys_in_progress_;
};

}  // namespace

void AddSandboxRoutes(Router& router, fleet::Fleet& fleet, records::Records& records,
                      std::string domain) {
  const auto api = std::make_shared<Sandboxes>(fleet, records, std::move(domain));
  router.Add("POST /sandboxes", [api](Call& call) { return api->Create(call, kDefaultTimeoutV1); });
  router.Add("POST /v2/sandboxes",
             [api](Call& call) { return api->Create(call, kDefaultTimeout); });
  router.Add("GET /sandboxes", std::bind_front(&Sandboxes::ListUnpaged, api));
  router.Add("GET /v2/sandboxes", std::bind_front(&Sandboxes::List, api));
  router.AddUnbuilt("GET /sandboxes/metrics", "metrics");
  router.Add("GET /sandboxes/{id}", std::bind_front(&Sandboxes::Get, api));
  router.Add("DELETE /sandboxes/{id}", std::bind_front(&Sandboxes::Kill, api));
  router.Add("POST /sandboxes/{id}/connect", std::bind_front(&Sandboxes::Connect, api));
  router.Add("POST /v2/sandboxes/{id}/connect", std::bind_front(&Sandboxes::Connect, api));
  router.Add("POST /sandboxes/{id}/timeout", std::bind_front(&Sandboxes::SetTimeout, api));

  router.AddUnbuilt("POST /sandboxes/{id}/pause", "pausing");
  router.AddUnbuilt("POST /sandboxes/{id}/resume", "pausing");
  router.AddUnbuilt("PUT /sandboxes/{id}/paused-retention", "pausing");
  router.AddUnbuilt("POST /sandboxes/{id}/fork", "forking");
  router.AddUnbuilt("POST /sandboxes/{id}/snapshots", "snapshots");
  router.AddUnbuilt("GET /snapshots", "snapshots");
  router.AddUnbuilt("PUT /sandboxes/{id}/network", "network options");
  router.AddUnbuilt("GET /sandboxes/{id}/metrics", "metrics");
  router.AddUnbuilt("GET /sandboxes/{id}/logs", "logs");
  router.AddUnbuilt("GET /v2/sandboxes/{id}/logs", "logs");
  router.AddUnbuilt("* /volumes/*", "volumes");
  router.AddUnbuilt("* /volumecontent/*", "volumes");
  router.AddUnbuilt("* /secrets/*", "secrets");
}

}  // namespace berth::api::e2b
