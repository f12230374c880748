"""A process's cgroup, read from the host, under v1 or v2."""

import math
from pathlib import Path

ROOT = Path("/sys/fs/cgroup")


class Cgroup:
    """A limit that is not set is infinite."""

    def __init__(self, pid: int) -> None:
        self._is_v2 = (ROOT / "cgroup.controllers").exists()
        self._folders = {}
        for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            for controller in controllers.split(","):
                self._folders[controller] = ROOT / controller / path.lstrip("/")

    def _words(self, file: str) -> list[str]:
        folder = self._folders["" if self._is_v2 else file.split(".")[0]]
        return (folder / file).read_text().split()

    def _limit(self, file: str) -> float:
        word = self._words(file)[0]
        return math.inf if word in ("max", "-1") or int(word) >= 1 << 62 else int(word)

    def processors(self) -> float:
        if self._is_v2:
            return self._limit("cpu.max") / int(self._words("cpu.max")[1])
        return self._limit("cpu.cfs_quota_us") / self._limit("cpu.cfs_period_us")

    def memory_mib(self) -> float:
        return self._limit("memory.max" if self._is_v2 else "memory.limit_in_bytes") / (1 << 20)

    def tasks(self) -> float:
        return self._limit("pids.max")

    def used_seconds(self) -> float:
        if self._is_v2:
            words = self._words("cpu.stat")
            return int(words[words.index("usage_usec") + 1]) / 1e6
        return int(self._words("cpuacct.usage")[0]) / 1e9
