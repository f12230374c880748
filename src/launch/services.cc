#include "launch/services.h"

#include "launch/command.h"

namespace berth::launch {
namespace {

constexpr auto kLongestPause = 2s;
constexpr auto kLaunchTime = 100ms;
constexpr size_t kKeptBytes = 4096;

Command AsStarter(const records::Runtime& runtime, std::string line) {
  // Only the default user can have a group as well.
  return Command::Login(std::move(line),
                        runtime.start_user == runtime.user ? "" : runtime.start_user,
                        runtime.start_workdir.empty() ? "~" : runtime.start_workdir);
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
    if (!runtime.start_command.empty())
      co_await Sleep(std::max<Clock::duration>(without_check, kLaunchTime));
    co_return Ok();
  }
  Command check = AsStarter(runtime, runtime.ready_command);
  check.end_with_leader = true;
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

}  // namespace

Task<Result<>> StartServices(Guest& guest, records::Runtime runtime, Patience patience,
                             std::function<void(std::string_view)> output) {
  const auto show = [&](std::string_view bytes, bool) {
    output(bytes);
    return Ok();
  };
  std::string printed;
  std::optional<Result<>> started;
  std::optional<Result<>> ready;
  const bool failed = co_await Race(
      StoreIn(started, Start(guest, runtime, show)),
      StoreIn(ready, WithTimeout(patience.limit, "",
                                 AwaitReadiness(guest, runtime, patience.without_check, printed))));
  if (failed) co_return *started;
  if (*ready || ready->error().code != Code::kDeadlineExceeded) co_return *ready;
  output(printed);
  co_return Fail(Code::kUnavailable, "the ready command '{}' did not succeed within {} s",
                 runtime.ready_command, patience.limit.count());
}

}  // namespace berth::launch
