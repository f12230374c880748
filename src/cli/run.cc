#include "cli/run.h"

#include "base/fd.h"
#include "base/stop_signal.h"
#include "cli/api_client.h"
#include "launch/command.h"

namespace berth::cli {
namespace {

constexpr int kSandboxSeconds = 3600;
constexpr int kInterrupted = 128 + SIGINT;

launch::Command ForBash(const std::vector<std::string>& words) {
  if (words.size() == 1) return launch::Command::Login(words.front());
  auto command = launch::Command::Login("exec \"$@\"");
  command.arguments.emplace_back("bash");
  command.arguments.insert(command.arguments.end(), words.begin(), words.end());
  return command;
}

Result<> Show(std::string_view bytes, bool is_stderr) {
  return WriteAll(is_stderr ? STDERR_FILENO : STDOUT_FILENO, bytes);
}

Task<Result<int>> CreateRunAndKill(std::vector<std::string> words) {
  StopSignal stop(co_await asio::this_coro::executor);
  const ApiClient api = CO_TRY(ApiClient::FromEnvironment());
  const json::object sandbox = CO_TRY(co_await api.Call(
      "POST", "/v2/sandboxes", {{"templateID", "base"}, {"timeout", kSandboxSeconds}}));
  const std::string id = CO_TRY(Required<std::string>(sandbox, "sandboxID"));
  const http::Headers headers = {
      {"E2b-Sandbox-Id", id},
      {"X-Access-Token", CO_TRY(Required<std::string>(sandbox, "envdAccessToken"))}};
  std::optional<Result<launch::Ending>> outcome;
  const bool finished = co_await Race(
      StoreIn(outcome, launch::RunCommand(api.client, ForBash(words), Show, headers)), stop.Wait());
  std::ignore = co_await api.Call("DELETE", "/sandboxes/" + id);
  if (!finished) co_return kInterrupted;
  const launch::Ending ending = CO_TRY(*outcome);
  if (ending.exit_code >= 0) co_return static_cast<int>(ending.exit_code);
  co_return Fail(Code::kInternal, "the command ended with {}", ending.status);
}

}  // namespace

Result<int> RunInNewSandbox(const std::vector<std::string>& command) {
  return RunToEnd(CreateRunAndKill(command));
}

}  // namespace berth::cli
