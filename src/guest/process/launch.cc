#include "guest/process/launch.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "base/spawn.h"
#include "guest/directory.h"

namespace berth::guest {
namespace {

constexpr size_t kMaxArgumentBytes = 128 * 1024 - 1;  // Linux's MAX_ARG_STRLEN, less the NUL.
constexpr int kScriptFd = 9;                          // The highest that every shell can name.

// Everything that the child needs, since it shares our memory and so must not allocate.
struct Plan {
  const Program& program;
  const Stdio& stdio;
  int cgroup_procs;
  int script;
  bool changes_user;
  std::vector<std::string> paths;
  std::vector<char*> arguments;
  std::vector<char*> environment;

  // Set by a child that could not get as far as running the program.
  const char* failed_step = nullptr;
  int error_number = 0;
};

// Returns the step that failed, or null.
const char* PrepareChild(const Plan& plan) {
  if (plan.cgroup_procs >= 0 && write(plan.cgroup_procs, "0", 1) < 0) return "join the cgroup";
  // Only a terminal gets a session. That orphans the group, and gVisor hangs up an orphaned group
  // whenever one member ends while another is stopped.
  if ((plan.stdio.ours.terminal ? setsid() : setpgid(0, 0)) < 0) return "start a process group";
  for (int number = 0; number < 3; ++number) {
    if (dup2(plan.stdio.theirs[number].get(), number) < 0) return "pass a descriptor";
  }
  if (plan.script >= 0 && dup2(plan.script, kScriptFd) < 0) return "pass the script";
  if (plan.stdio.ours.terminal && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0) return "take the terminal";
  // Raw calls: glibc's would change the user of the parent's threads too.
  if (const User& user = plan.program.user;
      plan.changes_user &&
      (syscall(SYS_setgroups, user.groups.size(), user.groups.data()) < 0 ||
       syscall(SYS_setgid, user.gid) < 0 || syscall(SYS_setuid, user.uid) < 0)) {
    return "become the user";
  }
  if (chdir(plan.program.directory.c_str()) < 0 && (!plan.program.at_home || chdir("/") < 0)) {
    return "enter the directory";
  }
  const sigset_t none{};
  sigprocmask(SIG_SETMASK, &none, nullptr);
  return nullptr;
}

int RunChild(void* argument) {
  Plan& plan = *static_cast<Plan*>(argument);
  plan.failed_step = PrepareChild(plan);
  int reason = plan.failed_step == nullptr ? ENOENT : errno;
  for (size_t i = 0; plan.failed_step == nullptr && i < plan.paths.size(); ++i) {
    execve(plan.paths[i].c_str(), plan.arguments.data(), plan.environment.data());
    if (errno != ENOENT && errno != ENOTDIR) reason = errno;
    if (reason == E2BIG) plan.failed_step = "pass the arguments and variables";
  }
  plan.error_number = reason;
  const auto piece = [](const char* text) { return iovec{const_cast<char*>(text), strlen(text)}; };
  const std::array line = {piece(plan.arguments[0]), piece(": "), piece(strerrordesc_np(reason)),
                           piece("\n")};
  if (plan.failed_step == nullptr) std::ignore = writev(STDERR_FILENO, line.data(), line.size());
  return reason == ENOENT ? 127 : 126;
}

// A shell's `-c` script that is too long for an argument goes into a file, which the shell sources.
Result<UniqueFd> DivertLongScript(std::vector<std::string>& arguments) {
  if (arguments.size() < 3 || arguments.back().size() <= kMaxArgumentBytes ||
      arguments.end()[-2] != "-c" || !arguments.front().ends_with("sh")) {
    return UniqueFd();
  }
  const UniqueFd file = TRY(Own(memfd_create("command", MFD_CLOEXEC), "store the command"));
  TRY(WriteAll(file.get(), fmt::format("exec {}<&-; ", kScriptFd)));
  TRY(WriteAll(file.get(), arguments.back()));
  arguments.back() = fmt::format(". /proc/self/fd/{}", kScriptFd);
  // Any number but kScriptFd, which dup2 would leave to be closed on exec.
  return Own(fcntl(file.get(), F_DUPFD_CLOEXEC, kScriptFd + 1), "store the command");
}

std::vector<std::string> PathsToTry(const Program& program) {
  const std::string& name = program.arguments.front();
  const auto search = program.variables.find("PATH");
  if (name.contains('/') || search == program.variables.end()) return {name};
  std::vector<std::string> paths;
  for (const auto folder : Split(search->second, ':')) paths.push_back(JoinPath(folder, name));
  return paths;
}

Result<std::vector<std::string>> Assignments(const StringMap& variables) {
  std::vector<std::string> assignments;
  for (const auto& [name, value] : variables) {
    if (name.empty() || name.contains('=')) {
      return Fail(Code::kInvalidArgument, "'{}' is not a variable's name", name);
    }
    assignments.push_back(fmt::format("{}={}", name, value));
  }
  return assignments;
}

Result<std::vector<char*>> CheckedCStrings(const std::vector<std::string>& strings) {
  if (std::ranges::any_of(strings, [](const auto& string) { return string.contains('\0'); })) {
    return Fail(Code::kInvalidArgument, "an argument or variable contains a NUL character");
  }
  return CStrings(strings);
}

}  // namespace

Result<pid_t> Launch(Program program, const Stdio& stdio, int cgroup_procs) {
  if (const size_t size = program.arguments.front().size(); size == 0 || size >= PATH_MAX) {
    return Fail(Code::kInvalidArgument, "'cmd' must be 1 to {} bytes long", PATH_MAX - 1);
  }
  static const uid_t own_uid = geteuid();
  const UniqueFd script = TRY(DivertLongScript(program.arguments));
  std::vector<std::string> assignments = TRY(Assignments(program.variables));
  Plan plan{.program = program,
            .stdio = stdio,
            .cgroup_procs = cgroup_procs,
            .script = script.get(),
            .changes_user = own_uid == 0 || own_uid != program.user.uid,
            .paths = PathsToTry(program),
            .arguments = TRY(CheckedCStrings(program.arguments)),
            .environment = TRY(CheckedCStrings(assignments))};

  alignas(16) std::array<char, 32 * 1024> stack;
  const pid_t pid = clone(RunChild, stack.end(), CLONE_VM | CLONE_VFORK | SIGCHLD, &plan);
  TRY(Check(pid, "cannot start a process"));
  if (plan.failed_step == nullptr) return pid;
  if (plan.error_number == ENOENT || plan.error_number == ENOTDIR) {
    return Fail(Code::kInvalidArgument, "cwd '{}' does not exist", program.directory);
  }
  return FailWithErrno(plan.error_number,
                       fmt::format("cannot {} for '{}' in '{}'", plan.failed_step,
                                   program.arguments.front(), program.directory));
}

void PrepareToLaunch() {
  // Pipes must not land on the numbers that they are to be moved to.
  for (int number = 0; number < 3; ++number) {
    if (fcntl(number, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
  close_range(3, ~0U, CLOSE_RANGE_CLOEXEC);
  umask(022);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  for (int number = 1; number < NSIG; ++number) signal(number, SIG_DFL);
  sigset_t blocked{};
  sigaddset(&blocked, SIGCHLD);
  sigaddset(&blocked, SIGPIPE);
  sigprocmask(SIG_SETMASK, &blocked, nullptr);
}

}  // namespace berth::guest
