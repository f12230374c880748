#include "guest/process/procfs.h"

#include <csignal>

#include "base/fd.h"
#include "base/text.h"
#include "guest/directory.h"

namespace berth::guest {

std::vector<pid_t> ListPids() {
  std::vector<pid_t> pids;
  for (const Child& child : ReadDirectory("/proc").value_or(std::vector<Child>())) {
    if (const auto pid = ParseNumber<pid_t>(child.name)) pids.push_back(*pid);
  }
  return pids;
}

bool SignalSession(pid_t session, int signal) {
  // The leader's group goes first and at once, so that none of it escapes by forking.
  bool found = kill(-session, signal) == 0;
  for (const pid_t pid : ListPids()) {
    if (getsid(pid) == session && getpgid(pid) != session) found |= kill(pid, signal) == 0;
  }
  return found;
}

std::optional<ProcessStatus> ReadProcessStatus(pid_t pid) {
  // Counted from the field after the name, which may itself hold spaces and brackets.
  constexpr size_t kSessionField = 3;
  constexpr size_t kResidentPagesField = 21;
  const std::string line = ReadFile(fmt::format("/proc/{}/stat", pid)).value_or("");
  const size_t name_begin = line.find('(') + 1;
  const size_t name_end = line.rfind(')');
  const auto fields = Split(std::string_view(line).substr(name_end + 1), ' ');
  if (fields.size() <= kResidentPagesField) return std::nullopt;
  return ProcessStatus{
      .pid = pid,
      .session = ParseNumber<pid_t>(fields[kSessionField]).value_or(0),
      .name = line.substr(name_begin, name_end - name_begin),
      .resident_bytes =
          ParseNumber<int64_t>(fields[kResidentPagesField]).value_or(0) * getpagesize()};
}

}  // namespace berth::guest
