// The pipes or the terminal between the daemon and a command.
#pragma once

#include <sys/ioctl.h>

#include <array>
#include <optional>

#include "base/async.h"
#include "base/fd.h"
#include "guest/accounts.h"

namespace berth::guest {

struct Stdio {
  // The daemon's ends, which never block. Those that a command lacks are closed.
  struct Ends {
    bool terminal = false;
    Descriptor input;
    Descriptor output;
    Descriptor errors;
  };

  // The command's ends belong to `owner`, who could not otherwise open /dev/stdout.
  static Result<Stdio> OpenPipes(const Executor& executor, const User& owner, bool with_input);
  static Result<Stdio> OpenTerminal(const Executor& executor, const User& owner, winsize size);

  Ends ours;
  std::array<UniqueFd, 3> theirs;
};

}  // namespace berth::guest
