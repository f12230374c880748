// A slot's engine process, as any later helper can find it again.
#pragma once

#include <optional>

#include "helper/host.h"

namespace berth::helper {

struct EngineProcess {
  pid_t pid = 0;
  uint64_t watched_memory_mib = 0;  // The guest's size, or 0 if it watches its own memory.
  UniqueFd pidfd;
  UniqueFd network;
};

Result<> RememberEngine(const Slot& slot, pid_t pid, uint64_t watched_memory_mib);

// Nothing if it is not running. An error means that this could not be told.
Result<std::optional<EngineProcess>> FindEngine(const Slot& slot);

}  // namespace berth::helper
