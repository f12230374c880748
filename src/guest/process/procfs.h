// What /proc tells about the other processes.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace berth::guest {

std::vector<pid_t> ListPids();

// Signals every process of a session, whatever its group. False if there was none.
bool SignalSession(pid_t session, int signal);

struct ProcessStatus {
  pid_t pid = 0;
  pid_t session = 0;
  std::string name;
  int64_t resident_bytes = 0;
};

// Nothing if the process has gone.
std::optional<ProcessStatus> ReadProcessStatus(pid_t pid);

}  // namespace berth::guest
