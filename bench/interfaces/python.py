"""E2B's Python SDK."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import httpx
from e2b import PtySize, Sandbox, Secret, Template, WatchHandle
from e2b_code_interpreter import Sandbox as Interpreter

from bench.errors import BenchError
from bench.interfaces.base import Client, Place, Timed, client_of, load, load_folder
from bench.server import LIFETIME_SECONDS

_PATIENCE_SECONDS = 600


class _Terminal:
    def __init__(self, sandbox: Sandbox) -> None:
        self._pty = sandbox.pty

    def open(self, _: str) -> None:
        self._shell = self._pty.create(PtySize(rows=24, cols=80))
        self._events = iter(self._shell)
        self._screen = b""
        self._wait_for(b"$ ")

    def press(self, key: str) -> None:
        self._pty.send_stdin(self._shell.pid, key.encode())
        self._wait_for(key.encode())

    def close(self, _: str) -> None:
        self._shell.kill()
        list(self._events)

    def _wait_for(self, text: bytes) -> None:
        while text not in self._screen:
            self._screen += next(self._events)[2] or b""


@contextmanager
def python_sdk(place: Place) -> Iterator[Client]:
    os.environ.update(place.env)
    sandbox: Sandbox = Interpreter.connect(place.sandbox_id, LIFETIME_SECONDS)
    files, terminal = sandbox.files, _Terminal(sandbox)
    made: dict[str, Sandbox] = {}
    watchers: list[WatchHandle] = []

    def keep(*sandboxes: Sandbox | Exception) -> str:
        new = {one.sandbox_id: one for one in sandboxes if not isinstance(one, Exception)}
        if len(new) < len(sandboxes):
            raise BenchError(f"a fork failed: {sandboxes}")
        made.update(new)
        return ",".join(new)

    def run(line: str, where: Sandbox = sandbox) -> str:
        return where.commands.run(line, timeout=_PATIENCE_SECONDS).stdout

    def run_in(ids: str, line: str) -> str:
        return "".join(run(line, made[one]) for one in ids.split(","))

    def list_all(_: str) -> list[str]:
        pages, ids = Sandbox.list(), list[str]()
        while pages.has_next:
            ids += [info.sandbox_id for info in pages.next_items()]
        return ids

    def write_folder(folder: str) -> object:
        contents = load_folder(place.inputs, folder).items()
        return files.write_files([{"path": path, "data": data} for path, data in contents])

    def build_template(name: str) -> object:
        folder = place.inputs / name
        return Template.build(Template(folder).from_dockerfile(str(folder / "Dockerfile")), name)

    def fetch(port: str) -> bytes:
        route = {"E2b-Sandbox-Id": place.sandbox_id, "E2b-Sandbox-Port": port}
        return web.get(place.env["E2B_SANDBOX_URL"], headers=route).content

    client = client_of(
        {
            "create": lambda _: keep(Sandbox.create(timeout=LIFETIME_SECONDS)),
            "fork": lambda count: keep(*sandbox.fork(LIFETIME_SECONDS, int(count))),
            "kill": lambda ids: [made[one].kill() for one in ids.split(",")],
            "run_in": lambda words: run_in(*words.split(" ", 1)),
            "info": lambda _: sandbox.get_info(),
            "list": list_all,
            "set_timeout": lambda _: sandbox.set_timeout(LIFETIME_SECONDS),
            "metrics": lambda _: sandbox.get_metrics(),
            "pause": lambda _: sandbox.pause(),
            "resume": lambda _: sandbox.connect(LIFETIME_SECONDS),
            "snapshot": lambda _: sandbox.create_snapshot().snapshot_id,
            "delete_snapshot": Sandbox.delete_snapshot,
            "run": run,
            "run_code": lambda code: Interpreter.run_code(sandbox, code).text,
            "write": lambda path: files.write(path, load(place.inputs / path)),
            "write_folder": write_folder,
            "read": files.read,
            "list_folder": files.list,
            "fetch": fetch,
            "open_terminal": terminal.open,
            "press": terminal.press,
            "close_terminal": terminal.close,
            "create_watcher": lambda folder: watchers.append(files.watch_dir(folder)),
            "poll_watcher": lambda _: watchers[-1].get_new_events(),
            "remove_watcher": lambda _: watchers.pop().stop(),
            "build_template": build_template,
            "template_exists": lambda name: json.dumps(Template.exists(name)),
            "list_templates": lambda _: Template.list().next_items(),
            "set_secret": lambda name: Secret.create(name, "a value"),
            "list_secrets": lambda _: Secret.list().next_items(),
            "delete_secret": Secret.destroy,
        }
    )

    def call(verb: str, arguments: Sequence[str]) -> Timed:
        os.environ.update(place.env)  # Other clients of this process have set their own.
        return client.call(verb, arguments)

    with httpx.Client(timeout=60) as web:
        yield replace(client, call=call)
