"""runsc alone, doing the job of a create that misses Berth's pool."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from bench import guest_protocol, host, runsc_spec
from bench.client import Connection, request
from bench.namespaces import Network
from bench.programs import BARE_UID, BUILD, run

_NAME = f"bench-{os.getpid()}"


class _Slot:
    """A bundle and a network, ready for one sandbox."""

    def __init__(self, home: Path, number: int) -> None:
        self._home = home
        self._id = f"{_NAME}-{number:04}"
        self._bundle = home / self._id
        root = self._bundle / "root"
        root.mkdir(parents=True)
        os.chown(root, BARE_UID, BARE_UID)
        spec = runsc_spec.spec(root, home / "base.erofs", home / "guest", BARE_UID, self._id)
        (self._bundle / "config.json").write_text(json.dumps(spec))
        self._network = Network()
        with self._network.entered():
            run("ip", "-batch", home / "link")

    def runsc(self, *command: str | Path) -> None:
        state = f"--root={self._bundle / 'state'}"
        with self._network.entered():
            run(self._home / "runsc", state, *runsc_spec.FLAGS, *command, self._id)

    def launch(self, *start: str | Path) -> Connection:
        """Creates the sandbox, starts it with a runsc command, and waits for its first reply."""
        self.runsc("create", "--bundle", self._bundle)
        self.runsc(*start)
        with self._network.entered():
            return guest_protocol.first_answer()

    def restore(self) -> None:
        image = self._home / "checkpoint"
        self.launch("restore", "--detach", "--bundle", self._bundle, "--image-path", image).close()

    def close(self) -> None:
        self.runsc("delete", "--force")
        self._network.close()
        shutil.rmtree(self._bundle)


class Runsc:
    name = f"runsc alone, {host.AT_ONCE} at a time"

    def __init__(self, home: Path) -> None:
        self._home = home
        self._slots: list[_Slot] = []
        # The same steps as the server takes before its own checkpoint.
        with closing(_Slot(home, 0)) as source:
            with closing(source.launch("start")) as guest:
                guest.call(request("POST", "/berth/init", {}, b'{"user":"user"}')).body(204)
                warm = guest_protocol.start({}, "/bin/bash", "-l", "-c", "/bin/true")
                guest_protocol.output_of(guest.call(warm))
            source.runsc("checkpoint", "--image-path", home / "checkpoint")

    @contextmanager
    def prepared(self, count: int) -> Iterator[None]:
        with ExitStack() as stack:
            self._slots = [stack.enter_context(closing(_Slot(self._home, n))) for n in range(count)]
            yield

    def launch_all(self) -> None:
        with ThreadPoolExecutor(host.AT_ONCE) as workers:
            list(workers.map(_Slot.restore, self._slots))

    def processes(self) -> set[int]:
        return host.cgroup_members(f"{_NAME}-*")


@contextmanager
def runsc_alone(scratch: Path) -> Iterator[Runsc]:
    folder = Path(tempfile.mkdtemp(prefix="runsc.", dir=scratch))
    folder.chmod(0o755)
    (folder / "guest").mkdir()
    (folder / "checkpoint").mkdir()
    (folder / "link").write_text(runsc_spec.LINK)
    os.link(BUILD / "images/base.erofs", folder / "base.erofs")
    shutil.copy(BUILD / "runsc", folder)
    shutil.copy(BUILD / "berth-guest", folder / "guest")
    # The sandbox's uid must reach these files, and the repository may be in a private home.
    with tempfile.TemporaryDirectory(prefix="bench.", dir="/run") as home:
        run("mount", "--bind", folder, home)
        try:
            yield Runsc(Path(home))
        finally:
            run("umount", "--lazy", home)
