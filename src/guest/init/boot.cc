#include "guest/init/boot.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>
#include <net/route.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <bit>
#include <set>

#include "base/fd.h"
#include "wire/guest.h"

namespace berth::guest {
namespace {

// In the order in which the host attaches them.
constexpr const char* kImageDrive = "/dev/vda";
constexpr const char* kDiskDrive = "/dev/vdb";
constexpr const char* kModulesDrive = "/dev/vdc";

Result<> Mount(const char* type, const char* source, const fs::path& target, unsigned long flags,
               const char* options = nullptr) {
  fs::create_directories(target);
  return Check(mount(source, target.c_str(), type, flags, options), "mount {}", target.native());
}

// Their names sort in the order that they need.
Result<> LoadModules() {
  for (const auto& path : std::set<fs::path>(fs::directory_iterator("/modules"), {})) {
    const UniqueFd module = TRY(Open(path, O_RDONLY));
    TRY(Check(syscall(SYS_finit_module, module.get(), "", 0), "load {}", path.native()));
  }
  fs::remove_all("/modules");
  return {};
}

Result<> EnterRoot() {
  TRY(Mount("devtmpfs", "dev", "/dev", MS_NOSUID));
  TRY(Mount("erofs", kImageDrive, "/image", MS_RDONLY));
  TRY(Mount("ext4", kDiskDrive, "/disk", MS_NOATIME, "noinit_itable"));
  fs::create_directory("/disk/upper");
  fs::create_directory("/disk/work");
  // Without redirect_dir, renaming one of the image's folders would fail.
  TRY(Mount("overlay", "root", "/new", MS_NOATIME,
            "lowerdir=/image,upperdir=/disk/upper,workdir=/disk/work,redirect_dir=on"));
  TRY(Mount(nullptr, "/dev", "/new/dev", MS_MOVE));
  for (const fs::path place : kContainerFolders) {
    const fs::path folder = "/disk" / place.filename();
    fs::create_directory(folder);
    TRY(Mount(nullptr, folder.c_str(), "/new" / place.relative_path(), MS_BIND));
  }
  TRY(Check(chdir("/new"), "enter the root"));
  TRY(Mount(nullptr, ".", "/", MS_MOVE));
  TRY(Check(chroot("."), "enter the root"));
  return Check(chdir("/"), "enter the root");
}

Result<> MountSystemFolders() {
  constexpr unsigned long kInert = MS_NOSUID | MS_NODEV | MS_NOEXEC;
  TRY(Mount("proc", "proc", "/proc", kInert));
  TRY(Mount("sysfs", "sys", "/sys", kInert));
  // Without favordynmods, each command would wait milliseconds to join its cgroup.
  TRY(Mount("cgroup2", "cgroup", "/sys/fs/cgroup", kInert, "favordynmods"));
  TRY(Mount("devpts", "devpts", "/dev/pts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666"));
  TRY(Mount("tmpfs", "shm", "/dev/shm", MS_NOSUID | MS_NODEV, "mode=1777"));
  TRY(Mount("erofs", kModulesDrive, "/lib/modules", MS_RDONLY));
  fs::create_symlink("/proc/self/fd", "/dev/fd");
  int number = 0;
  for (const char* name : {"/dev/stdin", "/dev/stdout", "/dev/stderr"}) {
    fs::create_symlink(fmt::format("/proc/self/fd/{}", number++), name);
  }
  // udev would make these. Opening one loads its module.
  fs::create_directory("/dev/net");
  for (const auto& [name, minor] : {std::pair{"/dev/fuse", 229}, {"/dev/net/tun", 200}}) {
    mknod(name, S_IFCHR, (10 << 8) | minor);  // It exists if the driver is built in.
    TRY(Check(chmod(name, 0666), "create {}", name));
  }
  return {};
}

sockaddr Address(in_addr_t address) {
  return std::bit_cast<sockaddr>(sockaddr_in{.sin_family = AF_INET, .sin_addr = {address}});
}

Result<> RaiseLink() {
  TRY(WriteFile("/proc/sys/net/ipv6/conf/eth0/disable_ipv6", "1"));
  const UniqueFd control = TRY(Own(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "socket"));
  const auto set = [&](std::string_view interface, unsigned long what, ifreq request) {
    interface.copy(request.ifr_name, IFNAMSIZ - 1);
    return Check(ioctl(control.get(), what, &request), "configure {}", interface);
  };
  const in_addr_t mask = htonl(~0U << (32 - wire::kLinkPrefixLength));
  TRY(set("eth0", SIOCSIFADDR,
          {.ifr_ifru = {.ifru_addr = Address(inet_addr(wire::kGuestAddress))}}));
  TRY(set("eth0", SIOCSIFNETMASK, {.ifr_ifru = {.ifru_netmask = Address(mask)}}));
  for (const char* interface : {"lo", "eth0"}) {
    TRY(set(interface, SIOCSIFFLAGS, {.ifr_ifru = {.ifru_flags = IFF_UP}}));
  }
  rtentry route{.rt_dst = Address(INADDR_ANY),
                .rt_gateway = Address(inet_addr(wire::kHostAddress)),
                .rt_genmask = Address(INADDR_ANY),
                .rt_flags = RTF_UP | RTF_GATEWAY};
  return Check(ioctl(control.get(), SIOCADDRT, &route), "add the default route");
}

}  // namespace

Result<> BootMachine() {
  return Caught([]() -> Result<> {
    TRY(LoadModules());
    TRY(EnterRoot());
    TRY(MountSystemFolders());
    TRY(Check(sethostname(wire::kHostname.data(), wire::kHostname.size()), "set the host name"));
    return RaiseLink();
  });
}

}  // namespace berth::guest
