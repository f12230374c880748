// Starting a user's program, with no shell or fork in between.
#pragma once

#include <string>
#include <vector>

#include "base/text.h"
#include "guest/accounts.h"
#include "guest/process/stdio.h"

namespace berth::guest {

struct Program {
  std::vector<std::string> arguments;  // The first is looked up in PATH unless it has a slash.
  StringMap variables;
  std::string directory;
  User user;
  bool at_home = false;  // Then, if the directory is missing, the root will do.
};

// Returns once the program runs, as the leader of a new process group. One that cannot be run says
// so on its stderr and exits with 126 or 127, as under a shell. `cgroup_procs` is a cgroup's open
// `cgroup.procs` for it to join, or -1.
Result<pid_t> Launch(Program program, const Stdio& stdio, int cgroup_procs);

// Readies this process for Launch: what it inherited will not be passed on. Call it before any
// thread starts. It blocks SIGCHLD and SIGPIPE, because a mask, unlike dispositions, takes one
// system call to undo.
void PrepareToLaunch();

}  // namespace berth::guest
