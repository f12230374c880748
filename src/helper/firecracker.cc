// Launching Firecracker under its jailer. The server does the rest, over Firecracker's API.
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <thread>

#include "base/text.h"
#include "base/time.h"
#include "helper/network.h"
#include "helper/recipe.h"
#include "helper/sparse.h"
#include "slot/jail.h"

namespace berth::helper {
namespace {

namespace jail = slot::jail;

constexpr const char* kApiSocket = "api.socket";
constexpr uint64_t kVmmOverheadMib = 256;

// Where the jailer puts the root of a program called firecracker with the id "vm".
fs::path Jail(const Slot& slot) { return slot.folder / "firecracker/vm/root"; }

// The kernel unpacks archives one after another, so berth-guest is appended as one of its own.
Result<> AssembleInitramfs(const fs::path& modules, const fs::path& init, const fs::path& output) {
  std::string archive = TRY(ReadFile(modules));
  const auto pad = [&] { archive.resize((archive.size() + 3) / 4 * 4); };
  const auto add = [&](std::string_view name, std::string_view content) {
    archive +=
        fmt::format("070701{0:08x}{1:08x}{0:016x}{2:08x}{0:08x}{3:08x}{0:032x}{4:08x}{0:08x}{5}", 0,
                    S_IFREG | 0755, 1, content.size(), name.size() + 1, name);
    archive += '\0';
    pad();
    archive += content;
    pad();
  };
  add("berth-guest", TRY(ReadFile(init)));
  add("TRAILER!!!", "");
  fs::remove(output);  // Running guests' jails link to the old one.
  return WriteFile(output, archive, 0644);
}

Result<UniqueFd> ConnectToApi(const Slot& slot, int log) {
  sockaddr_un address{.sun_family = AF_UNIX};
  (Jail(slot) / kApiSocket).native().copy(address.sun_path, sizeof address.sun_path - 1);
  UniqueFd api = TRY(Own(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "create a socket"));
  const auto deadline = std::chrono::steady_clock::now() + 15s;
  while (connect(api.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) < 0) {
    const bool only_this_worker = slot.cgroup.Processes().size() < 2;
    if (only_this_worker || std::chrono::steady_clock::now() > deadline) {
      return Fail(Code::kInternal, "Firecracker did not open its API: {}", slot::ReadLog(log));
    }
    std::this_thread::sleep_for(1ms);
  }
  return api;
}

Result<int> SeccompFilters(std::string_view process) {
  const std::string status = TRY(ReadFile(fmt::format("/proc/{}/status", process)));
  for (const auto line : Split(status, '\n')) {
    const auto [name, value] = Cut(line, ':');
    if (name == "Seccomp_filters") return ParseNumber<int>(Trim(value)).value_or(0);
  }
  return 0;
}

// A build for glibc, or for debugging, has an empty filter and does not say so.
Result<> RequireSeccomp(const Slot& slot) {
  const int inherited = TRY(SeccompFilters("self"));
  for (const pid_t pid : slot.cgroup.Processes()) {
    if (TRY(SeccompFilters(std::to_string(pid))) > inherited) return {};
  }
  return Fail(Code::kUnavailable,
              "this Firecracker has no seccomp filter; use its makers' static release");
}

Result<> GiveTo(const fs::path& file, uid_t owner, mode_t mode) {
  TRY(Check(chown(file.c_str(), owner, owner), "chown {}", file.native()));
  return Check(chmod(file.c_str(), mode), "chmod {}", file.native());
}

// Firecracker owns its jail and may be compromised. So the helper touches the jail only before the
// guest has started, or after Firecracker is dead.
class FirecrackerRecipe : public Recipe {
 public:
  explicit FirecrackerRecipe(bool require_seccomp) : require_seccomp_(require_seccomp) {}

  Result<Launched> Prepare(const Slot& slot, const fs::path& image, slot::Size size) override {
    TRY(AddTapLink(slot.uid));
    const fs::path root = Jail(slot);
    fs::create_directories(root);
    fs::create_hard_link(image, root / jail::kImage);
    fs::create_hard_link(kAssetFolder / "kernel/modules.erofs", root / jail::kModules);

    TRY(slot.cgroup.LimitCpu(size.vcpus + 1));  // One more for emulating devices.
    TRY(slot.cgroup.LimitMemory((size.memory_mib + kVmmOverheadMib) * kMiB));
    TRY(slot.cgroup.LimitTasks(size.vcpus + 16));
    TRY(slot.cgroup.Join());
    // Firecracker inherits this. Huge pages would cost each one 4 MiB for its threads' stacks.
    TRY(Check(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0), "turn huge pages off"));
    const std::string uid = std::to_string(slot.uid);
    UniqueFd log = TRY(
        RunLogged({kAssetFolder / "jailer", "--id", "vm", "--uid", uid, "--gid", uid, "--exec-file",
                   kAssetFolder / "firecracker", "--chroot-base-dir", slot.folder, "--new-pid-ns",
                   "--", "--api-sock", kApiSocket, "--level", "Error"}));
    const auto pid = ParseNumber<pid_t>(Trim(TRY(ReadFile(root / "firecracker.pid"))));
    UniqueFd api = TRY(ConnectToApi(slot, log.get()));
    return Launched{pid.value_or(0), std::move(log), std::move(api)};
  }

  Result<> Boot(const Slot& slot, slot::Size size) override {
    const fs::path draft = slot.folder / jail::kDisk;
    // No backup superblocks or room to grow: every clone copies what this writes.
    TRY(RunLogged({"/sbin/mkfs.ext4", "-q", "-m0", "-b4096", "-I256",
                   "-Osparse_super2,^resize_inode", "-Enum_backup_sb=0,lazy_journal_init=1", draft,
                   fmt::format("{}m", size.disk_mib)}));
    TRY(PlaceDisk(slot));
    fs::create_hard_link(kAssetFolder / "kernel/vmlinux", Jail(slot) / jail::kKernel);
    fs::create_hard_link(kAssetFolder / "kernel/initramfs", Jail(slot) / jail::kInitramfs);
    return {};
  }

  Result<> Restore(const Slot& slot, const fs::path& snapshot) override {
    TRY(CopySparse(snapshot / jail::kDisk, slot.folder / jail::kDisk));
    TRY(PlaceDisk(slot));
    // Root owns these, so Firecracker can map them privately but not change them.
    for (const char* name : {jail::kMemory, jail::kState}) {
      fs::create_hard_link(snapshot / name, Jail(slot) / name);
    }
    return {};
  }

  Result<> Snapshot(const Slot& slot, const fs::path& snapshot) override {
    if (require_seccomp_) TRY(RequireSeccomp(slot));
    TRY(slot.cgroup.Destroy());
    for (const char* name : {jail::kDisk, jail::kMemory, jail::kState}) {
      fs::rename(Jail(slot) / name, snapshot / name);
      if (!fs::is_regular_file(fs::symlink_status(snapshot / name))) {
        return Fail(Code::kInternal, "Firecracker left something else in place of its {}", name);
      }
      TRY(GiveTo(snapshot / name, 0, 0444));
    }
    return {};
  }

 private:
  // The disk is made outside the jail and then moved in, which follows no link.
  static Result<> PlaceDisk(const Slot& slot) {
    TRY(GiveTo(slot.folder / jail::kDisk, slot.uid, 0600));
    fs::rename(slot.folder / jail::kDisk, Jail(slot) / jail::kDisk);
    return {};
  }

  bool require_seccomp_;
};

}  // namespace

Result<std::unique_ptr<Recipe>> MakeFirecrackerRecipe(const Programs& programs) {
  const fs::path firecracker = programs.firecracker.empty()
                                   ? programs.folder / "firecracker/firecracker"
                                   : programs.firecracker;
  // A release names them firecracker-v1.16.1-x86_64 and jailer-v1.16.1-x86_64.
  const std::string name = firecracker.filename();
  const std::string suffix = name.starts_with("firecracker") ? name.substr(11) : "";
  TRY(PinAsset(firecracker, "firecracker"));
  TRY(PinAsset(firecracker.parent_path() / ("jailer" + suffix), "jailer"));
  for (const char* file : {"kernel/vmlinux", "kernel/modules.cpio", "kernel/modules.erofs"}) {
    TRY(PinAsset(programs.folder / file, file));
  }
  TRY(AssembleInitramfs(kAssetFolder / "kernel/modules.cpio", programs.folder / "berth-guest",
                        kAssetFolder / "kernel/initramfs"));
  return std::make_unique<FirecrackerRecipe>(programs.require_seccomp);
}

}  // namespace berth::helper
