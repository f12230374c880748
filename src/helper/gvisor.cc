// Launching gVisor's runsc.

#include "base/json.h"
#include "helper/network.h"
#include "helper/recipe.h"
#include "wire/guest.h"

namespace berth::helper {
namespace {

// Each slot has a state folder of its own, so the name is free. It must be unique all the same:
// runsc may derive an abstract socket's name from it.
std::string ContainerId(const Slot& slot) { return fmt::format("berth-{}", slot.uid); }

// PID 1 has all that a virtual machine's would. They mean nothing on the host.
json::array GuestCapabilities() {
  constexpr std::string_view kNames =
      "AUDIT_CONTROL AUDIT_READ AUDIT_WRITE BLOCK_SUSPEND CHOWN DAC_OVERRIDE DAC_READ_SEARCH "
      "FOWNER "
      "FSETID IPC_LOCK IPC_OWNER KILL LEASE LINUX_IMMUTABLE MAC_ADMIN MAC_OVERRIDE MKNOD NET_ADMIN "
      "NET_BIND_SERVICE NET_BROADCAST SETFCAP SETGID SETPCAP SETUID SYSLOG SYS_ADMIN SYS_BOOT "
      "SYS_CHROOT SYS_MODULE SYS_NICE SYS_PACCT SYS_PTRACE SYS_RAWIO SYS_RESOURCE SYS_TIME "
      "SYS_TTY_CONFIG WAKE_ALARM";
  json::array capabilities;
  for (const auto name : Split(kNames, ' ')) capabilities.emplace_back(fmt::format("CAP_{}", name));
  return capabilities;
}

json::object Mount(std::string_view type, std::string_view source, std::string_view destination,
                   json::array options) {
  return {{"type", type}, {"source", source}, {"destination", destination}, {"options", options}};
}

json::object Spec(const Slot& slot, const fs::path& image, slot::Size size) {
  const json::array capabilities = GuestCapabilities();
  const json::array only_root = {
      json::object{{"containerID", 0}, {"hostID", slot.uid}, {"size", 1}}};
  json::array namespaces = {json::object{{"type", "network"}, {"path", "/proc/self/ns/net"}}};
  for (const char* type : {"user", "pid", "ipc", "uts", "mount"}) {
    namespaces.push_back(json::object{{"type", type}});
  }
  const json::object process = {
      {"args", json::array{"/.berth/berth-guest", "--init"}},
      {"cwd", "/"},
      {"user", json::object{{"uid", 0}, {"gid", 0}}},
      {"capabilities",
       json::object{
           {"bounding", capabilities}, {"effective", capabilities}, {"permitted", capabilities}}},
      {"rlimits",
       json::array{json::object{{"type", "RLIMIT_NOFILE"}, {"soft", 65536}, {"hard", 65536}}}}};
  const json::array mounts = {
      Mount("proc", "proc", "/proc", {}),
      Mount("tmpfs", "shm", "/dev/shm",
            {"nosuid", "nodev", "mode=1777", fmt::format("size={}m", size.memory_mib / 2)}),
      // This also brings the gofer, without which a file-backed overlay fails.
      Mount("bind", (kAssetFolder / "guest").native(), "/.berth", {"bind", "ro"})};
  return {{"ociVersion", "1.0.2"},
          {"hostname", wire::kHostname},
          {"process", process},
          {"root", json::object{{"path", (slot.folder / "root").native()}}},
          {"mounts", mounts},
          {"linux", json::object{{"namespaces", namespaces},
                                 {"uidMappings", only_root},
                                 {"gidMappings", only_root},
                                 {"cgroupsPath", slot.cgroup.path()}}},
          {"annotations", json::object{{"dev.gvisor.spec.rootfs.source", image.native()},
                                       {"dev.gvisor.spec.rootfs.type", "erofs"},
                                       {"dev.gvisor.spec.rootfs.overlay", "self"},
                                       {"dev.gvisor.spec.rootfs.options",
                                        fmt::format("size={}m", size.disk_mib)}}}};
}

Result<UniqueFd> Runsc(const Slot& slot, std::initializer_list<std::string> command) {
  std::vector<std::string> arguments = {
      kAssetFolder / "runsc",
      "--root=" + (slot.folder / "state").native(),
      "--network=sandbox",
      "--gofer-network-namespace=host",  // The slot's, which the caller is in.
      "--allow-suid",
      "--host-settings=ignore",
      "--restore-spec-validation=ignore",  // A clone has another uid than its snapshot's source.
      "--allow-live-tcp-migration=false"};
  arguments.insert(arguments.end(), command);
  arguments.push_back(ContainerId(slot));
  return RunLogged(std::move(arguments));
}

class GvisorRecipe : public Recipe {
 public:
  Result<Launched> Prepare(const Slot& slot, const fs::path& image, slot::Size size) override {
    TRY(AddVethLink());
    const fs::path root = slot.folder / "root";
    fs::create_directory(root);
    TRY(Check(chown(root.c_str(), slot.uid, slot.uid), "chown {}", root.native()));
    TRY(WriteFile(slot.folder / "config.json", Serialize(Spec(slot, image, size))));

    // runsc shows the guest its cgroup's limits, as they stand at `create`.
    TRY(slot.cgroup.LimitCpu(size.vcpus));
    TRY(slot.cgroup.LimitMemory(size.memory_mib * kMiB));
    // gVisor panics at this limit, so it lies well above the guest's own. A guest process takes
    // about two host tasks.
    TRY(slot.cgroup.LimitTasks(size.memory_mib * 8 + 256));
    const fs::path pid_file = slot.folder / "runsc.pid";
    UniqueFd log = TRY(Runsc(slot, {"create", "--bundle", slot.folder, "--pid-file", pid_file}));
    // gVisor has no OOM killer, and the host's would end the whole sandbox. This headroom gives
    // berth-guest time to kill the culprits, and holds gVisor's own memory.
    TRY(slot.cgroup.LimitMemory((size.memory_mib + std::max(size.memory_mib / 2, 512U)) * kMiB));
    return Launched{.pid = ParseNumber<pid_t>(TRY(ReadFile(pid_file))).value_or(0),
                    .log = std::move(log),
                    .watch_memory = true};
  }

  Result<> Boot(const Slot& slot, slot::Size) override {
    TRY(Runsc(slot, {"start"}));
    return {};
  }

  Result<> Restore(const Slot& slot, const fs::path& snapshot) override {
    TRY(Runsc(slot, {"restore", "--detach", "--bundle", slot.folder, "--image-path", snapshot}));
    return {};
  }

  Result<> Snapshot(const Slot& slot, const fs::path& snapshot) override {
    TRY(Runsc(slot, {"checkpoint", "--image-path", snapshot}));
    // On a full disk runsc can cut the snapshot short and still exit with 0.
    if (fs::space(snapshot).available < 16 * kMiB) {
      return Fail(Code::kDiskFull, "the data folder's disk is full");
    }
    return {};
  }
};

}  // namespace

Result<std::unique_ptr<Recipe>> MakeGvisorRecipe(const Programs& programs) {
  if (Trim(ReadFile("/proc/sys/user/max_user_namespaces").value_or("0")) == "0") {
    return Fail(Code::kUnavailable,
                "gVisor needs user namespaces, which this kernel lacks or has turned off "
                "(sysctl user.max_user_namespaces)");
  }
  TRY(PinAsset(programs.runsc.empty() ? programs.folder / "runsc" : programs.runsc, "runsc"));
  TRY(PinAsset(programs.folder / "berth-guest", "guest/berth-guest"));
  return std::make_unique<GvisorRecipe>();
}

}  // namespace berth::helper
