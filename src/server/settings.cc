#include "server/settings.h"

#include <sys/resource.h>

#include <thread>

namespace berth::server {

launch::Limits Settings::DefaultLimits() {
  const int64_t memory_mib = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) >> 20;
  // A launch spends part of its time waiting, so run more of them than there are processors.
  return {.sandboxes = 3500,
          .memory_mib = memory_mib / 10 * 8,
          .launches = std::thread::hardware_concurrency() * 2};
}

// A relayed request takes a second descriptor, and sandboxes need the rest.
size_t Settings::DefaultMaxConnections() {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  return std::clamp<size_t>(descriptors.rlim_max / 4, 16, 10'000);
}

}  // namespace berth::server
