"""A Berth server of the benchmark's own, and its control API."""

import json
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from bench import guest_protocol, host
from bench.client import Connection, Reply, request
from bench.errors import require
from bench.namespaces import Network
from bench.programs import BUILD, background, run, wait_until

LIFETIME_SECONDS = 3600  # Of a sandbox: longer than any measurement.
# Longer than the pool holds back a refill, so that its pause does not pass for rest.
_REST_SECONDS = 0.25


@dataclass(frozen=True)
class Sandbox:
    id: str
    headers: dict[str, str]  # They route a request to its guest daemon.

    @staticmethod
    def created_by(reply: Reply) -> Sandbox:
        fields = json.loads(reply.body(201))
        headers = {
            "E2b-Sandbox-Id": fields["sandboxID"],
            "E2b-Sandbox-Port": str(guest_protocol.PORT),
            "X-Access-Token": fields["envdAccessToken"],
        }
        return Sandbox(fields["sandboxID"], headers)


class Api:
    def __init__(self, pid: int, folder: Path) -> None:
        self.pid = pid
        self.folder = folder
        self.env = dict(re.findall(r"^export (\w+)=(.*)$", (folder / "env").read_text(), re.M))
        self.address = ("127.0.0.1", urlsplit(self.env["E2B_API_URL"]).port or 80)
        self._key = {"X-API-Key": self.env["E2B_API_KEY"]}
        self.create_request = self.post(
            "/v2/sandboxes", {"templateID": "base", "timeout": LIFETIME_SECONDS}
        )

    def post(self, target: str, fields: Mapping[str, object]) -> bytes:
        """Builds a request for the control API."""
        headers = {"Content-Type": "application/json", **self._key}
        return request("POST", target, headers, json.dumps(fields).encode())

    def get(self, target: str) -> bytes:
        """Builds a request for the control API."""
        return request("GET", target, self._key)

    def delete(self, target: str) -> bytes:
        """Builds a request for the control API."""
        return request("DELETE", target, self._key)

    def kill(self, sandbox_id: str) -> None:
        with closing(Connection(self.address)) as connection:
            connection.call(self.delete(f"/sandboxes/{sandbox_id}")).body(204)

    def churn(
        self, until: float, use: Callable[[Connection, Sandbox], object] | None = None
    ) -> list[float]:
        """Creates, uses and kills one sandbox after another. Gives when each had been killed."""
        times = []
        with closing(Connection(self.address)) as connection:
            while time.monotonic() < until:
                sandbox = Sandbox.created_by(connection.call(self.create_request))
                if use:
                    use(connection, sandbox)
                connection.call(self.delete(f"/sandboxes/{sandbox.id}")).body(204)
                times.append(time.monotonic())
        return times


class Server(Api):
    def __init__(self, pid: int, folder: Path, engine: str) -> None:
        super().__init__(pid, folder)
        self.engine = engine
        self._slots = folder / "host/slots"
        claims = Path("/run/berth/claims").iterdir()
        self._block = next(claim.name for claim in claims if claim.resolve() == folder.resolve())
        self.rest()
        self._pooled_slots = self._count_slots()

    def sandbox_processes(self) -> set[int]:
        return host.cgroup_members(f"berth-{self._block}/*")

    def sandbox_cpu_seconds(self) -> float:
        return host.cgroup_cpu_seconds(f"berth-{self._block}")

    def own_processes(self) -> set[int]:
        """The server and its helper."""
        return host.family(self.pid) - self.sandbox_processes()

    def only_slots_network(self) -> Network:
        """Where the packets of the server's only sandbox arrive."""
        (slot,) = self._slots.iterdir()
        return Network(int((slot / "engine").read_text().split()[0]))

    def rest(self) -> None:
        wait_until(self._at_rest, "the server to come to rest")

    def settle(self, in_use: int = 0) -> None:
        """Waits until killed sandboxes are gone, the pool is full, and all work on it is over."""
        wait_until(
            lambda: self._count_slots() == self._pooled_slots + in_use and self._at_rest(),
            "the pool to refill and the server to come to rest",
        )

    def wait_for_pool(self, in_use: int) -> None:
        """The same for so many sandboxes that they are never all at rest."""
        wait_until(lambda: self._count_slots() == self._pooled_slots + in_use, "the pool to refill")

    def _count_slots(self) -> int:
        return len(list(self._slots.iterdir()))

    def _at_rest(self) -> bool:
        def processes() -> set[int]:
            return host.family(self.pid) | self.sandbox_processes()

        before = processes()
        ticks = host.cpu_ticks(before)
        time.sleep(_REST_SECONDS)
        return host.cpu_ticks(before) - ticks <= 1 and processes() == before


def _engine_in(log: str) -> str:
    return str(re.findall(r"\bengine: (\w+)", log)[0])


@contextmanager
def new_folder() -> Iterator[Path]:
    """A place for a data folder."""
    # Beside the image, which the server then hard-links. It stays if pruning fails, for a retry.
    home = Path(tempfile.mkdtemp(prefix="bench.", dir=BUILD))
    folder = home / "data"
    try:
        yield folder
    finally:
        if (folder / "lock").exists():
            run(BUILD / "berth", "prune", "--data-dir", folder, "--all")
        shutil.rmtree(home)


@contextmanager
def running(program: Path, folder: Path, engine: str, *options: str) -> Iterator[int]:
    """Gives the pid of a server that is ready."""
    env, log = folder / "env", folder.with_name("log")
    env.unlink(missing_ok=True)  # Its return says that the server is ready.
    command = [str(program), "serve", "--data-dir", str(folder), "--engine", engine]
    command += ["--preload", "none"]
    with background([*command, "--listen", "127.0.0.1:0", *options], log) as process:
        wait_until(lambda: env.exists() or process.poll() is not None, "Berth")
        require(process.poll() is None, f"the server stopped: {log.read_text().strip()}")
        yield process.pid


@contextmanager
def serving_from(folder: Path, engine: str, *options: str) -> Iterator[Server]:
    with running(BUILD / "berth", folder, engine, *options) as pid:
        yield Server(pid, folder, _engine_in(folder.with_name("log").read_text()))


@contextmanager
def serving(engine: str, *options: str) -> Iterator[Server]:
    with new_folder() as folder, serving_from(folder, engine, *options) as server:
        yield server
