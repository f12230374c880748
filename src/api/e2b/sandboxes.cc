#include <set>

#include "api/e2b/create_request.h"
#include "api/e2b/list_query.h"
#include "api/e2b/routes.h"
#include "api/e2b/views.h"
#include "base/defer.h"
#include "base/random.h"
#include "crypto/digest.h"

namespace berth::api::e2b {
namespace {

using http::JsonResponse;
using http::Response;
using records::SandboxRecord;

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
  Sandboxes(fleet::Fleet& fleet, std::string domain)
      : fleet_(fleet), records_(fleet.host().records), domain_(std::move(domain)) {}

  Task<Result<Response>> Create(Call& call, int64_t default_timeout) {
    fleet::CreateRequest request = CO_TRY(ReadCreate(call, default_timeout));
    if (call.cluster != nullptr) {
      const bool restores = request.snapshot && request.snapshot->saved.has_memory;
      const cluster::Needs needs{restores ? request.snapshot->shape.kit : "",
                                 request.build ? request.build->id : ""};
      if (auto reply =
              CO_TRY(co_await call.cluster->PlaceCreate(call.exchange, call.raw_body, needs)))
        co_return *reply;
    }
    const std::string key = request.record.idempotency_key;
    if (!key.empty()) {
      if (const auto earlier = CO_TRY(records_.FindByIdempotencyKey(call.tenant, key))) {
        if (earlier->request_hash == request.record.request_hash) co_return Created(*earlier);
        co_return Conflict("idempotency_request_mismatch",
                           "this Idempotency-Key was used with a different request");
      }
      if (!keys_in_progress_.emplace(call.tenant, key).second) {
        co_return Conflict("idempotency_in_progress",
                           "a request with this Idempotency-Key is still in progress");
      }
    }
    const Defer release([&] { keys_in_progress_.erase({call.tenant, key}); });
    // A client that has given up must not be left with a sandbox that it never heard of.
    const auto abandoned = [&] { return call.exchange.connection.WaitForDisconnect(); };
    const std::string hash = request.record.request_hash;
    const auto created = co_await fleet_.Create(std::move(request), abandoned);
    if (!created && !key.empty()) {  // Another node may have recorded the key meanwhile.
      const auto first = records_.FindByIdempotencyKey(call.tenant, key).value_or(std::nullopt);
      if (first && first->request_hash == hash && first->owner != fleet_.host().node)
        co_return Created(*first);
    }
    co_return Created(CO_TRY(created));
  }

  Result<Response> Get(Call& call) {
    const auto sandbox = TRY(FindSandbox(fleet_, call));
    json::object detail = Detail(sandbox->record(), sandbox->network(), domain_);
    if (!call.Require(kRun)) detail.erase("envdAccessToken");
    return JsonResponse(200, std::move(detail));
  }

  Task<Result<Response>> UpdateNetwork(Call& call) {
    const auto sandbox = CO_TRY(FindSandbox(fleet_, call));
    CO_TRY(co_await sandbox->EditNetwork(
        [&](const auto& network) { return network.Updated(call.body); }));
    co_return Response{204};
  }

  Result<Response> List(Call& call) {
    return Reply(call, TRY(ListQuery::Parse(call.exchange.target)));
  }

  // The older form has no pages, and lists running sandboxes unless asked for others.
  Result<Response> ListUnpaged(Call& call) {
    ListQuery query = TRY(ListQuery::Parse(call.exchange.target));
    query.paging.limit = std::numeric_limits<int>::max();
    query.wants_paused &= call.exchange.target.Query("state").has_value();
    return Reply(call, std::move(query));
  }

  Task<Result<Response>> Kill(Call& call) {
    const auto sandbox = CO_TRY(FindSandbox(fleet_, call));
    // One on disk would outlive a power cut, and so must the record of its end.
    const bool on_disk = sandbox->state() != records::State::kRunning || sandbox->occupied();
    sandbox->End(sandbox::kKilled);
    if (on_disk) {
      CO_TRY(sandbox->RecordEnd());
      CO_TRY(co_await records_.Sync());
    }
    co_return Response{204};
  }

 private:
  Result<fleet::CreateRequest> ReadCreate(const Call& call, int64_t default_timeout) const {
    fleet::CreateRequest request =
        TRY(ParseCreate(fleet_, call.tenant, call.body, default_timeout));
    request.record.idempotency_key = TRY(ParseIdempotencyKey(call.exchange.request.headers));
    if (!request.record.idempotency_key.empty()) {
      request.record.request_hash = Hex(Sha256(call.exchange.target.path + call.raw_body));
    }
    return request;
  }

  Result<Response> Reply(const Call& call, ListQuery query) const {
    if (const auto reference = call.exchange.target.Query("template")) {
      const auto source = fleet_.library().Find(call.tenant, *reference);
      const auto snapshot = FindSnapshot(fleet_, call.tenant, *reference);
      query.template_id = source ? source->id : snapshot ? snapshot->id : std::string(*reference);
    }
    std::vector<SandboxRecord> others;
    return query.paging.Reply(TRY(fleet_.LiveAnywhere(call.tenant, query.Window(), others)),
                              fleet::PositionOf,
                              [](const SandboxRecord* record) { return Listed(*record); });
  }

  Response Created(const SandboxRecord& record) const {
    return JsonResponse(201, Handle(record, domain_));
  }

  fleet::Fleet& fleet_;
  records::Records& records_;
  std::string domain_;
  std::set<std::pair<std::string, std::string>> keys_in_progress_;  // Each with its tenant.
};

}  // namespace

void AddSandboxRoutes(Router& router, fleet::Fleet& fleet, std::string domain) {
  const auto routes = router.For(kRun);
  const auto api = std::make_shared<Sandboxes>(fleet, std::move(domain));
  routes.Add("POST /sandboxes", [api](Call& call) { return api->Create(call, kDefaultTimeoutV1); });
  routes.Add("POST /v2/sandboxes",
             [api](Call& call) { return api->Create(call, kDefaultTimeout); });
  routes.Add("GET /sandboxes", std::bind_front(&Sandboxes::ListUnpaged, api));
  routes.Add("GET /v2/sandboxes", std::bind_front(&Sandboxes::List, api));
  routes.Add("GET /sandboxes/{id}", std::bind_front(&Sandboxes::Get, api));
  routes.Add("DELETE /sandboxes/{id}", std::bind_front(&Sandboxes::Kill, api));
  routes.Add("PUT /sandboxes/{id}/network", std::bind_front(&Sandboxes::UpdateNetwork, api));

  routes.AddUnbuilt("* /volumes/*", "volumes");
  routes.AddUnbuilt("* /volumecontent/*", "volumes");
}

}  // namespace berth::api::e2b
