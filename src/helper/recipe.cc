#include "helper/recipe.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>

#include <csignal>

#include "base/spawn.h"

namespace berth::helper {

Result<UniqueFd> RunLogged(std::vector<std::string> arguments) {
  constexpr off_t kLogBytes = 32 * 1024;
  UniqueFd log = TRY(Own(memfd_create("log", MFD_CLOEXEC | MFD_ALLOW_SEALING), "create a log"));
  TRY(Check(ftruncate(log.get(), kLogBytes), "size a log"));
  TRY(Check(fcntl(log.get(), F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SEAL), "seal a log"));
  const std::string program = fs::path(arguments.front()).filename();
  const Command command{.arguments = std::move(arguments),
                        .descriptors = {log.get(), log.get(), log.get()}};
  const pid_t child = TRY(Spawn(command));
  const UniqueFd pidfd = TRY(OpenProcess(child));
  pollfd exit{.fd = pidfd.get(), .events = POLLIN};
  const bool hung = poll(&exit, 1, /*timeout=*/120'000) == 0;
  if (hung) kill(child, SIGKILL);
  if (!Succeeds(child)) {
    return Fail(Code::kInternal, "{} {}: {}", program, hung ? "hung" : "failed",
                slot::ReadLog(log.get()));
  }
  return log;
}

}  // namespace berth::helper
