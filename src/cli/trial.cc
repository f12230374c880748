#include "cli/trial.h"

#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "base/defer.h"
#include "base/spawn.h"
#include "server/maintenance.h"
#include "server/server.h"

namespace berth::cli {
namespace {

// In a child, because a server gives up root for good. An error is the last line of its log.
Result<pid_t> RunApart(const UniqueFd& log, const std::function<Result<>()>& work) {
  const pid_t child = fork();
  TRY(Check(child, "start a process"));
  if (child > 0) return child;
  setsid();
  sigset_t none{};
  sigprocmask(SIG_SETMASK, &none, nullptr);
  unsetenv("NOTIFY_SOCKET");
  dup2(log.get(), STDOUT_FILENO);
  dup2(log.get(), STDERR_FILENO);
  const Result<> done = Caught(work);
  if (!done) std::ignore = WriteAll(log.get(), Printable(done.error().message) + "\n");
  _exit(done ? 0 : 1);
}

Result<std::string> StartAndStop(const server::Settings& settings, const UniqueFd& log) {
  const pid_t child = TRY(RunApart(log, [&] { return server::Serve(settings); }));
  while (!fs::exists(settings.data_folder / "env")) {
    if (waitpid(child, nullptr, WNOHANG) != 0) {
      const std::string said = "the server died\n" + TRY(ReadFrom(log.get()));
      return Fail(Code::kUnavailable, "{}", Split(said, '\n').back());
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  kill(child, SIGTERM);
  waitpid(child, nullptr, 0);

  constexpr std::string_view kChoice = " engine: ";
  const std::string said = TRY(ReadFrom(log.get()));
  const size_t at = said.find(kChoice);
  if (at == said.npos) return Fail(Code::kInternal, "the server named no engine");
  return std::string(Cut(said.substr(at + kChoice.size()), '\n').first);
}

}  // namespace

Result<std::string> TryServer(server::Settings settings) {
  // Ctrl-C waits until all is cleared away.
  sigset_t stops{};
  for (const int stop : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&stops, stop);
  sigprocmask(SIG_BLOCK, &stops, nullptr);
  const Defer unblock([&] { sigprocmask(SIG_UNBLOCK, &stops, nullptr); });

  const UniqueFd log = TRY(Own(memfd_create("log", MFD_CLOEXEC), "make a log"));
  // Beside the images by default, which the server then links to and need not copy.
  const char* chosen = getenv("TMPDIR");
  const fs::path parent = chosen && *chosen ? chosen : settings.helper.programs;
  std::string folder = parent / "berth-doctor-XXXXXX";
  if (!mkdtemp(folder.data())) return FailErrno("make a folder in {}", parent.native());

  settings.data_folder = folder;
  settings.listen = "127.0.0.1:0";
  settings.cluster = {};  // It must neither join one, nor claim a bucket.
  settings.bucket = {};
  settings.log_format = "text";
  settings.preload = {"none"};
  settings.limits.warm = 0;
  settings.limits.spares = 0;
  auto choice = StartAndStop(settings, log);
  const bool pruned = Succeeds(TRY(RunApart(log, [&] { return server::Prune(folder); })));
  if (choice && !pruned)
    return Fail(Code::kInternal, "`berth prune --all --data-dir {}` failed", folder);
  fs::remove_all(folder);
  return choice;
}

}  // namespace berth::cli
