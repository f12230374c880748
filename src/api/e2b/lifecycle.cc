// Timeouts, pausing, resuming and forking.
#include "api/e2b/create_request.h"
#include "api/e2b/routes.h"
#include "api/e2b/views.h"

namespace berth::api::e2b {
namespace {

using fleet::Fleet;
using http::JsonResponse;
using http::Response;
using records::SandboxRecord;
using records::State;

constexpr int64_t kMaxForks = 100;

Task<Result<Response>> Connect(Fleet& fleet, std::string_view domain, int64_t default_timeout,
                               Call& call) {
  slot::Size most;
  const sandbox::ResumeOptions options{
      .timeout = CO_TRY(ParseSeconds(call.body, "timeout", default_timeout, /*least=*/0)),
      .memory = CO_TRY(OptionalOr<bool>(call.body, "memory", true)),
      .resize = [&](slot::Size size) { return ParseSize(call.body, size, most); }};
  const auto sandbox = CO_TRY(FindSandbox(fleet, call));
  most = fleet.library().MaxSize(sandbox->record().runtime);
  const Result<bool> resumed = co_await sandbox->Connect(options);
  if (!resumed && resumed.error().code == Code::kBadGateway && options.memory) {
    co_return Conflict("sandbox_snapshot_guest_agent_unresponsive",
                       "the sandbox does not answer once resumed; connect with memory:false to "
                       "boot from its disk instead");
  }
  co_return JsonResponse(CO_TRY(resumed) ? 201 : 200, Handle(sandbox->record(), domain));
}

// The older form, for which a running sandbox is an error.
Task<Result<Response>> Resume(Fleet& fleet, std::string_view domain, Call& call) {
  Response response = CO_TRY(co_await Connect(fleet, domain, kDefaultTimeoutV1, call));
  if (response.status == 200) co_return Fail(Code::kConflict, "the sandbox is already running");
  co_return response;
}

Task<Result<Response>> Pause(Fleet& fleet, Call& call) {
  const sandbox::PauseOptions options{
      .memory = CO_TRY(OptionalOr<bool>(call.body, "memory", true)),
      .require_healthy_guest = CO_TRY(OptionalOr<bool>(call.body, "requireHealthyGuest"))};
  const auto sandbox = CO_TRY(FindSandbox(fleet, call));
  CO_TRY(co_await sandbox->Pause(options));
  co_return Response{204};
}

Task<Result<Response>> Edit(Fleet& fleet, const Call& call,
                            std::function<Result<>(SandboxRecord&)> edit) {
  const auto sandbox = CO_TRY(FindSandbox(fleet, call));
  CO_TRY(co_await sandbox->Edit(std::move(edit)));
  co_return Response{204};
}

Task<Result<Response>> SetTimeout(Fleet& fleet, Call& call) {
  const auto timeout = CO_TRY(ParseSeconds(call.body, "timeout", std::nullopt, /*least=*/0));
  co_return co_await Edit(fleet, call, [&](SandboxRecord& record) -> Result<> {
    if (record.state == State::kPaused) {
      return Fail(Code::kNotFound, "running sandbox '{}' was not found: it is paused", record.id);
    }
    record.end_at = Now() + timeout;
    if (record.policy.timeout == 0s) record.policy.timeout = std::max(timeout, 1s);
    return {};
  });
}

Task<Result<Response>> SetRetention(Fleet& fleet, Call& call) {
  if (!call.body.contains("pausedRetentionSeconds")) {
    co_return Fail(Code::kInvalidArgument,
                   "'pausedRetentionSeconds' is required; null is for ever");
  }
  const auto retention = CO_TRY(ParseRetention(call.body));
  co_return co_await Edit(fleet, call, [&](SandboxRecord& record) {
    record.policy.retention = retention;
    record.retained_from = Now();
    return Ok();
  });
}

Task<Result<Response>> Fork(Fleet& fleet, std::string_view domain, Call& call) {
  const int64_t count = CO_TRY(ParseInteger(call.body, "count", 1, 1, kMaxForks));
  const auto timeout = CO_TRY(ParseSeconds(call.body, "timeout", kDefaultTimeoutV1, /*least=*/1));
  json::array forks;
  for (const auto& fork :
       CO_TRY(co_await fleet.Fork(CO_TRY(FindSandbox(fleet, call)), count, timeout))) {
    if (fork) {
      forks.push_back(json::object{{"sandbox", Handle(*fork, domain)}});
      continue;
    }
    const Error error = ForClient(call.exchange, fork.error());
    const json::object reason = {{"code", http::StatusOf(error.code)}, {"message", error.message}};
    forks.push_back(json::object{{"error", reason}});
  }
  co_return JsonResponse(201, std::move(forks));
}

}  // namespace

void AddLifecycleRoutes(Router& router, Fleet& fleet, std::string domain) {
  const auto routes = router.For(kRun);
  const auto all = std::ref(fleet);
  for (const char* route : {"POST /sandboxes/{id}/connect", "POST /v2/sandboxes/{id}/connect"}) {
    routes.Add(route, std::bind_front(Connect, all, domain, kDefaultTimeout));
  }
  routes.Add("POST /sandboxes/{id}/resume", std::bind_front(Resume, all, domain));
  routes.Add("POST /sandboxes/{id}/pause", std::bind_front(Pause, all));
  routes.Add("POST /sandboxes/{id}/timeout", std::bind_front(SetTimeout, all));
  routes.Add("PUT /sandboxes/{id}/paused-retention", std::bind_front(SetRetention, all));
  routes.Add("POST /sandboxes/{id}/fork", std::bind_front(Fork, all, domain));
}

}  // namespace berth::api::e2b
