"""runsc alone: sandboxes of Berth's image and guest, with no server around them."""

import itertools
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from bench import guest_protocol, host, runsc_spec
from bench.client import Connection, request
from bench.namespaces import Network
from bench.programs import BARE_UID, BUILD, run

_NAME = f"bench-{os.getpid()}"
_numbers = itertools.count()


class Slot:
    """A bundle and a network, ready for one sandbox."""

    def __init__(self, home: Path, memory_mib: int | None) -> None:
        self._home = home
        self.id = f"{_NAME}-{next(_numbers):04}"
        self._bundle = home / self.id
        root = self._bundle / "root"
        root.mkdir(parents=True)
        os.chown(root, BARE_UID, BARE_UID)
        spec: Any = runsc_spec.spec(
            root, home / "image.erofs", home / "guest.erofs", BARE_UID, self.id
        )
        if memory_mib:
            spec["linux"]["resources"]["memory"]["limit"] = memory_mib << 20
        (self._bundle / "config.json").write_text(json.dumps(spec))
        self.network = Network()
        with self.network.entered():
            run("ip", "-batch", home / "link")

    def runsc(self, *command: str | Path) -> None:
        state = f"--root={self._bundle / 'state'}"
        with self.network.entered():
            run(self._home / "runsc", state, *runsc_spec.FLAGS, *command, self.id)

    def launch(self, *start: str | Path) -> Connection:
        """Creates the sandbox, starts it with a runsc command, and waits for its first reply."""
        self.runsc("create", "--bundle", self._bundle)
        self.runsc(*start)
        with self.network.entered():
            return guest_protocol.first_answer()

    def restore(self, checkpoint: Path | None = None) -> None:
        image = checkpoint or self._home / "checkpoint"
        self.launch("restore", "--detach", "--bundle", self._bundle, "--image-path", image).close()

    def close(self) -> None:
        self.runsc("delete", "--force")
        self.network.close()
        shutil.rmtree(self._bundle)


class Runsc:
    name = f"runsc alone, {host.AT_ONCE} at a time"

    def __init__(self, home: Path, memory_mib: int | None) -> None:
        self.home = home
        self._memory_mib = memory_mib
        self._slots: list[Slot] = []
        # The same steps as the server takes before its own checkpoint.
        with closing(self.new_slot()) as source:
            with closing(source.launch("start")) as guest:
                guest.call(request("POST", "/berth/init", {}, b'{"user":"user"}')).body(204)
                guest_protocol.output_of(guest.call(guest_protocol.start_line("/bin/true")))
            source.runsc("checkpoint", "--image-path", home / "checkpoint")

    def new_slot(self) -> Slot:
        return Slot(self.home, self._memory_mib)

    @contextmanager
    def prepared(self, count: int) -> Iterator[None]:
        with ExitStack() as stack:
            self._slots = [stack.enter_context(closing(self.new_slot())) for _ in range(count)]
            yield

    def launch_all(self) -> None:
        with ThreadPoolExecutor(host.AT_ONCE) as workers:
            list(workers.map(Slot.restore, self._slots))

    def processes(self) -> set[int]:
        return host.cgroup_members(f"{_NAME}-*")


@contextmanager
def runsc_alone(
    scratch: Path, template: str = "base", memory_mib: int | None = None
) -> Iterator[Runsc]:
    folder = Path(tempfile.mkdtemp(prefix="runsc.", dir=scratch))
    folder.chmod(0o755)
    (folder / "guest").mkdir()
    (folder / "checkpoint").mkdir()
    (folder / "link").write_text(runsc_spec.LINK)
    os.link(BUILD / f"images/{template}.erofs", folder / "image.erofs")
    shutil.copy(BUILD / "runsc", folder)
    shutil.copy(BUILD / "berth-guest", folder / "guest")
    run("mkfs.erofs", "-x-1", "-Enoinline_data", folder / "guest.erofs", folder / "guest")
    # The sandbox's uid must reach these files, and the repository may be in a private home.
    with tempfile.TemporaryDirectory(prefix="bench.", dir="/run") as home:
        run("mount", "--bind", folder, home)
        try:
            yield Runsc(Path(home), memory_mib)
        finally:
            run("umount", "--lazy", home)
