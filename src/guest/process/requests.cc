#include "guest/process/requests.h"

#include <csignal>

#include "base/base64.h"

namespace berth::guest {
namespace {

constexpr std::string_view kDefaultPath =
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

}  // namespace

Result<Program> ParseProgram(const json::object& config, const Caller& caller,
                             const Sandbox& sandbox) {
  const auto cwd = TRY(OptionalOr<std::string>(config, "cwd"));
  Program program{.arguments = TRY(OptionalOr<std::vector<std::string>>(config, "args")),
                  .variables = TRY(OptionalOr<StringMap>(config, "envs")),
                  .directory = TRY(caller.Resolve(cwd)),
                  .user = caller.user,
                  .at_home = cwd == "~" || (cwd.empty() && caller.workdir.empty())};
  program.arguments.insert(program.arguments.begin(), TRY(Required<std::string>(config, "cmd")));
  // Inserting never replaces, so these go from the strongest to the weakest.
  for (const StringMap* more : {&sandbox.variables(), &sandbox.default_variables()}) {
    program.variables.insert(more->begin(), more->end());
  }
  program.variables.insert({{"PATH", std::string(kDefaultPath)},
                            {"HOME", caller.user.home},
                            {"USER", caller.user.name},
                            {"LOGNAME", caller.user.name}});
  return program;
}

Result<winsize> ParseSize(const json::object& pty) {
  const auto size = TRY(OptionalOr<json::object>(pty, "size"));
  const auto rows = TRY(OptionalOr<int64_t>(size, "rows"));
  const auto columns = TRY(OptionalOr<int64_t>(size, "cols"));
  if (!std::in_range<uint16_t>(rows) || !std::in_range<uint16_t>(columns)) {
    return Fail(Code::kInvalidArgument, "'cols' and 'rows' must be 0 to 65535");
  }
  return winsize{.ws_row = static_cast<uint16_t>(rows), .ws_col = static_cast<uint16_t>(columns)};
}

Result<Selector> ParseSelector(const json::object& message) {
  const auto process = TRY(Required<json::object>(message, "process"));
  Selector selector{TRY(Optional<int64_t>(process, "pid")),
                    TRY(Optional<std::string>(process, "tag"))};
  if (!selector.pid && !selector.tag) {
    return Fail(Code::kInvalidArgument, "'process' needs a 'pid' or a 'tag'");
  }
  return selector;
}

Result<std::string> ParseInput(const Process& process, const json::object& message) {
  const auto input = TRY(Required<json::object>(message, "input"));
  const std::string_view kind = process.has_terminal() ? "pty" : "stdin";
  const std::string_view other_kind = process.has_terminal() ? "stdin" : "pty";
  if (input.contains(other_kind)) {
    return Fail(Code::kInternal, "process {} takes '{}' input, not '{}'", process.pid(), kind,
                other_kind);
  }
  return Base64Decode(TRY(Required<std::string>(input, kind)));
}

// Protobuf's JSON spells an enum by name or by number.
Result<int> ParseSignal(const json::value& signal) {
  if (signal == "SIGNAL_SIGKILL" || signal == SIGKILL) return SIGKILL;
  if (signal == "SIGNAL_SIGTERM" || signal == SIGTERM) return SIGTERM;
  return Fail(Code::kInvalidArgument, "'signal' must be SIGNAL_SIGKILL or SIGNAL_SIGTERM");
}

}  // namespace berth::guest
