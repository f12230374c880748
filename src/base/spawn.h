// Starting other programs.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/fd.h"

namespace berth {

struct Command {
  std::vector<std::string> arguments;  // The first is the program's path.
  std::vector<std::string> environment;
  std::vector<int> descriptors;  // These become 0, 1, 2 and so on. No other is inherited.
};

// The list that exec takes, which ends in null. It points into `strings`.
std::vector<char*> CStrings(const std::vector<std::string>& strings);

// The child gets a session of its own, so a terminal's Ctrl-C does not reach it.
Result<pid_t> Spawn(const Command& command);

// A pidfd, which becomes readable when the process ends.
Result<UniqueFd> OpenProcess(pid_t pid);

// Waits for the child, and tells whether it exited with 0.
bool Succeeds(pid_t child);

}  // namespace berth
