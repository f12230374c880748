#include "helper/recipe.h"

#include <fcntl.h>
#include <sys/mman.h>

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
  if (!Succeeds(TRY(Spawn(command)))) {
    return Fail(Code::kInternal, "{} failed: {}", program, slot::ReadLog(log.get()));
  }
  return log;
}

}  // namespace berth::helper
