#include "guest/process/stdio.h"

#include <fcntl.h>

namespace berth::guest {
namespace {

Stdio Closed(const Executor& executor, bool terminal) {
  return {{terminal, Descriptor(executor), Descriptor(executor), Descriptor(executor)}};
}

// A daemon that is not root cannot, and need not.
void GiveTo(const User& owner, const UniqueFd& fd) {
  std::ignore = fchown(fd.get(), owner.uid, owner.gid);
}

Result<> Adopt(Descriptor& descriptor, UniqueFd fd) {
  boost::system::error_code error;
  descriptor.assign(fd.get(), error);
  if (error) return FailWithErrno(error.value(), "poll a pipe");
  fd.Release();
  descriptor.non_blocking(true);
  return {};
}

Result<UniqueFd> Duplicate(const UniqueFd& fd) {
  return Own(fcntl(fd.get(), F_DUPFD_CLOEXEC, 0), "duplicate a terminal");
}

// Connects `ours` to the command's descriptor `number`, and returns that end.
Result<UniqueFd> OpenPipe(Descriptor& ours, int number, const User& owner) {
  std::array<int, 2> fds;
  TRY(Check(pipe2(fds.data(), O_CLOEXEC), "create a pipe"));
  if (number != STDIN_FILENO) std::swap(fds[0], fds[1]);
  UniqueFd theirs(fds[0]);
  TRY(Adopt(ours, UniqueFd(fds[1])));
  GiveTo(owner, theirs);
  return theirs;
}

}  // namespace

Result<Stdio> Stdio::OpenPipes(const Executor& executor, const User& owner, bool with_input) {
  Stdio stdio = Closed(executor, /*terminal=*/false);
  stdio.theirs[0] = TRY(with_input ? OpenPipe(stdio.ours.input, STDIN_FILENO, owner)
                                   : Open("/dev/null", O_RDONLY));
  stdio.theirs[1] = TRY(OpenPipe(stdio.ours.output, STDOUT_FILENO, owner));
  stdio.theirs[2] = TRY(OpenPipe(stdio.ours.errors, STDERR_FILENO, owner));
  return stdio;
}

Result<Stdio> Stdio::OpenTerminal(const Executor& executor, const User& owner, winsize size) {
  UniqueFd master = TRY(Open("/dev/ptmx", O_RDWR | O_NOCTTY));
  TRY(Check(unlockpt(master.get()), "unlock a terminal"));
  TRY(Check(ioctl(master.get(), TIOCSWINSZ, &size), "size a terminal"));
  Stdio stdio = Closed(executor, /*terminal=*/true);
  stdio.theirs[0] =
      TRY(Own(ioctl(master.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC), "open a terminal"));
  GiveTo(owner, stdio.theirs[0]);
  stdio.theirs[1] = TRY(Duplicate(stdio.theirs[0]));
  stdio.theirs[2] = TRY(Duplicate(stdio.theirs[0]));
  TRY(Adopt(stdio.ours.input, TRY(Duplicate(master))));
  TRY(Adopt(stdio.ours.output, std::move(master)));
  return stdio;
}

}  // namespace berth::guest
