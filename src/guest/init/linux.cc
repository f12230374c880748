// On Linux, commands live in a cgroup, and the daemon outside it.
//
// Linux's own OOM killer acts only after long thrashing, and does not say whose command it hit. So
// memory.high holds commands back short of it, and the daemon does the killing, as on gVisor.
#include <fcntl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/meminfo.h"
#include "base/text.h"
#include "guest/init/kernel.h"
#include "guest/network.h"

namespace berth::guest {
namespace {

const fs::path kCommandsCgroup = "/sys/fs/cgroup/commands";
constexpr int64_t kTasksPerMib = 2;
constexpr int64_t kDaemonBytes = 8 << 20;
// Below memory.high at least this much is page cache, so nothing is held back for good.
constexpr int64_t kCacheBytes = 8 << 20;

class Linux : public Kernel {
 public:
  Linux(int64_t limit_bytes, UniqueFd procs, UniqueFd events)
      : limit_bytes_(limit_bytes), procs_(std::move(procs)), events_(std::move(events)) {}

  // Joining ignores pids.max, so a shell can always get in to clean up.
  Result<int> AdmitCommand() override { return procs_.get(); }

  uint64_t FreeBytes() override { return std::max<int64_t>(-ExcessBytes(), 0); }

  int64_t ExcessBytes() override {
    const std::string counters = ReadFile(kCommandsCgroup / "memory.stat").value_or("");
    int64_t held = -Counter(counters, "slab_reclaimable");
    for (const char* name : {"anon", "shmem", "kernel", "sock"}) held += Counter(counters, name);
    return held - limit_bytes_;
  }

  Task<> WaitForPressure() override {
    // The file raises an exception from each change until it is read again.
    std::array<char, 256> discarded;
    std::ignore = pread(events_.get(), discarded.data(), discarded.size(), 0);
    Descriptor events(co_await asio::this_coro::executor, fcntl(events_.get(), F_DUPFD_CLOEXEC, 0));
    co_await events.async_wait(Descriptor::wait_error, kAwait);
  }

  void DropCaches() override {
    sync();
    std::ignore = WriteFile("/proc/sys/vm/drop_caches", "1");
  }

  void CutConnections() override { CutOutboundConnections(); }

 private:
  int64_t limit_bytes_;
  UniqueFd procs_;
  UniqueFd events_;
};

}  // namespace

Result<std::unique_ptr<Kernel>> SetUpLinux() {
  TRY(WriteFile(kCommandsCgroup.parent_path() / "cgroup.subtree_control", "+pids +memory"));
  TRY(Check(mkdir(kCommandsCgroup.c_str(), 0755), "create {}", kCommandsCgroup.native()));
  const MemoryInfo memory = TRY(MemoryInfo::Read());
  const int64_t high_bytes = memory.available_bytes - kDaemonBytes;
  TRY(WriteFile(kCommandsCgroup / "memory.high", std::to_string(high_bytes)));
  TRY(WriteFile(kCommandsCgroup / "pids.max",
                std::to_string(kTasksPerMib * (memory.total_bytes >> 20))));
  return std::make_unique<Linux>(high_bytes - kCacheBytes,
                                 TRY(Open(kCommandsCgroup / "cgroup.procs", O_WRONLY)),
                                 TRY(Open(kCommandsCgroup / "memory.events", O_RDONLY)));
}

}  // namespace berth::guest
