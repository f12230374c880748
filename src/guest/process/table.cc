#include "guest/process/table.h"

#include <sys/signalfd.h>
#include <sys/wait.h>

#include <csignal>

#include "guest/process/events.h"
#include "wire/connect.h"

namespace berth::guest {
namespace {

constexpr auto kEndedRetention = 30s;
constexpr size_t kMaxEnded = 1024;

}  // namespace

Result<std::unique_ptr<ProcessTable>> ProcessTable::Create(const Executor& executor) {
  sigset_t signals{};
  sigaddset(&signals, SIGCHLD);
  return std::make_unique<ProcessTable>(
      executor, TRY(Own(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "watch for SIGCHLD")));
}

ProcessTable::ProcessTable(const Executor& executor, UniqueFd child_signals)
    : child_signals_(executor, child_signals.Release()), tasks_(executor) {
  tasks_.Spawn(Reap());
}

std::shared_ptr<Process> ProcessTable::Add(pid_t pid, std::optional<std::string> tag,
                                           json::object config, Stdio::Ends ends,
                                           Clock::time_point deadline) {
  auto process = std::make_shared<Process>(pid, std::move(tag), std::move(config), std::move(ends),
                                           std::bind_front(&ProcessTable::Retire, this));
  running_[pid] = process;
  process->Supervise(tasks_, deadline);
  return process;
}

Result<std::shared_ptr<Process>> ProcessTable::Find(const Selector& selector) const {
  for (const auto& [pid, process] : running_) {
    if (selector.Matches(pid, process->tag())) return process;
  }
  if (selector.pid) return Fail(Code::kNotFound, "process with pid {} not found", *selector.pid);
  return Fail(Code::kNotFound, "process with tag '{}' not found", selector.tag.value_or(""));
}

std::optional<std::string> ProcessTable::Replay(const Selector& selector) const {
  for (const Ended& ended : ended_) {
    if (Clock::now() > ended.time + kEndedRetention) break;
    if (selector.Matches(ended.pid, ended.tag)) return StartFrame(ended.pid) + ended.end_frame;
  }
  return std::nullopt;
}

Task<> ProcessTable::Reap() {
  while (true) {
    signalfd_siginfo ignored;
    if (std::get<0>(co_await child_signals_.async_read_some(
            asio::buffer(&ignored, sizeof ignored), kAwait)) == asio::error::operation_aborted) {
      co_return;
    }
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (const auto found = running_.find(pid); found != running_.end()) {
        const std::shared_ptr<Process> process = found->second;  // It may leave the table.
        process->NoteExit(status);
      }
    }
  }
}

void ProcessTable::Retire(const Process& process, const std::string& end_frame, bool heard) {
  if (!heard && unheard_ends_.size() < kMaxEnded) {
    unheard_ends_[std::to_string(process.pid())] = end_frame.substr(wire::kPrefixBytes);
  }
  ended_.push_front({process.pid(), process.tag(), end_frame, Clock::now()});
  if (ended_.size() > kMaxEnded) ended_.pop_back();
  // A command that outlived its whole group may have lost its pid to a later one.
  const auto found = running_.find(process.pid());
  if (found != running_.end() && found->second.get() == &process) running_.erase(found);
}

}  // namespace berth::guest
