#include "api/router.h"

namespace berth::api {
namespace {

// What `{id}` stands for, if the path matches.
std::optional<std::string> Match(const std::vector<std::string>& pattern,
                                 const std::vector<std::string>& path) {
  std::string id;
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] == "*") return id;
    if (i == path.size() || (pattern[i] != "{id}" && pattern[i] != path[i])) return std::nullopt;
    if (pattern[i] == "{id}") id = path[i];
  }
  return pattern.size() == path.size() ? std::optional(id) : std::nullopt;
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

void Router::AddUnbuilt(std::string_view route, std::string_view feature) {
  Add(route, Handler());
  routes_.back().unbuilt_feature = feature;
}

Result<> Router::Authenticate(const http::Headers& headers) {
  const auto key = headers.Find("X-API-Key");
  if (!key) return Fail(Code::kUnauthenticated, "the X-API-Key header is missing; set E2B_API_KEY");
  if (!TRY(records_.HasApiKey(*key))) {
    return Fail(Code::kUnauthenticated,
                "invalid API key; this server's is in the file 'env' of its data folder");
  }
  return {};
}

Task<Result<http::Response>> Router::Dispatch(http::Exchange& exchange) {
  const std::string& method = exchange.request.method;
  if (exchange.target.path == "/health") co_return http::JsonResponse(200, {{"status", "ok"}});
  CO_TRY(Authenticate(exchange.request.headers));
  bool path_exists = false;
  for (const Route& route : routes_) {
    auto id = Match(route.segments, exchange.target.segments);
    path_exists |= id.has_value();
    if (!id || (route.method != method && route.method != "*")) continue;
    if (!route.handler) co_return Unbuilt(route.unbuilt_feature);
    Call call{exchange, std::move(*id)};
    call.raw_body = CO_TRY(co_await exchange.connection.ReadAll(kMaxBodyBytes));
    call.body = CO_TRY(ParseObject(call.raw_body));
    co_return co_await route.handler(call);
  }
  co_return Fail(path_exists ? Code::kMethodNotAllowed : Code::kNotFound, "the API has no {} {}",
                 method, exchange.target.path);
}

Task<Result<>> Router::Serve(http::Exchange& exchange) {
  auto response = co_await Dispatch(exchange);
  if (response) co_return co_await exchange.Reply(std::move(*response));
  co_return Failure(ForClient(exchange, response.error()));
}

}  // namespace berth::api
