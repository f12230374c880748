#include "api/router.h"

namespace berth::api {
namespace {

// Every key is this tenant's.
constexpr std::string_view kTenant = "berth";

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

}  // namespace

Failure Unbuilt(std::string_view feature) {
  return Fail(Code::kUnimplemented, "Berth does not support {} yet", feature);
}

void Router::Add(std::string_view route, Handler handler) {
  const auto [method, path] = Cut(route, ' ');
  const auto segments = Split(path, '/');
  routes_.push_back({std::string(method), {segments.begin(), segments.end()}, std::move(handler)});
}

void Router::Add(std::string_view route, std::function<Result<http::Response>(Call&)> handler) {
  // The lambda lives in routes_, so it outlasts the coroutines that it starts.
  Add(route, Handler([handler = std::move(handler)](Call& call) -> Task<Result<http::Response>> {
        co_return handler(call);
      }));
}

void Router::AddUpload(std::string_view route, Proof proof, Handler handler) {
  Add(route, std::move(handler));
  routes_.back().reads_body = true;
  routes_.back().proof = proof;
}

void Router::AddUnbuilt(std::string_view route, std::string_view feature) {
  Add(route, Handler());
  routes_.back().unbuilt_feature = feature;
}

Result<std::string> Router::Authenticate(const http::Headers& headers) {
  const auto key = headers.Find("X-API-Key");
  if (!key) return Fail(Code::kUnauthenticated, "the X-API-Key header is missing; set E2B_API_KEY");
  if (!TRY(records_.HasApiKey(*key))) {
    return Fail(Code::kUnauthenticated,
                "invalid API key; this server's is in the file 'env' of its data folder");
  }
  return std::string(kTenant);
}

Task<Result<http::Response>> Router::Dispatch(http::Exchange& exchange) {
  const std::string& method = exchange.request.method;
  if (exchange.target.path == "/health") co_return http::JsonResponse(200, {{"status", "ok"}});
  Call call{exchange};
  bool path_exists = false;
  for (const Route& route : routes_) {
    if (!Match(route.segments, exchange.target.segments, call)) continue;
    path_exists = true;
    if (route.method != method && route.method != "*") continue;
    if (route.proof == Proof::kApiKey) call.tenant = CO_TRY(Authenticate(exchange.request.headers));
    if (!route.handler) co_return Unbuilt(route.unbuilt_feature);
    if (!route.reads_body) {
      call.raw_body = CO_TRY(co_await exchange.connection.ReadAll(kMaxBodyBytes));
      call.body = CO_TRY(ParseObject(call.raw_body));
    }
    co_return co_await route.handler(call);
  }
  CO_TRY(Authenticate(exchange.request.headers));
  co_return Fail(path_exists ? Code::kMethodNotAllowed : Code::kNotFound, "the API has no {} {}",
                 method, exchange.target.path);
}

Task<Result<>> Router::Serve(http::Exchange& exchange) {
  auto response = co_await Dispatch(exchange);
  if (response) co_return co_await exchange.Reply(std::move(*response));
  co_return Failure(ForClient(exchange, response.error()));
}

}  // namespace berth::api
