#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "guest/process/process.h"

namespace berth::guest {

// Names a process by its pid or else its tag.
struct Selector {
  bool Matches(pid_t other_pid, const std::optional<std::string>& other_tag) const {
    return pid ? *pid == other_pid : tag == other_tag;
  }

  std::optional<int64_t> pid;
  std::optional<std::string> tag;
};

// The commands that run, and those that have just ended. It also reaps every child of the daemon,
// so there can be only one, and SIGCHLD must be blocked.
class ProcessTable {
 public:
  static Result<std::unique_ptr<ProcessTable>> Create(const Executor& executor);
  ProcessTable(const Executor& executor, UniqueFd child_signals);

  std::shared_ptr<Process> Add(pid_t pid, std::optional<std::string> tag, json::object config,
                               Stdio::Ends ends, Clock::time_point deadline);
  Result<std::shared_ptr<Process>> Find(const Selector& selector) const;
  // The start and end frames of a command that ended a short while ago.
  std::optional<std::string> Replay(const Selector& selector) const;
  // For wire::Report.
  StringMap TakeUnheardEnds() { return std::exchange(unheard_ends_, {}); }
  const std::map<pid_t, std::shared_ptr<Process>>& running() const { return running_; }

 private:
  struct Ended {
    pid_t pid;
    std::optional<std::string> tag;
    std::string end_frame;
    Clock::time_point time;
  };

  Task<> Reap();
  void Retire(const Process& process, const std::string& end_frame, bool heard);

  Descriptor child_signals_;
  std::map<pid_t, std::shared_ptr<Process>> running_;
  std::deque<Ended> ended_;  // The newest first.
  StringMap unheard_ends_;
  TaskSet tasks_;
};

}  // namespace berth::guest
