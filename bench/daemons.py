"""berth-guest and envd as plain processes, both started and confined in the same way."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench import guest_protocol
from bench.client import Connection
from bench.errors import require
from bench.namespaces import Network
from bench.programs import BUILD, background, wait_until

ADDRESS = ("127.0.0.1", guest_protocol.PORT)
ENGINE = "no sandbox"

# envd writes under /run whatever its flags say.
_WITH_OWN_RUN = ("unshare", "--mount", "sh", "-c", 'mount -t tmpfs run /run && exec "$@"', "sh")
_ENV = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}


@dataclass(frozen=True)
class Daemon:
    name: str
    pid: int
    network: Network

    def connect(self, capacity: int = 1 << 16) -> Connection:
        with self.network.entered():
            return Connection(ADDRESS, capacity)

    def answers(self) -> bool:
        try:
            with closing(self.connect()) as connection:
                return connection.call(guest_protocol.HEALTH).status == 204
        except ConnectionRefusedError:
            return False


@contextmanager
def _running(name: str, scratch: Path, *command: str | Path) -> Iterator[Daemon]:
    log = scratch / f"{name}.log"
    # A network each: envd listens on every address, and forwards any loopback port that it finds.
    with closing(Network()) as network, ExitStack() as stack:
        with network.entered():
            process = stack.enter_context(background([*_WITH_OWN_RUN, *command], log, _ENV))
        daemon = Daemon(name, process.pid, network)
        wait_until(lambda: process.poll() is not None or daemon.answers(), name, seconds=10)
        require(process.poll() is None, f"{name} stopped: {log.read_text().strip()}")
        yield daemon


def berth_guest(scratch: Path) -> AbstractContextManager[Daemon]:
    listen = f"{ADDRESS[0]}:{ADDRESS[1]}"
    return _running("berth-guest", scratch, BUILD / "berth-guest", "--listen", listen)


def envd(scratch: Path, program: Path) -> AbstractContextManager[Daemon]:
    # Without these flags it polls a metadata service, and makes cgroups on the host.
    return _running("envd", scratch, program, "-isnotfc", "-no-cgroups", "-port", str(ADDRESS[1]))
