#include "base/spawn.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>

#include "base/defer.h"

namespace berth {

std::vector<char*> CStrings(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const auto& string : strings) pointers.push_back(const_cast<char*>(string.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

Result<pid_t> Spawn(const Command& command) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const Defer destroy([&] { posix_spawn_file_actions_destroy(&actions); });
  const int count = static_cast<int>(command.descriptors.size());
  std::vector<UniqueFd> copies;  // Above `count`, so that placing one cannot overwrite another.
  for (int i = 0; i < count; ++i) {
    copies.push_back(TRY(Own(fcntl(command.descriptors[i], F_DUPFD_CLOEXEC, count), "dup")));
    posix_spawn_file_actions_adddup2(&actions, copies.back().get(), i);
  }
  posix_spawn_file_actions_addclosefrom_np(&actions, count);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);

  pid_t child = 0;
  const std::string& program = command.arguments.front();
  if (const int error =
          posix_spawn(&child, program.c_str(), &actions, &attributes,
                      CStrings(command.arguments).data(), CStrings(command.environment).data())) {
    return FailWithErrno(error, "cannot run " + program);
  }
  return child;
}

Result<UniqueFd> OpenProcess(pid_t pid) {
  return Own(syscall(SYS_pidfd_open, pid, 0), "watch a process");
}

bool Succeeds(pid_t child) {
  int status = 0;
  return TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0;
}

}  // namespace berth
