"""What /proc and the cgroups say about the machine and its processes."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_CGROUPS = Path("/sys/fs/cgroup")
_GONE = (FileNotFoundError, ProcessLookupError)


def _field(path: str, name: str) -> str:
    lines = (line.partition(":") for line in Path(path).read_text().splitlines())
    return next((value.strip() for key, _, value in lines if key.strip() == name), "")


def _mib(path: str, name: str) -> float:
    return int(_field(path, name).removesuffix("kB") or 0) / 1024


def _stat(pid: int) -> list[str]:
    """The fields after the program's name, which may itself hold spaces."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def cpu_model() -> str:
    return _field("/proc/cpuinfo", "model name")


def cores() -> int:
    return len(os.sched_getaffinity(0))


def memory_gib() -> float:
    return _mib("/proc/meminfo", "MemTotal") / 1024


# How many launches a bare engine runs. Only two would leave a larger machine to Berth.
AT_ONCE = max(2, cores())


def busy_seconds() -> float:
    """Processor time that the whole machine has used, or lost to its hypervisor."""
    user, nice, system, _, _, irq, softirq, steal = Path("/proc/stat").read_text().split()[1:9]
    return sum(map(int, (user, nice, system, irq, softirq, steal))) / TICKS_PER_SECOND


def cpu_ticks(pids: Iterable[int]) -> int:
    """Processor time of the processes and of the children that they have reaped."""
    total = 0
    for pid in pids:
        with suppress(*_GONE):
            total += sum(map(int, _stat(pid)[11:15]))
    return total


def family(root: int) -> set[int]:
    """A process and its descendants."""
    parents = {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(*_GONE):
            parents[pid] = int(_stat(pid)[1])
    members = {root}
    while added := {pid for pid, parent in parents.items() if parent in members} - members:
        members |= added
    return members


def cgroup_members(pattern: str) -> set[int]:
    """The processes of the cgroups that match a glob."""
    version_1 = _CGROUPS / "memory"
    root = version_1 if version_1.is_dir() else _CGROUPS
    members: set[int] = set()
    for group in root.glob(pattern):
        with suppress(OSError):  # Not a group, or one that has just been removed.
            members.update(map(int, (group / "cgroup.procs").read_text().split()))
    return members


def cgroup_cpu_seconds(name: str) -> float:
    """Processor time of all that has ever run in a cgroup or below it."""
    version_1 = _CGROUPS / "cpuacct" / name / "cpuacct.usage"
    if version_1.exists():
        return int(version_1.read_text()) / 1e9
    words = (_CGROUPS / name / "cpu.stat").read_text().split()
    return int(words[words.index("usage_usec") + 1]) / 1e6


def pss_mib(pids: Iterable[int]) -> float:
    total = 0.0
    for pid in pids:
        with suppress(*_GONE):
            total += _mib(f"/proc/{pid}/smaps_rollup", "Pss")
    return total


def resident_mib(pid: int) -> float:
    return _mib(f"/proc/{pid}/status", "VmRSS")


def peak_resident_mib(pid: int) -> float:
    return _mib(f"/proc/{pid}/status", "VmHWM")


def reset_peak_resident(pid: int) -> None:
    Path(f"/proc/{pid}/clear_refs").write_text("5")
