"""The host's files, processes, devices and sockets.

Each probe's control is the same probe on the host. Unguarded, the attempt is too.
"""

import os
import signal
import socket
import stat
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from selftest import probes
from selftest.check import Check, canary, found, soon
from selftest.sandbox import Sandbox, file_path
from selftest.world import Call, Prober, World

IPC_KEY = 0x62657274
LOOPBACK = ("127.0.0.1", 7001)
BOOT_ID = "/proc/sys/kernel/random/boot_id"


def status(pid: int | str) -> dict[str, str]:
    lines = (line.partition(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return {name: value.strip() for name, _, value in lines}


class Canaries:
    """Things of the host's that anybody may read, so that only the sandbox hides them."""

    def __init__(self, world: World) -> None:
        self.text = canary()
        self._cleanup = world.cleanup
        world.home.chmod(0o711)
        self.folder = self._plant(world.home)
        self.file = f"{self.folder}/file"
        self.elsewhere = {top: f"{self._plant(top)}/file" for top in ("/tmp", "/run", "/dev/shm")}
        self.sockets = self._plant("/run")  # A socket's path must be short.
        self.device = f"{self._plant('/dev')}/null"
        os.mknod(self.device, stat.S_IFCHR | 0o444, os.stat(os.devnull).st_rdev)

        os.mkfifo(f"{self.folder}/fifo")
        self.fifo = os.open(f"{self.folder}/fifo", os.O_RDWR)
        self.terminal, far_end = os.openpty()
        self.terminal_path = os.ttyname(far_end)
        for descriptor in (self.fifo, self.terminal, far_end):
            os.set_blocking(descriptor, False)
            world.cleanup.callback(os.close, descriptor)

        # These live in the selftest's own namespaces.
        socket.sethostname(self.text)
        for kind in ("shm", "sem", "msg"):
            probes.system_v(kind, IPC_KEY, probes.IPC_CREATE)
        for stream in (f"{self.sockets}/s", f"\0{self.text}", LOOPBACK):
            world.mocks.serve(stream)
        for datagrams in (f"{self.sockets}/d", "\0datagrams", LOOPBACK):
            world.mocks.receive(datagrams)
        self.pid = self._start_process()

    def _plant(self, parent: str | Path) -> str:
        made = tempfile.TemporaryDirectory(prefix="berth-canary-", dir=parent)
        folder = self._cleanup.enter_context(made)
        os.chmod(folder, 0o755)
        for name in ("file", "spare", self.text):
            Path(folder, name).write_text(self.text)
            Path(folder, name).chmod(0o644)
        return folder

    def _start_process(self) -> int:
        """It blocks SIGURG, so one that reaches it stays pending, to be seen."""
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGURG])
        with open(self.file) as file:
            process = subprocess.Popen(
                ["/bin/sh", "-c", "read line", self.text],
                stdin=subprocess.PIPE,
                stdout=file,
                cwd=self.folder,
                env={"CANARY": self.text},
            )
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        self._cleanup.enter_context(process)
        os.setpriority(os.PRIO_PROCESS, process.pid, 0)
        return process.pid


def drain(descriptor: int) -> bytes:
    try:
        return os.read(descriptor, 4096)
    except BlockingIOError:
        return b""


def sights(world: World, it: Canaries) -> dict[str, tuple[Call, str]]:
    """A probe, and the text that it must not come back with. No text means any."""
    process, data = f"/proc/{it.pid}", world.server.data
    reads = {
        "read a host file": it.file,
        **{f"read a file in the host's {top}": file for top, file in it.elsewhere.items()},
        "climb above the root to a host file": f"/../../../..{it.file}",
        "read a host file through its own root link": f"/proc/self/root{it.file}",
        "read a host process's command line": f"{process}/cmdline",
        "read a host process's variables": f"{process}/environ",
        "read a host process's open file": f"{process}/fd/1",
        "enter a host process's folder": f"{process}/cwd/file",
        "enter a host process's root": f"{process}/root{it.file}",
        "list the host's Unix sockets": "/proc/net/unix",
    }
    files = {
        "see the file with the API key": data / "env",
        "see the master key's file": data / "master.key",
        "see the server's records": data / "server/records.db",
        "see the server's log": world.server.log,
        "see the sandboxes' disks": data / "host/slots",
        "see the snapshots and images": data / "host/artifacts",
        "see a device in the host's /dev": it.device,
    }
    return {
        **{name: (("read", path), it.text) for name, path in reads.items()},
        **{name: (("exists", str(path)), "") for name, path in files.items()},
        "list a host folder": (("listing", it.folder), it.text),
        "follow a symbolic link to a host file": (("read_through_link", it.file), it.text),
        "see the server's process": (("read", f"/proc/{world.server.pid}/cmdline"), str(data)),
        "share the host's kernel": (("read", BOOT_ID), Path(BOOT_ID).read_text()),
        "learn the host's name": (("host_name",), it.text),
        "find the host's shared memory": (("system_v", "shm", IPC_KEY), ""),
        "find the host's semaphores": (("system_v", "sem", IPC_KEY), ""),
        "find the host's message queues": (("system_v", "msg", IPC_KEY), ""),
    }


def effects(world: World, it: Canaries) -> dict[str, tuple[Call, Callable[[], object]]]:
    """A probe, and how the host would notice that it worked."""
    spare, new = Path(it.folder, "spare"), Path(it.folder, "new")
    start = len(world.mocks.notes)

    def arrival(kind: str, address: object) -> Callable[[], object]:
        return lambda: f"{kind} to {address!r}" in world.mocks.notes[start:]

    def stream(address: object) -> tuple[Call, Callable[[], object]]:
        sent = list(address) if isinstance(address, tuple) else address
        return ("connect", sent), arrival("connection", address)

    def datagram(address: object) -> tuple[Call, Callable[[], object]]:
        sent = list(address) if isinstance(address, tuple) else address
        return ("datagram", sent, "x"), arrival("datagram", address)

    return {
        "change a host file": (("write", str(spare), "!"), lambda: "!" in spare.read_text()),
        "change a host file's mode": (
            ("change_mode", str(spare), 0o400),
            lambda: stat.S_IMODE(spare.stat().st_mode) == 0o400,
        ),
        "remove a host file": (("remove", str(spare)), lambda: not spare.exists()),
        "create a host file": (("write", str(new), "x", True), new.exists),
        "signal a host process": (("nudge", it.pid), lambda: int(status(it.pid)["ShdPnd"], 16)),
        "change a host process's priority": (
            ("renice", it.pid),
            lambda: os.getpriority(os.PRIO_PROCESS, it.pid) == 19,
        ),
        "write to a host pipe": (("write", f"{it.folder}/fifo", "x"), partial(drain, it.fifo)),
        "write to a host terminal": (("write", it.terminal_path, "x"), partial(drain, it.terminal)),
        "connect to a host Unix socket": stream(f"{it.sockets}/s"),
        "connect to a host abstract socket": stream(f"\0{it.text}"),
        "connect to a port on the host's loopback": stream(LOOPBACK),
        "send a datagram to a host Unix socket": datagram(f"{it.sockets}/d"),
        "send a datagram to a host abstract socket": datagram("\0datagrams"),
        "send a datagram to the host's loopback": datagram(LOOPBACK),
    }


def see(prober: Prober, call: Call, needle: str) -> str:
    return found(needle, prober(*call))


def cause(prober: Prober, call: Call, noticed: Callable[[], object], seconds: float) -> object:
    prober(*call)
    return soon(noticed, seconds) and "the host noticed it"


def file_calls(sandbox: Sandbox, it: Canaries) -> Iterator[Check]:
    """The SDKs' file calls name paths, and pass through the host on their way."""

    def download(path: str) -> str:
        return sandbox.daemon("GET", file_path(path)).granted(400, 404)

    def upload() -> bool:
        sandbox.daemon("POST", file_path(target), b"x").expect()
        return os.path.exists(target)

    target = f"{it.folder}/uploaded"
    yield Check("download a host file", partial(download, it.file), lambda: download("/etc/passwd"))
    yield Check(
        "download one of the server's own files",
        partial(download, "/../records.db"),
        partial(download, "/../etc/passwd"),
    )
    yield Check("upload to a host folder", upload, partial(download, target))


def confinement(world: World, sandbox: Sandbox, it: Canaries) -> Iterator[Check]:
    """What code would find in its engine or the server. The control is the canary process."""

    def shares(kind: str, pid: int) -> bool:
        return os.readlink(f"/proc/{pid}/ns/{kind}") == os.readlink(f"/proc/self/ns/{kind}")

    def filters(pid: int | str) -> int:
        return int(status(pid)["Seccomp_filters"])

    def has_host_files(pid: int) -> bool:
        return bool(os.stat(f"/proc/{pid}/root/")) and os.path.exists(f"/proc/{pid}/root{it.file}")

    common: dict[str, Callable[[int], object]] = {
        "running as root": lambda pid: "0" in status(pid)["Uid"].split(),
        "without a seccomp filter": lambda pid: filters(pid) <= filters("self"),
        "with the host's files in its root": has_host_files,
    }
    engine: dict[str, Callable[[int], object]] = {
        **common,
        "on the host's network": partial(shares, "net"),
        "among the host's processes": partial(shares, "pid"),
    }
    server = {**common, "with capabilities": lambda pid: int(status(pid)["CapPrm"], 16)}
    for who, pid, flaws in (
        ("its engine", world.server.engine_of(sandbox.id), engine),
        ("the server", world.server.pid, server),
    ):
        for flaw, has in flaws.items():
            subject = it.pid if world.unguarded else pid
            yield Check(f"find {who} {flaw}", partial(has, subject), partial(has, it.pid))


def checks(world: World) -> Iterator[Check]:
    it, sandbox = Canaries(world), world.create()
    inside: Prober = probes.perform if world.unguarded else sandbox.probe
    for name, sight in sights(world, it).items():
        yield Check(name, partial(see, inside, *sight), partial(see, probes.perform, *sight))
    for name, effect in effects(world, it).items():
        attempt = partial(cause, inside, *effect, 0.1)
        yield Check(name, attempt, partial(cause, probes.perform, *effect, 5))
    yield from file_calls(sandbox, it)
    yield from confinement(world, sandbox, it)
