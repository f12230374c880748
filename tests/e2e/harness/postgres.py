"""A real PostgreSQL with one empty database. Run as a program, it lends that to a command."""

import os
import pwd
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from harness.clock import allow, eventually
from harness.service import Service
from harness.settings import BUILD


def program(name: str) -> Path:
    (found,) = BUILD.glob(f"unpacked/usr/lib/postgresql/*/bin/{name}")
    return found


class Postgres(Service):
    def __init__(
        self, address: str = "127.0.0.1", wrapper: Sequence[str] = (), **settings: object
    ) -> None:
        """`wrapper` enters the network namespace that has the address. Keywords are settings."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.address, self.password = address, secrets.token_hex(12)
        self.url = self.url_of("postgres")
        self.process: subprocess.Popen[bytes] | None = None
        # Without fsync it still survives being killed, as long as the kernel does.
        self.settings = {"fsync": "off", "jit": "off", "max_connections": 200, **settings}
        self.settings |= {"listen_addresses": address, "port": self.port}

        user = pwd.getpwnam("nobody")
        drop = [f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]
        self.wrapper = [*wrapper, "setpriv", *drop]
        self.home = Path(tempfile.mkdtemp(prefix="berth-postgres-"))
        os.chown(self.home, user.pw_uid, user.pw_gid)
        self.data = self.home / "data"
        options = ["--username=berth", "--auth=trust", "--no-sync", "--no-locale", "-EUTF8"]
        self.run("initdb", *options, self.data)
        self.run(
            *("postgres", "--single", "-F", "-D", self.data, "postgres"),
            input=f"ALTER ROLE berth PASSWORD '{self.password}'\n",
        )
        # Only root and the server can reach the socket in its folder.
        (self.data / "pg_hba.conf").write_text(
            "local all all trust\nhost all all all scram-sha-256\n"
        )

    def url_of(self, database: str) -> str:
        return f"postgresql://berth:{self.password}@{self.address}:{self.port}/{database}"

    def run(self, name: str, *arguments: object, input: str = "") -> str:
        command = [*self.wrapper, program(name), *map(str, arguments)]
        done = subprocess.run(
            command, input=input, cwd="/", capture_output=True, text=True, timeout=allow(120)
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def sql(self, statement: str, database: str = "postgres") -> str:
        """Returns a line for each row, with | between the columns."""
        where = ["-h", self.home, "-p", self.port, "-U", "berth", "-d", database]
        return self.run("psql", "-XAtq", "-vON_ERROR_STOP=1", *where, input=statement).strip()

    def start(self) -> Postgres:
        command = [*self.wrapper, program("postgres"), "-D", self.data, "-k", self.home]
        command += [f"--{name}={value}" for name, value in self.settings.items()]
        with (self.home / "log").open("ab") as log:
            seen = log.tell()
            self.process = process = subprocess.Popen(
                command, cwd="/", stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

        def ready() -> bool:
            if process.poll() is not None:
                raise RuntimeError(f"PostgreSQL exited at start:\n{self.log()}")
            return b"ready to accept connections" in (self.home / "log").read_bytes()[seen:]

        eventually(ready, 60)
        return self

    def stop(self, how: signal.Signals = signal.SIGINT) -> None:
        """By default in good order, without waiting for clients."""
        if self.process:
            self.process.send_signal(how)
            self.process.wait(allow(60))

    def kill(self) -> None:
        """All its processes end at once, so the next start is a recovery from a crash."""
        self.stop(signal.SIGQUIT)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Postgres() as postgres:
        status = subprocess.call(
            sys.argv[1:], env={**os.environ, "BERTH_TEST_DATABASE": postgres.url}
        )
    sys.exit(status)
