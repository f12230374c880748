#include "cli/api_client.h"

#include "http/server.h"
#include "launch/command.h"

namespace berth::cli {
namespace {

Result<std::string> Variable(const char* name) {
  const char* value = getenv(name);
  if (value != nullptr) return std::string(value);
  return Fail(Code::kInvalidArgument, "{} is not set; load the server's env file first", name);
}

Task<Result<http::Stream>> Dial(std::string url) {
  std::string_view authority = url;
  if (authority.starts_with("http://")) authority = Cut(authority.substr(7), '/').first;
  const http::Endpoint endpoint = CO_TRY(http::ParseEndpoint(authority));
  auto socket = co_await http::Connect(Socket(co_await asio::this_coro::executor), endpoint);
  if (!socket) co_return Fail(Code::kUnavailable, "{}: {}", url, socket.error().message);
  co_return socket;
}

}  // namespace

Result<ApiClient> ApiClient::FromEnvironment() {
  return ApiClient{
      std::make_shared<http::Client>(std::bind_front(Dial, TRY(Variable("E2B_API_URL")))),
      {{"Host", "localhost"}, {"X-API-Key", TRY(Variable("E2B_API_KEY"))}}};
}

Result<json::object> ApiClient::Parse(const http::Response& reply) {
  if (reply.status >= 300) return launch::Refusal(reply);
  return ParseObject(reply.body);
}

Task<Result<json::object>> ApiClient::Call(std::string method, std::string path,
                                           json::object body) const {
  co_return Parse(CO_TRY(
      co_await client->Fetch({std::move(method), std::move(path), headers}, Serialize(body))));
}

Result<int> RunToEnd(Task<Result<int>> task) {
  asio::io_context loop;
  std::optional<Result<int>> outcome;
  Run(loop, StoreIn(outcome, std::move(task)));
  return *outcome;
}

}  // namespace berth::cli
