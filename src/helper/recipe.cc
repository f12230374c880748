#include "helper/recipe.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <csignal>

#include "base/spawn.h"

namespace berth::helper {

namespace {

Result<UniqueFd> FixedSizeFile(off_t bytes) {
  UniqueFd file = TRY(Own(memfd_create("stdio", MFD_CLOEXEC | MFD_ALLOW_SEALING), "create a log"));
  TRY(Check(ftruncate(file.get(), bytes), "size a log"));
  TRY(Check(fcntl(file.get(), F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SEAL), "seal a log"));
  return file;
}

}  // namespace

Result<UniqueFd> Connect(const fs::path& socket) {
  sockaddr_un address{.sun_family = AF_UNIX};
  socket.native().copy(address.sun_path, sizeof address.sun_path - 1);
  UniqueFd fd = TRY(Own(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "create a socket"));
  TRY(Check(connect(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof address),
            "reach the engine's API"));
  return fd;
}

Result<UniqueFd> RunLogged(std::vector<std::string> arguments,
                           std::vector<std::string> environment) {
  UniqueFd log = TRY(FixedSizeFile(32 * 1024));
  // Not the log, where a read would move the place of the next write. Nor /dev/null, which runsc
  // would chown.
  const UniqueFd input = TRY(FixedSizeFile(0));
  const std::string program = fs::path(arguments.front()).filename();
  const Command command{.arguments = std::move(arguments),
                        .environment = std::move(environment),
                        .descriptors = {input.get(), log.get(), log.get()}};
  const pid_t child = TRY(Spawn(command));
  const UniqueFd pidfd = TRY(OpenProcess(child));
  pollfd exit{.fd = pidfd.get(), .events = POLLIN};
  const bool hung = poll(&exit, 1, /*timeout=*/600'000) == 0;
  if (hung) kill(child, SIGKILL);
  if (!Succeeds(child)) {
    return Fail(Code::kInternal, "{} {}: {}", program, hung ? "hung" : "failed",
                slot::ReadLog(log.get()));
  }
  return log;
}

}  // namespace berth::helper
