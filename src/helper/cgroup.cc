#include "helper/cgroup.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/eventfd.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <chrono>
#include <csignal>
#include <functional>
#include <thread>

#include "base/text.h"
#include "base/time.h"
#include "slot/protocol.h"

namespace berth::helper {
namespace {

constexpr const char* kRoot = "/sys/fs/cgroup";

std::vector<const char*> Controllers(bool v2) {
  if (v2) return {"memory", "cpu", "pids"};
  return {"memory", "cpu", "cpuacct", "pids"};
}

std::vector<std::string> Subfolders(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(folder, absent)) {
    if (entry.is_directory(absent)) names.push_back(entry.path().filename());
  }
  return names;
}

Result<> WhileBusy(const std::function<Result<>()>& attempt) {
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  while (true) {
    Result<> done = attempt();
    if (done || done.error().error_number != EBUSY || std::chrono::steady_clock::now() > deadline)
      return done;
    std::this_thread::sleep_for(5ms);
  }
}

}  // namespace

Result<Cgroup> Cgroup::Top(std::string_view name) {
  struct statfs status{};
  const bool v2 = statfs(kRoot, &status) == 0 && status.f_type == CGROUP2_SUPER_MAGIC;
  const Cgroup root("", v2);
  for (const char* controller : Controllers(v2)) {
    const bool usable =
        v2 ? root.Set("cgroup.subtree_control", fmt::format("+{}", controller)).has_value()
           : access((root.Folder(controller) / "tasks").c_str(), W_OK) == 0;
    if (!usable) {
      return Fail(Code::kUnavailable, "the cgroup controller '{}' is missing or read-only under {}",
                  controller, kRoot);
    }
  }
  return root.Child(name);
}

Cgroup Cgroup::Child(std::string_view name) const {
  return {fmt::format("{}/{}", path_, name), v2_};
}

fs::path Cgroup::Folder(std::string_view controller) const {
  return v2_ ? kRoot + path_ : fmt::format("{}/{}{}", kRoot, controller, path_);
}

Result<> Cgroup::Set(std::string_view file, std::string_view value) const {
  return WriteFile(Folder(Cut(file, '.').first) / file, value);
}

Result<> Cgroup::Create() const {
  for (const char* controller : Controllers(v2_)) {
    const fs::path folder = Folder(controller);
    if (v2_) {
      TRY(WriteFile(folder.parent_path() / "cgroup.subtree_control",
                    fmt::format("+{}", controller)));
    }
    if (mkdir(folder.c_str(), 0755) < 0 && errno != EEXIST) {
      return FailErrno("create {}", folder.native());
    }
  }
  return {};
}

Result<> Cgroup::LimitMemory(uint64_t bytes) const {
  const std::string limit = std::to_string(bytes);
  // Swap would be a way round the limit, and would write guests' memory to disk. A kernel without
  // swap accounting has no such file.
  std::ignore = v2_ ? Set("memory.swap.max", "0") : Set("memory.swappiness", "0");
  // v1 refuses to lower it for as long as the cache is waiting for the disk.
  return WhileBusy([&] { return Set(v2_ ? "memory.max" : "memory.limit_in_bytes", limit); });
}

Result<> Cgroup::LimitCpu(uint32_t cores) const {
  constexpr uint64_t kDefaultPeriodMicroseconds = 100'000;
  return Set(v2_ ? "cpu.max" : "cpu.cfs_quota_us",
             std::to_string(cores * kDefaultPeriodMicroseconds));
}

Result<> Cgroup::LimitTasks(uint32_t count) const { return Set("pids.max", std::to_string(count)); }

Result<UniqueFd> Cgroup::OpenMemoryUse() const {
  return Open(Folder("memory") / (v2_ ? "memory.current" : "memory.usage_in_bytes"), O_RDONLY);
}

Result<UniqueFd> Cgroup::OpenMemoryStat() const {
  return Open(Folder("memory") / "memory.stat", O_RDONLY);
}

Result<UniqueFd> Cgroup::OpenCpuUse() const {
  return Open(Folder("cpuacct") / (v2_ ? "cpu.stat" : "cpuacct.usage"), O_RDONLY);
}

Result<int64_t> Cgroup::HeldBytes() const {
  return slot::HeldBytes(TRY(OpenMemoryUse()).get(), TRY(OpenMemoryStat()).get());
}

bool Cgroup::RanOutOfMemory() const {
  const auto events = ReadFile(Folder("memory") / (v2_ ? "memory.events" : "memory.oom_control"));
  return Counter(events.value_or(""), "oom_kill") > 0;
}

Result<bool> Cgroup::PlaceMemoryAlarm(uint64_t bytes) const {
  const uint64_t held = TRY(HeldBytes());
  TRY(Set("memory.high", std::to_string(std::max(bytes, held) + 64 * kMiB)));
  return held > bytes;
}

Result<UniqueFd> Cgroup::WatchMemory(uint64_t bytes) const {
  const fs::path folder = Folder("memory");
  if (v2_) {
    TRY(PlaceMemoryAlarm(bytes));
    return Open(folder / "memory.events", O_RDONLY);
  }
  UniqueFd events = TRY(Own(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create an eventfd"));
  const auto watch = [&](const char* file, const auto& level) -> Result<> {
    const UniqueFd watched = TRY(Open(folder / file, O_RDONLY));
    return WriteFile(folder / "cgroup.event_control",
                     fmt::format("{} {} {}", events.get(), watched.get(), level));
  };
  // A threshold signals only as it is crossed, and use can rest above one for good. So there are
  // several up to the limit, where reclaiming page cache is the only sign of growth.
  constexpr uint64_t kThresholds = 4;
  const std::string limit = TRY(ReadFile(folder / "memory.limit_in_bytes"));
  const uint64_t step = (ParseNumber<uint64_t>(Trim(limit)).value_or(bytes) - bytes) / kThresholds;
  for (uint64_t i = 0; i < kThresholds; ++i) TRY(watch("memory.usage_in_bytes", bytes + i * step));
  TRY(watch("memory.pressure_level", "low,local"));
  return events;
}

Result<> Cgroup::Join() const {
  for (const char* controller : Controllers(v2_)) {
    TRY(WriteFile(Folder(controller) / "cgroup.procs", "0"));
    if (v2_) break;
  }
  return {};
}

std::vector<pid_t> Cgroup::Processes() const {
  const std::string list = ReadFile(Folder("pids") / "cgroup.procs").value_or("");
  std::vector<pid_t> pids;
  for (const auto line : Split(list, '\n')) {
    // One in a pid namespace that we cannot see is listed as 0.
    if (const pid_t pid = ParseNumber<pid_t>(line).value_or(0)) pids.push_back(pid);
  }
  return pids;
}

std::vector<std::string> Cgroup::Children() const { return Subfolders(Folder("memory")); }

void Cgroup::Kill() const {
  for (const pid_t pid : Processes()) kill(pid, SIGKILL);
}

Result<> Cgroup::Destroy() const {
  // On v1, engines also make the group in hierarchies that Berth has no use for.
  for (const auto& hierarchy : v2_ ? std::vector<std::string>(1) : Subfolders(kRoot)) {
    const fs::path folder = Folder(hierarchy);
    TRY(WhileBusy([&]() -> Result<> {
      if (rmdir(folder.c_str()) == 0 || errno == ENOENT) return {};
      Failure failure = FailErrno("remove {}", folder.native());
      Kill();
      return failure;
    }));
  }
  return {};
}

Result<> MountHiddenCgroups() {
  if (!fs::is_empty(kRoot)) return {};
  TRY(Check(mount("tmpfs", kRoot, "tmpfs", 0, "mode=755"), "mount {}", kRoot));
  const std::string mounts = TRY(ReadFile("/proc/1/mountinfo"));
  for (const auto line : Split(mounts, '\n')) {
    const auto fields = Split(line, ' ');
    const fs::path point = fields.at(4);
    const std::string type(fields.at(fields.size() - 3));
    if (!type.starts_with("cgroup") || !point.native().starts_with(kRoot)) continue;
    fs::create_directory(point);
    // With the same options, because mounting cgroup2 sets them for the whole machine.
    TRY(Check(mount("cgroup", point.c_str(), type.c_str(), 0, std::string(fields.back()).c_str()),
              "mount {}", point.native()));
    const std::string joined = point.filename();  // Such as "cpu,cpuacct".
    for (const auto controller : Split(joined, ',')) {
      if (controller != joined) fs::create_symlink(joined, point.parent_path() / controller);
    }
  }
  return {};
}

}  // namespace berth::helper
