#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "guest/process/audience.h"
#include "guest/process/input.h"
#include "guest/process/stdio.h"

namespace berth::guest {

// A command that was begun by Start: the leader of a process group, and whatever shares its output.
//
// It ends when the leader has exited and the output has closed. A terminal, and a command that was
// signalled or timed out, end with the leader; what its survivors write later is discarded.
class Process : public std::enable_shared_from_this<Process> {
 public:
  using OnEnd = std::function<void(const Process&, const std::string& end_frame, bool heard)>;

  Process(pid_t pid, std::optional<std::string> tag, json::object config, Stdio::Ends ends,
          OnEnd on_end);

  // Starts the tasks that read its output and that kill it at the deadline.
  void Supervise(TaskSet& tasks, Clock::time_point deadline);
  void Subscribe(std::shared_ptr<Feed> feed);

  // Signals all its process groups, unless the leader has exited. SIGKILL also awaits their end.
  Task<> Stop(int signal);
  // It will not wait for what else holds its output open.
  void EndWithLeader() { ends_with_leader_ = true; }
  Result<> Resize(winsize size);

  void NoteExit(int wait_status);
  // One of its processes, `victim`, is being killed for lack of memory.
  void NoteOutOfMemory(std::string_view victim);

  pid_t pid() const { return pid_; }
  const std::optional<std::string>& tag() const { return tag_; }
  const json::object& config() const { return config_; }
  bool has_terminal() const { return terminal_; }
  Input& input() { return input_; }

 private:
  struct Source {
    std::string_view channel;
    Descriptor descriptor;
    bool enlarged = false;
  };

  // `self` keeps the process alive while these run.
  Task<> Pump(std::shared_ptr<Process> self, Source& source);
  Task<> Expire(std::shared_ptr<Process> self);
  // One read. Returns its size, and closes the source at its end.
  size_t Forward(Source& source);
  void EndIfDone();

  const pid_t pid_;
  const std::optional<std::string> tag_;
  const json::object config_;
  const bool terminal_;
  Input input_;
  std::array<Source, 2> sources_;
  Audience audience_;
  Timer deadline_;
  OnEnd on_end_;

  std::optional<int> wait_status_;
  bool ends_with_leader_ = terminal_;
  bool ended_ = false;
  std::string remark_;
};

}  // namespace berth::guest
