"""A throwaway `berth serve`, and calls to it."""

import json
import re
import shlex
import shutil
import sqlite3
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from typing import Any

from selftest.check import CannotTell, soon
from selftest.mocks import API

PORT = 7860
PATIENCE = 180
MAX_REPLY_BYTES = 16 << 20

Headers = Mapping[str, str]


@dataclass(frozen=True)
class Reply:
    status: int
    text: str

    def expect(self) -> str:
        if self.status >= 300:
            raise CannotTell(f"the server answered {self.status}: {self.text[:300]}")
        return self.text

    def granted(self, *refusals: int) -> str:
        """Evidence that the call was let through. A failure of another kind proves nothing."""
        return "" if self.status in refusals else f"{self.status} {self.expect()}"


@contextmanager
def stream(method: str, path: str, headers: Headers, body: object = None) -> Iterator[HTTPResponse]:
    """A body is sent as JSON, unless it is bytes."""
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    kind = "application/octet-stream" if isinstance(body, bytes) else "application/json"
    with closing(HTTPConnection(API, PORT, timeout=PATIENCE)) as link:
        link.request(method, path, data, {"Content-Type": kind, **headers})
        with link.getresponse() as response:
            yield response


def send(method: str, path: str, headers: Headers, body: object = None) -> Reply:
    with stream(method, path, headers, body) as response:
        return Reply(response.status, response.read(MAX_REPLY_BYTES).decode(errors="replace"))


class Server:
    def __init__(self, program: Path, home: Path) -> None:
        self.program = program
        self.data = home / "data"
        self.log = home / "log"
        self.key = ""
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int:
        assert self._process
        return self._process.pid

    @property
    def engine(self) -> str:
        return str(re.findall(r"engine: (\w+), because", self.log.read_text())[0])

    def start(self, flags: Mapping[str, object]) -> None:
        flags = {"data-dir": self.data, "listen": f"{API}:{PORT}", **flags}
        with self.log.open("wb") as log:
            process = self._process = subprocess.Popen(
                [self.program, "serve", *(f"--{name}={value}" for name, value in flags.items())],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        env = self.data / "env"
        soon(lambda: env.exists() or process.poll() is not None, 10 * PATIENCE)
        if not env.exists():
            raise CannotTell(f"the server did not start: {self.log.read_text()[-800:]}")
        words = (word.partition("=") for word in shlex.split(env.read_text()))
        self.key = {name: value for name, _, value in words}["E2B_API_KEY"]

    def stop(self) -> None:
        """Also ends its sandboxes, and removes what it holds outside its folder."""
        if self._process:
            self._process.terminate()
            try:
                self._process.wait(PATIENCE)
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.wait()
        if (self.data / "lock").exists():
            prune = [str(self.program), "prune", "--all", f"--data-dir={self.data}"]
            done = subprocess.run(prune, capture_output=True, text=True, start_new_session=True)
            if done.returncode != 0:
                raise CannotTell(f"`{shlex.join(prune)}` failed: {done.stderr.strip()}")

    def call(self, method: str, path: str, body: object = None) -> Any:
        """As the operator. It must succeed."""
        return json.loads(send(method, path, {"X-API-Key": self.key}, body).expect() or "null")

    def engine_of(self, sandbox_id: str) -> int:
        """Its pid. The records are copied, so that no lock or file of root's is in the way."""
        with tempfile.TemporaryDirectory(dir=self.data.parent) as folder:
            for file in self.data.glob("server/records.db*"):
                if not file.name.endswith("-shm"):
                    shutil.copy(file, folder)
            with closing(sqlite3.connect(f"{folder}/records.db")) as records:
                rows = records.execute("SELECT slot FROM sandboxes WHERE id = ?", [sandbox_id])
                (slot,) = rows.fetchone()
        return int((self.data / f"host/slots/{slot}/engine").read_text().split()[0])
