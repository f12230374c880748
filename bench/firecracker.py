"""Firecracker alone under its jailer, cloning the snapshot that a server has made."""

import json
import os
import shutil
import signal
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from bench import guest_protocol, host
from bench.client import Connection, request
from bench.namespaces import Network
from bench.programs import BARE_UID, run, wait_until
from bench.server import Server

_LINK = f"""\
tuntap add gw0 mode tap user {BARE_UID} vnet_hdr
link set gw0 address 02:be:00:00:00:01 addrgenmode none up
address add 10.200.0.1/30 dev gw0
neighbour add {guest_protocol.ADDRESS} lladdr 02:be:00:00:00:02 dev gw0 nud permanent
"""
_MEMORY = {"backend_type": "File", "backend_path": "memory"}
_LOAD = request(
    "PUT",
    "/snapshot/load",
    {"Content-Type": "application/json"},
    json.dumps(
        {
            "snapshot_path": "state",
            "mem_backend": _MEMORY,
            "track_dirty_pages": True,
            "resume_vm": True,
        }
    ).encode(),
)


class Vm:
    """A jail with its files, and a network, ready for one Firecracker."""

    def __init__(self, server: Server, scratch: Path) -> None:
        self.pid = 0
        self._kit, image, snapshot = (
            next(server.folder.glob(f"host/artifacts/{kind}-*"))
            for kind in ("kit", "image", "snapshot")
        )
        self._home = Path(tempfile.mkdtemp(prefix="vm.", dir=scratch))
        self._jail = self._home / "firecracker/vm/root"
        self._jail.mkdir(parents=True)
        os.link(image / "root.erofs", self._jail / "image")
        os.link(self._kit / "modules", self._jail / "modules")
        for name in ("memory", "state"):
            os.link(snapshot / "memory" / name, self._jail / name)
        run("cp", "--sparse=always", "--no-preserve=mode", snapshot / "disk", self._jail)
        os.chown(self._jail / "disk", BARE_UID, BARE_UID)
        (self._home / "link").write_text(_LINK)
        self._network = Network()
        with self._network.entered():
            run("ip", "-batch", self._home / "link")

    def start(self) -> None:
        """Runs Firecracker, as far as a connection to its API."""
        uid = str(BARE_UID)
        with self._network.entered():
            run(
                *(self._kit / "jailer", "--id", "vm", "--uid", uid, "--gid", uid),
                *("--exec-file", self._kit / "firecracker", "--chroot-base-dir", self._home),
                *("--new-pid-ns", "--", "--api-sock", "api", "--level", "Error"),
            )
        self.pid = int((self._jail / "firecracker.pid").read_text())
        # Through /proc, because the jail's own path may be too long for a socket.
        self._api = Connection.when_listening(Path(f"/proc/{self.pid}/root/api"))

    def load(self) -> float:
        """Seconds from asking for the snapshot until the guest's first reply."""
        started = time.perf_counter()
        with closing(self._api):
            self._api.call(_LOAD).body(204)
        with self._network.entered(), closing(guest_protocol.first_answer()):
            return time.perf_counter() - started

    def launch(self) -> None:
        self.start()
        self.load()

    def close(self) -> None:
        if self.pid:
            os.kill(self.pid, signal.SIGKILL)
            wait_until(lambda: not Path(f"/proc/{self.pid}/root").exists(), "Firecracker to end")
        self._network.close()
        shutil.rmtree(self._home)


class Firecracker:
    name = f"Firecracker alone, {host.AT_ONCE} at a time"

    def __init__(self, server: Server, scratch: Path) -> None:
        self._server = server
        self._scratch = scratch
        self._vms: list[Vm] = []

    @contextmanager
    def prepared(self, count: int) -> Iterator[None]:
        with ExitStack() as stack:
            made = (Vm(self._server, self._scratch) for _ in range(count))
            self._vms = [stack.enter_context(closing(vm)) for vm in made]
            yield

    def launch_all(self) -> None:
        with ThreadPoolExecutor(host.AT_ONCE) as workers:
            list(workers.map(Vm.launch, self._vms))

    def processes(self) -> set[int]:
        return {vm.pid for vm in self._vms}
