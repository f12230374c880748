#include "api/router.h"

#include <fmt/ranges.h>

#include "base/log.h"

namespace berth::api {
namespace {

constexpr Scopes kAudited = kSecrets | kAdmin | kOperator;
constexpr size_t kMaxAuditedPathBytes = 256;
constexpr size_t kSmallBodyBytes = 16 * 1024;
constexpr size_t kMaxHeldBodyBytes = 32 << 20;

// If the path matches, the call has what its placeholders stand for.
bool Match(const std::vector<std::string>& pattern, const std::vector<std::string>& path,
           Call& call) {
  call.id = call.item = "";
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] == "*") return true;
    if (i == path.size() || (!pattern[i].starts_with('{') && pattern[i] != path[i])) return false;
    if (pattern[i].starts_with('{')) (pattern[i] == "{id}" ? call.id : call.item) = path[i];
  }
  return pattern.size() == path.size();
}

void LogCall(const Call& call, int status, Clock::duration time) {
  LogLine("info", "call",
          {{"requestID", call.exchange.id},
           {"method", call.exchange.request.method},
           {"path", call.exchange.target.path.substr(0, kMaxAuditedPathBytes)},
           {"status", status},
           {"microseconds", time / 1us},
           {"tenant", call.tenant},
           {"keyID", call.key.id}});
}

}  // namespace

Failure Unbuilt(std::string_view feature) {
  return Fail(Code::kUnimplemented, "Berth does not support {} yet", feature);
}

Result<> Call::Require(Scopes any) const {
  if ((Implied(key.scopes, key.tenant) & any) != 0) return {};
  if (any >= kOperator) {
    return Fail(Code::kPermissionDenied, "this call needs {} key of the tenant '{}'",
                any == kMonitor ? "a read-only" : "an admin", records::kFirstTenant);
  }
  return Fail(Code::kPermissionDenied, "this call needs a key with the scope {}",
              fmt::join(NamesOf(any), " or "));
}

void Router::Area::Add(std::string_view route, Handler handler) const {
  const auto [method, path] = Cut(route, ' ');
  const auto segments = Split(path, '/');
  const bool readable = method == "GET" && scopes_ < kAdmin;
  router_.routes_.push_back({std::string(route),
                             std::string(method),
                             {segments.begin(), segments.end()},
                             scopes_ | (readable ? kRead : 0),
                             std::move(handler)});
}

void Router::Area::Add(std::string_view route,
                       std::function<Result<http::Response>(Call&)> handler) const {
  // The lambda lives in routes_, so it outlasts the coroutines that it starts.
  Add(route, Handler([handler = std::move(handler)](Call& call) -> Task<Result<http::Response>> {
        co_return handler(call);
      }));
}

void Router::Area::AddUpload(std::string_view route, Handler handler) const {
  Add(route, std::move(handler));
  router_.routes_.back().reads_body = true;
}

void Router::Area::AddUnbuilt(std::string_view route, std::string_view feature) const {
  AddUpload(route, [refusal = Unbuilt(feature)](Call&) -> Task<Result<http::Response>> {
    co_return refusal;
  });
}

Result<> Router::Authenticate(Call& call) {
  const http::Headers& headers = call.exchange.request.headers;
  auto secret = headers.Find("X-API-Key");
  // Prometheus can send only this.
  if (const auto [scheme, token] = Cut(headers.Get("Authorization"), ' ');
      !secret && scheme == "Bearer" && call.exchange.target.path == "/metrics") {
    secret = token;
  }
  if (!secret)
    return Fail(Code::kUnauthenticated, "the X-API-Key header is missing; set E2B_API_KEY");
  auto key = TRY(records_.tenants().FindKey(*secret));
  if (!key) {
    return Fail(Code::kUnauthenticated,
                "invalid API key, or one that was revoked; the operator's is in the file 'env' of "
                "the server's data folder");
  }
  call.key = std::move(*key);
  call.tenant = call.key.tenant;
  if (call.key.expires_at <= Now()) {
    return Fail(Code::kUnauthenticated, "the API key expired at {}",
                FormatTime(call.key.expires_at));
  }
  const auto named = call.exchange.target.Query("tenant");
  if (!named || named == call.tenant) return {};
  TRY(call.Require(kOperator));
  if (!TRY(records_.tenants().Find(*named)))
    return Fail(Code::kNotFound, "tenant '{}' does not exist", *named);
  call.tenant = *named;
  return {};
}

// Small bodies are bounded by the number of requests, and always pass.
Result<std::shared_ptr<void>> Router::ReserveBody(const Call& call, size_t bytes) {
  if (bytes <= kSmallBodyBytes) return nullptr;
  size_t& held = body_bytes_[call.key.tenant];
  if (held + bytes > kMaxHeldBodyBytes) {
    return Fail(Code::kResourceExhausted,
                "this tenant's calls in progress may have {} MiB of bodies; retry shortly",
                kMaxHeldBodyBytes >> 20);
  }
  held += bytes;
  return std::shared_ptr<void>(&held, [&held, bytes](void*) { held -= bytes; });
}

Task<Result<http::Response>> Router::Perform(const Route& route, Call& call) {
  if (route.scopes != 0) {
    CO_TRY(Authenticate(call));
    CO_TRY(call.exchange.charge(call.key.tenant));
    CO_TRY(call.Require(route.scopes));
  }
  std::shared_ptr<void> reservation;
  if (!route.reads_body) {
    // A body with no stated length, as the JS SDK sends them, counts for as much as has arrived.
    const auto reserve = [&](size_t bytes) -> Result<> {
      reservation.reset();
      reservation = TRY(ReserveBody(call, bytes));
      return {};
    };
    http::Connection& connection = call.exchange.connection;
    const Clock::time_point authenticated = Clock::now();
    call.raw_body = CO_TRY(co_await connection.ReadAll(kMaxBodyBytes, std::cref(reserve)));
    // A body that is held back must not outlast its key.
    if (route.scopes != 0 && Clock::now() > authenticated + 1ms) CO_TRY(Authenticate(call));
    call.body = CO_TRY(ParseObject(call.raw_body));
  }
  co_return co_await route.handler(call);
}

const Router::Route* Router::Find(Call& call) const {
  const auto found = std::ranges::find_if(routes_, [&](const Route& route) {
    return (route.method == call.exchange.request.method || route.method == "*") &&
           Match(route.segments, call.exchange.target.segments, call);
  });
  return found == routes_.end() ? nullptr : &*found;
}

Error Router::NoRoute(Call& call) {
  if (Result<> known = Authenticate(call); !known) return known.error();
  const http::Target& target = call.exchange.target;
  const bool path_exists = std::ranges::any_of(
      routes_, [&](const Route& route) { return Match(route.segments, target.segments, call); });
  return {path_exists ? Code::kMethodNotAllowed : Code::kNotFound,
          fmt::format("the API has no {} {}", call.exchange.request.method, target.path)};
}

// The server's log gets it too, since a tenant can push entries out of its own.
void Router::Audit(const Call& call, int status) {
  std::string action = call.exchange.request.method + " " +
                       call.exchange.target.path.substr(0, kMaxAuditedPathBytes);
  // Somebody may try to revoke a key by its value.
  if (call.id.starts_with("e2b_") && action.contains("/keys/"))
    action = action.substr(0, action.rfind('/')) + "/e2b_...";
  json::object entry = {{"action", action},
                        {"status", status},
                        {"tenant", call.tenant},
                        {"keyID", call.key.id},
                        {"keyTenant", call.key.tenant},
                        {"address", call.exchange.peer.address().to_string()},
                        {"requestID", call.exchange.id},
                        {"detail", call.audited}};
  LogLine("info", "audit", entry);
  if (call.tenant != call.key.tenant)
    history_.Add(records::AuditLogOf(call.tenant), "audit", entry);
  history_.Add(records::AuditLogOf(call.key.tenant), "audit", std::move(entry));
  history_.Flush();
}

Task<Result<>> Router::Serve(http::Exchange& exchange, cluster::Cluster* cluster) {
  if (cluster != nullptr && CO_TRY(co_await cluster->RouteCall(exchange))) co_return Ok();
  const Clock::time_point start = Clock::now();
  exchange.reply_headers.Add("X-Request-Id", exchange.id);
  Call call{exchange, cluster};
  const Route* route = Find(call);
  if (route == nullptr) co_return Failure(NoRoute(call));
  auto response = co_await Perform(*route, call);
  if (!response) response = Failure(ForClient(exchange, response.error()));

  const int status = response ? response->status : http::StatusOf(response.error().code);
  const Clock::duration time = Clock::now() - start;
  tally_(route->text, status, time);
  // Whoever has no key must not be able to fill the log.
  if (exchange.request.method != "GET" && !call.key.id.empty()) {
    if ((route->scopes & kAudited) != 0) {
      Audit(call, status);
    } else {
      LogCall(call, status, time);
    }
  }
  co_return co_await exchange.Reply(CO_TRY(std::move(response)));
}

}  // namespace berth::api
