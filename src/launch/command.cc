#include "launch/command.h"

#include "base/base64.h"
#include "wire/connect.h"

namespace berth::launch {
namespace {

constexpr size_t kMaxEventBytes = 4 << 20;
constexpr size_t kMaxErrorBytes = 64 * 1024;

std::string StartRequest(const Command& command) {
  json::object process = {
      {"cmd", command.arguments.front()},
      {"args", json::array(command.arguments.begin() + 1, command.arguments.end())},
      {"cwd", command.workdir}};
  return wire::MessageFrame(Serialize(json::object{
      {"process", process}, {"stdin", false}, {"endWithLeader", command.end_with_leader}}));
}

Result<std::optional<Ending>> Deliver(std::string_view message, const OutputListener& listener) {
  const auto event = TRY(Required<json::object>(TRY(ParseObject(message)), "event"));
  if (event.contains("start")) TRY(listener("", false));
  const auto data = TRY(OptionalOr<json::object>(event, "data"));
  for (const std::string_view stream : {"stdout", "stderr"}) {
    const std::string bytes = TRY(Base64Decode(TRY(OptionalOr<std::string>(data, stream))));
    if (!bytes.empty()) TRY(listener(bytes, stream == "stderr"));
  }
  const auto end = TRY(Optional<json::object>(event, "end"));
  if (!end) return std::nullopt;
  const auto status = TRY(OptionalOr<std::string>(*end, "status"));
  return Ending{TRY(OptionalOr<int64_t>(*end, "exitCode")),
                TRY(OptionalOr<std::string>(*end, "error", status))};
}

}  // namespace

Failure Refusal(const http::Response& reply) {
  const json::object body = ParseObject(reply.body).value_or(json::object());
  if (body.contains("code") && body.at("code").is_string())
    return Failure(wire::ParseConnectError(body));
  return Fail(
      reply.status == 409 ? Code::kConflict : Code::kInvalidArgument, "{}",
      Required<std::string>(body, "message").value_or(fmt::format("status {}", reply.status)));
}

Task<Result<Ending>> RunCommand(std::shared_ptr<http::Client> client, Command command,
                                OutputListener listener, http::Headers headers) {
  headers.Add("Host", "localhost");
  headers.Add("Content-Type", wire::kStreamContentType);
  if (!command.user.empty())
    headers.Add("Authorization", "Basic " + Base64Encode(command.user + ":"));
  const std::string request = StartRequest(command);
  auto connection = CO_TRY(co_await client->Acquire());
  connection->BeginRequest({"POST", "/process.Process/Start", std::move(headers)}, request.size());
  CO_TRY(co_await connection->End(request));
  if (const auto head = CO_TRY(co_await connection->ReadResponse("POST")); head.status != 200) {
    co_return Refusal({head.status, {}, CO_TRY(co_await connection->ReadAll(kMaxErrorBytes))});
  }
  wire::FrameSplitter frames(kMaxEventBytes);
  std::optional<Ending> ending;
  while (!connection->incoming().done()) {
    frames.Append(CO_TRY(co_await connection->ReadSome()));
    while (const auto frame = CO_TRY(frames.Next())) {
      if (frame->last) {
        CO_TRY(wire::ParseOutcome(frame->message));
      } else if (!ending) {
        ending = CO_TRY(Deliver(frame->message, listener));
      }
    }
  }
  client->Release(std::move(connection));
  if (!ending) co_return Fail(Code::kBadGateway, "the command's output ended early");
  co_return *ending;
}

}  // namespace berth::launch
