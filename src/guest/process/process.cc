#include "guest/process/process.h"

#include <fcntl.h>

#include <csignal>

#include "guest/process/events.h"
#include "guest/process/procfs.h"

namespace berth::guest {
namespace {

constexpr size_t kDefaultPipeBytes = 64 * 1024;
constexpr size_t kReadBytes = 256 * 1024;
constexpr size_t kLargestPipeBytes = 1 << 20;
constexpr auto kKillPatience = 2s;

}  // namespace

Process::Process(pid_t pid, std::optional<std::string> tag, json::object config, Stdio::Ends ends,
                 OnEnd on_end)
    : pid_(pid),
      tag_(std::move(tag)),
      config_(std::move(config)),
      terminal_(ends.terminal),
      input_(std::move(ends.input)),
      sources_{{{terminal_ ? "pty" : "stdout", std::move(ends.output)},
                {"stderr", std::move(ends.errors)}}},
      audience_(sources_[0].descriptor.get_executor()),
      deadline_(sources_[0].descriptor.get_executor()),
      on_end_(std::move(on_end)) {}

void Process::Supervise(TaskSet& tasks, Clock::time_point deadline) {
  for (Source& source : sources_) tasks.Spawn(Pump(shared_from_this(), source));
  if (deadline == Clock::time_point::max()) return;
  deadline_.expires_at(deadline);
  tasks.Spawn(Expire(shared_from_this()));
}

void Process::Subscribe(std::shared_ptr<Feed> feed) {
  feed->Push(StartFrame(pid_));
  audience_.Add(std::move(feed));
}

Task<> Process::Pump(std::shared_ptr<Process> /*self*/, Source& source) {
  while (source.descriptor.is_open()) {
    co_await source.descriptor.async_wait(Descriptor::wait_read, kAwait);
    co_await audience_.WaitForRoom();
    Forward(source);
  }
  EndIfDone();
}

size_t Process::Forward(Source& source) {
  if (!source.descriptor.is_open()) return 0;
  static std::array<char, kReadBytes> buffer;
  const int fd = source.descriptor.native_handle();
  const ssize_t size = read(fd, buffer.data(), buffer.size());
  if (size <= 0) {
    if (size == 0 || errno != EAGAIN) source.descriptor.close();  // A terminal ends with EIO.
    return 0;
  }
  // Only the few commands that fill their pipe pay for a larger one.
  if (std::cmp_greater_equal(size, kDefaultPipeBytes / 2) &&
      !std::exchange(source.enlarged, true)) {
    fcntl(fd, F_SETPIPE_SZ, kLargestPipeBytes);
  }
  if (!audience_.empty()) {
    audience_.Send(DataFrame(source.channel, std::string_view(buffer.data(), size)));
  }
  return size;
}

Task<> Process::Expire(std::shared_ptr<Process> /*self*/) {
  if (ended_) co_return;
  const auto [cancelled] = co_await deadline_.async_wait(kAwait);
  if (!cancelled) co_await Stop(SIGKILL);
}

Task<> Process::Stop(int signal) {
  EndWithLeader();
  if (wait_status_) co_return EndIfDone();
  // Stopped, a fork bomb cannot starve the search, and parents stay to show who their children are.
  if (signal == SIGKILL) kill(-pid_, SIGSTOP);
  std::set<pid_t> groups = GroupsOf(pid_);
  const Clock::time_point limit = Clock::now() + kKillPatience;
  for (Clock::duration pause = 1ms; Clock::now() < limit; pause *= 2) {
    std::erase_if(groups, [&](pid_t group) { return kill(-group, signal) < 0; });
    if (groups.empty() || signal != SIGKILL) break;
    co_await Sleep(pause);
  }
}

Result<> Process::Resize(winsize size) {
  if (!terminal_) return Fail(Code::kInternal, "process {} has no terminal", pid_);
  return Check(ioctl(input_.fd(), TIOCSWINSZ, &size), "resize the terminal");
}

void Process::NoteExit(int wait_status) {
  if (!wait_status_) wait_status_ = wait_status;  // A later process may have reused the pid.
  EndIfDone();
}

void Process::NoteOutOfMemory(std::string_view victim) {
  remark_ = "the sandbox ran out of memory";
  const std::string line = fmt::format("Out of memory: killed {}", victim);
  audience_.Send(terminal_ ? DataFrame("pty", line + "\r\n") : DataFrame("stderr", line + "\n"));
}

void Process::EndIfDone() {
  const bool output_open = sources_[0].descriptor.is_open() || sources_[1].descriptor.is_open();
  if (ended_ || !wait_status_ || (output_open && !ends_with_leader_)) return;
  ended_ = true;
  // What the leader wrote is all there by now, but survivors could add to it for ever.
  for (Source& source : sources_) {
    for (size_t total = 0, size = 1; size > 0 && total < kLargestPipeBytes; total += size) {
      size = Forward(source);
    }
  }
  const std::string end_frame = EndFrame(*wait_status_, remark_);
  const bool heard = audience_.Listening();
  audience_.Send(end_frame);
  audience_.Dismiss(Ok());
  input_.Abort();
  deadline_.cancel();
  on_end_(*this, end_frame, heard);
}

}  // namespace berth::guest
