#include "cli/run.h"

#include "base/base64.h"
#include "base/stop_signal.h"
#include "http/client.h"
#include "http/server.h"
#include "wire/connect.h"

namespace berth::cli {
namespace {

constexpr int kSandboxSeconds = 3600;
constexpr int kInterrupted = 128 + SIGINT;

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

Result<json::object> Expect(int status, const http::Response& response) {
  json::object body = TRY(ParseObject(response.body));
  if (response.status == status) return body;
  return Fail(Code::kInternal, "{}", TRY(Required<std::string>(body, "message")));
}

// Prints a data event. Returns the exit code if it is the end event.
Result<std::optional<int>> Show(std::string_view message) {
  const auto event = TRY(Required<json::object>(TRY(ParseObject(message)), "event"));
  const auto data = TRY(OptionalOr<json::object>(event, "data"));
  for (const auto& [stream, fd] : {std::pair{"stdout", STDOUT_FILENO}, {"stderr", STDERR_FILENO}}) {
    TRY(WriteAll(fd, TRY(Base64Decode(TRY(OptionalOr<std::string>(data, stream))))));
  }
  const auto end = TRY(Optional<json::object>(event, "end"));
  if (!end) return std::optional<int>();
  const int64_t exit_code = TRY(OptionalOr<int64_t>(*end, "exitCode"));
  if (exit_code >= 0) return std::optional<int>(exit_code);
  return Fail(Code::kInternal, "the command ended with {}",
              TRY(Required<std::string>(*end, "error")));
}

Task<Result<int>> Execute(http::Client& client, http::Headers headers,
                          std::vector<std::string> command) {
  json::array arguments = {"-l", "-c"};
  if (command.size() > 1) arguments.insert(arguments.end(), {"exec \"$@\"", "bash"});
  arguments.insert(arguments.end(), command.begin(), command.end());
  const std::string request = wire::MessageFrame(Serialize(json::object{
      {"process", json::object{{"cmd", "/bin/bash"}, {"args", arguments}}}, {"stdin", false}}));

  const auto connection = CO_TRY(co_await client.Acquire());
  connection->BeginRequest({"POST", "/process.Process/Start", std::move(headers)}, request.size());
  CO_TRY(co_await connection->End(request));
  if (const auto head = CO_TRY(co_await connection->ReadResponse("POST")); head.status != 200) {
    CO_TRY(Expect(200, {head.status, {}, CO_TRY(co_await connection->ReadAll(64 * 1024))}));
  }
  wire::FrameSplitter frames;
  while (!connection->incoming().done()) {
    frames.Append(CO_TRY(co_await connection->ReadSome()));
    while (const auto frame = CO_TRY(frames.Next())) {
      if (frame->last) {
        CO_TRY(wire::ParseOutcome(frame->message));
      } else if (const auto exit_code = CO_TRY(Show(frame->message))) {
        co_return *exit_code;
      }
    }
  }
  co_return Fail(Code::kInternal, "the command's output ended early");
}

Task<Result<int>> CreateRunAndKill(std::vector<std::string> command) {
  StopSignal stop(co_await asio::this_coro::executor);
  const std::string url = CO_TRY(Variable("E2B_API_URL"));
  const http::Headers key = {{"X-API-Key", CO_TRY(Variable("E2B_API_KEY"))}};
  http::Client client([&] { return Dial(url); });
  const json::object create = {{"templateID", "base"}, {"timeout", kSandboxSeconds}};
  const json::object sandbox = CO_TRY(Expect(
      201, CO_TRY(co_await client.Fetch({"POST", "/v2/sandboxes", key}, Serialize(create)))));
  const std::string id = CO_TRY(Required<std::string>(sandbox, "sandboxID"));
  const std::string token = CO_TRY(Required<std::string>(sandbox, "envdAccessToken"));
  const http::Headers headers = {{"Host", "localhost"},
                                 {"Content-Type", std::string(wire::kStreamContentType)},
                                 {"E2b-Sandbox-Id", id},
                                 {"X-Access-Token", token}};
  std::optional<Result<int>> outcome;
  const bool finished =
      co_await Race(StoreIn(outcome, Execute(client, headers, std::move(command))), stop.Wait());
  std::ignore = co_await client.Fetch({"DELETE", "/sandboxes/" + id, key});
  co_return finished ? *outcome : kInterrupted;
}

}  // namespace

Result<int> RunInNewSandbox(const std::vector<std::string>& command) {
  asio::io_context loop;
  std::optional<Result<int>> outcome;
  Run(loop, StoreIn(outcome, CreateRunAndKill(command)));
  return *outcome;
}

}  // namespace berth::cli
