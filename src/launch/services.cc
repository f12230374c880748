#include "launch/services.h"

#include "launch/command.h"

namespace berth::launch {
namespace {

constexpr auto kLongestPause = 2s;
constexpr size_t kKeptBytes = 4096;

Command AsStarter(const records::Runtime& runtime, std::string line) {
  // Only the default user can have a group as well.
  Command command =
      Command::Login(std::move(line), runtime.start_user == runtime.user ? "" : runtime.start_user,
                     runtime.start_workdir.empty() ? "~" : runtime.start_workdir);
  command.end_with_leader = true;
  return command;
}

// Returns only if it fails.
Task<Result<>> Start(Guest& guest, const records::Runtime& runtime, OutputListener listener) {
  if (!runtime.start_command.empty()) {
    const Ending ending = CO_TRY(co_await RunCommand(
        guest.client(), AsStarter(runtime, runtime.start_command), std::move(listener)));
    if (ending.exit_code != 0) {
      co_return Fail(Code::kInvalidArgument, "the start command '{}' failed: {}",
                     runtime.start_command, ending.status);
    }
  }
  co_await Forever();
  co_return Ok();
}

Task<Result<>> AwaitReadiness(Guest& guest, const records::Runtime& runtime,
                              Clock::duration without_check, std::string& printed) {
  if (runtime.ready_command.empty()) {
    if (!runtime.start_command.empty()) co_await Sleep(without_check);
    co_return Ok();
  }
  const Command check = AsStarter(runtime, runtime.ready_command);
  const auto keep = [&](std::string_view bytes, bool) {
    printed += bytes;
    printed.erase(0, printed.size() - std::min(printed.size(), kKeptBytes));
    return Ok();
  };
  for (Clock::duration pause = 50ms;;
       pause = std::min<Clock::duration>(pause * 3 / 2, kLongestPause)) {
    if (CO_TRY(co_await RunCommand(guest.client(), check, keep)).exit_code == 0) co_return Ok();
    co_await Sleep(pause);
    printed.clear();
  }
}

Task<Result<>> StartOne(Guest& guest, records::Runtime runtime, Patience patience,
                        const std::function<void(std::string_view)>& output) {
  bool running = runtime.start_command.empty();
  const auto show = [&](std::string_view bytes, bool) {
    running = true;
    output(bytes);
    return Ok();
  };
  std::string printed;
  const auto await = [&]() -> Task<Result<>> {
    while (!running) co_await Sleep(1ms);
    co_return co_await AwaitReadiness(guest, runtime, patience.without_check, printed);
  };
  std::optional<Result<>> started;
  std::optional<Result<>> ready;
  const bool failed = co_await Race(StoreIn(started, Start(guest, runtime, show)),
                                    StoreIn(ready, WithTimeout(patience.limit, "", await())));
  if (failed) co_return *started;
  if (*ready || ready->error().code != Code::kDeadlineExceeded) co_return *ready;
  output(printed);
  co_return Fail(Code::kUnavailable, "the ready command '{}' did not succeed within {} s",
                 runtime.ready_command, patience.limit.count());
}

}  // namespace

Task<Result<>> StartServices(Guest& guest, records::Runtime runtime, Patience patience,
                             std::function<void(std::string_view)> output) {
  if (runtime.interpreter) {
    const records::Runtime interpreter{.user = runtime.user,
                                       .start_command = "exec /usr/lib/berth/interpreter/start",
                                       .ready_command = "exec /usr/lib/berth/interpreter/ready",
                                       .start_user = "root"};
    CO_TRY(co_await StartOne(guest, interpreter, patience, output));
  }
  co_return co_await StartOne(guest, std::move(runtime), patience, output);
}

}  // namespace berth::launch
