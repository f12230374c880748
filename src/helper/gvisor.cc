// Launching gVisor's runsc.
#include <fcntl.h>
#include <sys/mman.h>

#include "base/json.h"
#include "helper/artifacts.h"
#include "helper/engine_process.h"
#include "helper/erofs.h"
#include "helper/manifest.h"
#include "helper/network.h"
#include "helper/recipe.h"
#include "helper/sentry.h"
#include "helper/sparse.h"
#include "wire/guest.h"

namespace berth::helper {
namespace {

constexpr const char* kGuestImage = "guest.erofs";
constexpr uint64_t kHeapPerStateByte = 64;  // What the sentry needs to decode a checkpoint.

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

// Only Berth's build of runsc can do without the gofer, which a folder brings. So the operator's
// own has no image, and nor have the kits of snapshots that were saved with one.
json::object GuestMount(const fs::path& kit) {
  return fs::exists(kit / kGuestImage)
             ? Mount("erofs", (kit / kGuestImage).native(), "/.berth", {"ro"})
             : Mount("bind", (kit / "guest").native(), "/.berth", {"bind", "ro"});
}

json::object Spec(const Slot& slot, slot::Size size) {
  const fs::path image = fs::canonical(slot.image() / kImageFile);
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
      GuestMount(fs::canonical(slot.kit()))};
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

Result<UniqueFd> Runsc(const Slot& slot, const std::vector<std::string>& command) {
  std::vector<std::string> arguments = {
      slot.kit() / "runsc",
      "--root=" + (slot.folder / "state").native(),
      "--network=sandbox",
      "--gofer-network-namespace=host",  // The slot's, which the caller is in.
      "--allow-suid",
      "--host-settings=ignore",
      "--restore-spec-validation=ignore",  // A clone has another uid than its snapshot's source.
      "--allow-live-tcp-migration=false"};
  arguments.insert(arguments.end(), command.begin(), command.end());
  arguments.push_back(ContainerId(slot));
  // The sentry inherits none of these, and a gofer the first two. It makes little garbage, and Go
  // would wake it every two minutes.
  return RunLogged(std::move(arguments), {"GOGC=off", "GOMEMLIMIT=64MiB", "GOMAXPROCS=1"});
}

// Has the sentry write a checkpoint's `files`, which are in the order that `method` takes them.
Result<> Checkpoint(const Slot& slot, std::string_view method, json::object options,
                    const fs::path& folder, std::vector<const char*> files) {
  fs::create_directory(folder);
  // On a full disk the sentry can cut a stream short and report success. So it writes the streams,
  // which are small, to memory, and only the pages, whose writes it checks, to disk.
  std::vector<UniqueFd> streams;
  std::vector<int> descriptors;
  for (const char* name : files) {
    streams.push_back(TRY(Own(memfd_create(name, MFD_CLOEXEC), "create a checkpoint")));
    descriptors.push_back(streams.back().get());
  }
  const UniqueFd pages = TRY(Open(folder / "pages.img", O_RDWR | O_CREAT | O_EXCL));
  descriptors.push_back(pages.get());
  TRY(TRY(Sentry::Open(slot)).Call(method, std::move(options), descriptors));
  for (size_t i = 0; i < files.size(); ++i) {
    TRY(CopyData(streams[i].get(), TRY(Open(folder / files[i], O_WRONLY | O_CREAT)).get()));
  }
  return {};
}

// gVisor has no OOM killer, and the host's would end the whole sandbox. This headroom gives
// berth-guest time to kill the culprits, and holds gVisor's own memory.
uint64_t HardLimit(uint64_t memory_mib) {
  return (memory_mib + std::max<uint64_t>(memory_mib / 2, 512)) * kMiB;
}

// The sentry's own, since a guest's memory is shared.
uint64_t HeapBytes(pid_t sentry) {
  const std::string text = ReadFile(fmt::format("/proc/{}/statm", sentry)).value_or("0 0 0");
  const auto pages = [&](size_t at) {
    return ParseNumber<uint64_t>(Split(text, ' ').at(at)).value();
  };
  return (pages(1) - pages(2)) * getpagesize();
}

// Saving or restoring takes the sentry several times the heap that holds its state, which with
// 100,000 files is past its limit. `state_bytes` is the size of a checkpoint that it will read.
Result<> WithMoreMemory(const Slot& slot, uint64_t state_bytes,
                        const std::function<Result<>()>& work) {
  const auto engine = TRY(FindEngine(slot));
  if (!engine) return Fail(Code::kInternal, "gVisor has exited");
  const uint64_t limit = HardLimit(engine->watched_memory_mib);
  const uint64_t more = 4 * HeapBytes(engine->pid) + kHeapPerStateByte * state_bytes;
  if (more < 128 * kMiB) return work();  // The usual headroom will do.
  const uint64_t raised = limit + std::min(more, 4 * limit);
  TRY(slot.cgroup.LimitMemory(raised));
  std::ignore = slot.cgroup.PlaceMemoryAlarm(raised);  // Only v2 has one, and it throttles.
  Result<> done = Caught(work);
  std::ignore = slot.cgroup.PlaceMemoryAlarm(engine->watched_memory_mib * kMiB);
  // Another build of runsc keeps its garbage for a while, and would die of a lower limit.
  const uint64_t held = TRY(slot.cgroup.HeldBytes()) + 64 * kMiB;
  TRY(slot.cgroup.LimitMemory(std::clamp(held, limit, raised)));
  return done;
}

// `command` is one that creates the sandbox.
Result<Launched> Launch(const Slot& slot, slot::Size size, std::vector<std::string> command) {
  TRY(AddVethLink());
  const fs::path root = slot.folder / "root";
  fs::create_directory(root);
  TRY(Check(chown(root.c_str(), slot.uid, slot.uid), "chown {}", root.native()));
  TRY(WriteFile(slot.folder / "config.json", Serialize(Spec(slot, size))));

  // runsc shows the guest its cgroup's limits, as they stand at `create`.
  TRY(slot.cgroup.LimitCpu(size.vcpus));
  TRY(slot.cgroup.LimitMemory(size.memory_mib * kMiB));
  // gVisor panics at this limit, so it lies well above the guest's own. A guest process takes
  // about two host tasks.
  TRY(slot.cgroup.LimitTasks(size.memory_mib * 8 + 256));
  const fs::path pid_file = slot.folder / "runsc.pid";
  command.insert(command.end(), {"--bundle", slot.folder, "--pid-file", pid_file});
  UniqueFd log = TRY(Runsc(slot, command));
  const std::string id = ContainerId(slot);
  fs::create_hard_link(root / (".gvisor.filestore." + id), slot.disk());
  fs::create_hard_link(slot.folder / fmt::format("state/runsc-{}.sock", id), ControlSocket(slot));
  TRY(slot.cgroup.LimitMemory(HardLimit(size.memory_mib)));
  return Launched{.pid = ParseNumber<pid_t>(TRY(ReadFile(pid_file))).value_or(0),
                  .log = std::move(log),
                  .watch_memory = true};
}

class GvisorRecipe : public Recipe {
 public:
  Result<std::string> Install(const Programs& programs) override {
    if (Trim(ReadFile("/proc/sys/user/max_user_namespaces").value_or("0")) == "0") {
      return Fail(Code::kUnavailable,
                  "gVisor needs user namespaces, which this kernel lacks or has turned off "
                  "(sysctl user.max_user_namespaces)");
    }
    const fs::path guest = programs.folder / "berth-guest";
    if (!programs.runsc.empty())
      return StoreKit({{"runsc", programs.runsc}, {"guest/berth-guest", guest}});
    return StoreKit({{kGuestImage, guest}, {"runsc", programs.folder / "runsc"}},
                    [](const fs::path& kit) -> Result<> {
                      const std::string program = TRY(ReadFile(kit / kGuestImage));
                      return WriteFile(kit / kGuestImage, ImageOfProgram("berth-guest", program));
                    });
  }

  Result<Launched> Prepare(const Slot& slot, slot::Size size, const fs::path& snapshot) override {
    if (snapshot.empty()) return Launch(slot, size, {"create"});
    return Launch(slot, size, {"create", "--fs-restore-image-path", snapshot / kDiskPart});
  }

  // Starting runsc once for both saves a tenth. But the guest has no headroom until Launch returns.
  Result<Launched> PrepareToRestore(const Slot& slot, slot::Size size,
                                    const fs::path& snapshot) override {
    const fs::path memory = snapshot / kMemoryPart;
    const uint64_t needed = fs::file_size(memory / "pages.img") +
                            kHeapPerStateByte * fs::file_size(memory / "checkpoint.img");
    if (needed > size.memory_mib * kMiB / 4) return Prepare(slot, size, {});
    Launched launched = TRY(Launch(slot, size, {"restore", "--detach", "--image-path", memory}));
    launched.restored = true;
    return launched;
  }

  // runsc, which runs as root, talks to the sentry. So the server must not steer it.
  Result<UniqueFd> Control(const Slot&) override {
    return Fail(Code::kInvalidArgument, "invalid request");
  }

  Result<> Boot(const Slot& slot, slot::Size) override {
    TRY(Runsc(slot, {"start"}));
    return {};
  }

  Result<> Restore(const Slot& slot, const fs::path& snapshot) override {
    return WithMoreMemory(slot, fs::file_size(snapshot / kMemoryPart / "checkpoint.img"),
                          [&]() -> Result<> {
                            TRY(Runsc(slot, {"restore", "--detach", "--bundle", slot.folder,
                                             "--image-path", snapshot / kMemoryPart}));
                            return {};
                          });
  }

  // The sentry counts pauses, and panics at a resume too many. So a file says whether it is paused,
  // and changes as close to each call as it can.
  Result<> Freeze(const Slot& slot, slot::Parts) override {
    if (fs::exists(slot.folder / "frozen")) return {};
    Sentry sentry = TRY(Sentry::Open(slot));
    TRY(sentry.Send("Pause"));
    // A link, unlike a new file, can be made on a full disk.
    fs::create_hard_link(slot.folder / "config.json", slot.folder / "frozen");
    return sentry.Await();
  }

  Result<> Thaw(const Slot& slot) override {
    Sentry sentry = TRY(Sentry::Open(slot));
    return fs::remove(slot.folder / "frozen") ? sentry.Call("Resume") : Ok();
  }

  Result<> Save(const Slot& slot, const fs::path& snapshot, slot::Parts parts) override {
    return WithMoreMemory(slot, 0, [&] { return SaveParts(slot, snapshot, parts); });
  }

 private:
  static Result<> SaveParts(const Slot& slot, const fs::path& snapshot, slot::Parts parts) {
    if (parts.memory) {
      const json::object options = {{"metadata", json::object{{"compression", "none"}}},
                                    {"have_pages_file", true},
                                    {"Resume", true}};
      TRY(Checkpoint(slot, "Checkpoint", options, snapshot / kMemoryPart,
                     {"checkpoint.img", "pages_meta.img"}));
    }
    if (!parts.disk) return {};
    return Checkpoint(slot, "FSSave", {}, snapshot / kDiskPart,
                      {"fscheckpoint.json", "multitar.img", "pages_meta.img"});
  }
};

}  // namespace

std::unique_ptr<Recipe> MakeGvisorRecipe() { return std::make_unique<GvisorRecipe>(); }

}  // namespace berth::helper
