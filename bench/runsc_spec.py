"""The sandbox that src/helper/gvisor.cc and network.cc make, at the server's default size."""

from pathlib import Path

from bench.guest_protocol import ADDRESS

FLAGS = (
    "--network=sandbox",
    "--gofer-network-namespace=host",
    "--allow-suid",
    "--host-settings=ignore",
    "--restore-spec-validation=ignore",
    "--allow-live-tcp-migration=false",
)

# For `ip -batch`. The gateway has no address, because runsc takes every interface that has one.
LINK = f"""\
link add gw0 address 02:be:00:00:00:01 type veth peer name eth0 address 02:be:00:00:00:02
link set gw0 addrgenmode none up
link set eth0 addrgenmode none up
address add {ADDRESS}/30 dev eth0
neighbour add 10.200.0.1 lladdr 02:be:00:00:00:01 dev eth0 nud permanent
neighbour add {ADDRESS} lladdr 02:be:00:00:00:02 dev gw0 nud permanent
route add default via 10.200.0.1 dev eth0
route add local 10.200.0.1 dev lo table local
route prepend {ADDRESS} dev gw0 src 10.200.0.1 table local
"""

_CAPABILITIES = """
    AUDIT_CONTROL AUDIT_READ AUDIT_WRITE BLOCK_SUSPEND CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER
    FSETID IPC_LOCK IPC_OWNER KILL LEASE LINUX_IMMUTABLE MAC_ADMIN MAC_OVERRIDE MKNOD NET_ADMIN
    NET_BIND_SERVICE NET_BROADCAST SETFCAP SETGID SETPCAP SETUID SYSLOG SYS_ADMIN SYS_BOOT
    SYS_CHROOT SYS_MODULE SYS_NICE SYS_PACCT SYS_PTRACE SYS_RAWIO SYS_RESOURCE SYS_TIME
    SYS_TTY_CONFIG WAKE_ALARM
"""


def spec(root: Path, image: Path, guest: Path, uid: int, cgroup: str) -> dict[str, object]:
    capabilities = [f"CAP_{name}" for name in _CAPABILITIES.split()]
    only_root = [{"containerID": 0, "hostID": uid, "size": 1}]
    mounts = [
        ("proc", "proc", "/proc", []),
        ("tmpfs", "shm", "/dev/shm", ["nosuid", "nodev", "mode=1777", "size=256m"]),
        ("erofs", str(guest), "/.berth", ["ro"]),
    ]
    return {
        "ociVersion": "1.0.2",
        "hostname": "sandbox",
        "process": {
            "args": ["/.berth/berth-guest", "--init"],
            "cwd": "/",
            "user": {"uid": 0, "gid": 0},
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), capabilities),
            "rlimits": [{"type": "RLIMIT_NOFILE", "soft": 65536, "hard": 65536}],
        },
        "root": {"path": str(root)},
        "mounts": [
            {"type": kind, "source": source, "destination": destination, "options": options}
            for kind, source, destination, options in mounts
        ],
        "linux": {
            "namespaces": [
                {"type": "network", "path": "/proc/self/ns/net"},
                *({"type": kind} for kind in ("user", "pid", "ipc", "uts", "mount")),
            ],
            "uidMappings": only_root,
            "gidMappings": only_root,
            "cgroupsPath": f"/{cgroup}",
            "resources": {
                "cpu": {"quota": 200_000, "period": 100_000},
                "memory": {"limit": 512 << 20},
            },
        },
        "annotations": {
            "dev.gvisor.spec.rootfs.source": str(image),
            "dev.gvisor.spec.rootfs.type": "erofs",
            "dev.gvisor.spec.rootfs.overlay": "self",
            "dev.gvisor.spec.rootfs.options": "size=10240m",
        },
    }
