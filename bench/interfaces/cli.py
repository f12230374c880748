"""The command line. Each call is a whole run of the program."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.errors import require
from bench.interfaces.base import Client, Place, client_of
from bench.programs import BUILD


@contextmanager
def command_line(place: Place) -> Iterator[Client]:
    sandbox = place.sandbox_id

    def berth(*words: str | Path, given: bytes | None = None) -> bytes:
        command, stdin = (BUILD / "berth", *words), None if given else subprocess.DEVNULL
        done = subprocess.run(command, stdin=stdin, input=given, capture_output=True, env=place.env)
        require(done.returncode == 0, f"berth {words[0]} failed: {done.stderr.decode().strip()}")
        return done.stdout

    yield client_of(
        {
            "create": lambda _: berth("create").strip(),
            "fork": lambda count: b",".join(berth("fork", "-n", count, sandbox).split()),
            "kill": lambda ids: berth("kill", *ids.split(",")),
            "list": lambda _: berth("ls"),
            "pause": lambda _: berth("pause", sandbox),
            "resume": lambda _: berth("resume", sandbox),
            "snapshot": lambda _: berth("snapshot", sandbox).strip(),
            "rollback": lambda snapshot: berth("rollback", sandbox, snapshot),
            "delete_snapshot": lambda snapshot: berth("template", "rm", snapshot),
            "run": lambda line: berth("exec", sandbox, line),
            "write": lambda path: berth("cp", place.inputs / path, f"{sandbox}:"),
            "read": lambda path: berth("cp", f"{sandbox}:{path}", "-"),
            "build_template": lambda name: berth("template", "build", name, place.inputs / name),
            "list_templates": lambda _: berth("template", "ls"),
            "set_secret": lambda name: berth("secret", "set", name, given=b"a value"),
            "list_secrets": lambda _: berth("secret", "ls"),
            "delete_secret": lambda name: berth("secret", "rm", name),
        }
    )
