"""A bare runsc sandbox. Requests are built beforehand, and go straight to its guest."""

import base64
import json
import re
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath

from bench import guest_protocol as guest
from bench import host
from bench.client import Connection, Reply, request
from bench.interfaces.base import Client, Timed, at_once, load, load_folder
from bench.runsc import Runsc, Slot

_INTERPRETER_PORT = 49999
_MOST_REPLY_BYTES = 16 << 20  # For all calls at once together.
_SHELL = {"tag": "bench"}
_FILES = "filesystem.Filesystem"


def _screen(stream: bytes) -> bytes:
    return b"".join(map(base64.b64decode, re.findall(rb'"pty":"(.*?)"', stream)))


class _Engine:
    """Each public method is a verb."""

    def __init__(self, runsc: Runsc, subject: Slot, inputs: Path) -> None:
        self._runsc, self._subject, self._inputs = runsc, subject, inputs
        self._checkpoint = runsc.home / "taken"
        self._made: dict[str, Slot] = {}
        self._links: dict[tuple[Slot, int, int], list[Connection]] = {}

    def create(self, arguments: Sequence[str], checkpoint: Path | None = None) -> Timed:
        slots = [self._runsc.new_slot() for _ in arguments]
        self._made |= {slot.id: slot for slot in slots}
        with ThreadPoolExecutor(host.AT_ONCE) as workers:
            started = time.perf_counter()
            list(workers.map(lambda slot: slot.restore(checkpoint), slots))
            return time.perf_counter() - started, [slot.id for slot in slots]

    def kill(self, arguments: Sequence[str]) -> Timed:
        slots = [self._made.pop(one) for ids in arguments for one in ids.split(",")]
        self._hang_up()
        return at_once(Slot.close, slots)[0], []

    def snapshot(self, _: Sequence[str]) -> Timed:
        self._hang_up()  # A checkpoint resets connections.
        shutil.rmtree(self._checkpoint, ignore_errors=True)
        self._checkpoint.mkdir()
        started = time.perf_counter()
        self._subject.runsc("checkpoint", "--leave-running", "--image-path", self._checkpoint)
        return time.perf_counter() - started, [""]

    pause = snapshot

    def rollback(self, arguments: Sequence[str]) -> Timed:
        seconds, ids = self.create(arguments, self._checkpoint)
        self.kill(ids)
        return seconds, []

    def fork(self, counts: Sequence[str]) -> Timed:
        saving, _ = self.snapshot([])
        restoring, ids = self.create([""] * int(counts[0]), self._checkpoint)
        return saving + restoring, [",".join(ids)]

    def run(self, lines: Sequence[str], slot: Slot | None = None) -> Timed:
        return self._send(list(map(guest.start_line, lines)), guest.output_of, slot=slot)

    def run_in(self, arguments: Sequence[str]) -> Timed:
        ids, line = arguments[0].split(" ", 1)
        runs = [self.run([line], self._made[one]) for one in ids.split(",")]
        return sum(seconds for seconds, _ in runs), ["".join(out for _, (out,) in runs)]

    def run_code(self, codes: Sequence[str]) -> Timed:
        bodies = (json.dumps({"code": code}).encode() for code in codes)
        messages = [request("POST", "/execute", {}, body) for body in bodies]
        return self._send(messages, port=_INTERPRETER_PORT)

    def write(self, paths: Sequence[str]) -> Timed:
        return self._send([guest.upload_raw(PurePath(p), load(self._inputs / p)) for p in paths])

    def write_folder(self, folders: Sequence[str]) -> Timed:
        return self._send([guest.upload_form(load_folder(self._inputs, f)) for f in folders])

    def read(self, paths: Sequence[str]) -> Timed:
        return self._send([guest.download(PurePath(path)) for path in paths])

    def list_folder(self, paths: Sequence[str]) -> Timed:
        return self._send([guest.list_folder(PurePath(path)) for path in paths])

    def fetch(self, ports: Sequence[str]) -> Timed:
        return self._send([request("GET", "/", {})] * len(ports), port=int(ports[0]))

    def open_terminal(self, _: Sequence[str]) -> Timed:
        self._follow(guest.start_terminal(_SHELL["tag"]))
        return self._wait_for("$ ", _screen), []

    def press(self, keys: Sequence[str]) -> Timed:
        typed = {"process": _SHELL, "input": {"pty": base64.b64encode(keys[0].encode()).decode()}}
        seconds, _ = self._send([guest.unary("process.Process/SendInput", typed)])
        return seconds + self._wait_for(keys[0], _screen), []

    def close_terminal(self, _: Sequence[str]) -> Timed:
        self._followed.close()
        signal = {"process": _SHELL, "signal": "SIGNAL_SIGKILL"}
        return self._send([guest.unary("process.Process/SendSignal", signal)])

    def create_watcher(self, folders: Sequence[str]) -> Timed:
        seconds, made = self._send([guest.unary(f"{_FILES}/CreateWatcher", {"path": folders[0]})])
        self._watcher = json.loads(made[0])
        return seconds, []

    def poll_watcher(self, _: Sequence[str]) -> Timed:
        return self._send([guest.unary(f"{_FILES}/GetWatcherEvents", self._watcher)])

    def remove_watcher(self, _: Sequence[str]) -> Timed:
        return self._send([guest.unary(f"{_FILES}/RemoveWatcher", self._watcher)])

    def open_watch(self, folders: Sequence[str]) -> Timed:
        self._follow(guest.streaming(f"{_FILES}/WatchDir", {}, {"path": folders[0]}))
        return self._wait_for('"start"'), []

    def write_watched(self, paths: Sequence[str]) -> Timed:
        seconds, _ = self.write(paths)
        return seconds + self._wait_for(f'"{PurePath(paths[0]).name}"'), []

    def close_watch(self, _: Sequence[str]) -> Timed:
        self._followed.close()
        return 0, []

    def _follow(self, message: bytes) -> None:
        """The message is sent by the first wait, once the guest has accepted the connection."""
        with self._subject.network.entered():
            self._followed = guest.first_answer()
        self._stream = self._followed.follow(message)

    def _wait_for(self, text: str, content: Callable[[bytes], bytes] = bytes) -> float:
        started = time.perf_counter()
        for received in self._stream:
            arrived = time.perf_counter()
            if text.encode() in content(received):
                break
        return arrived - started

    def _send(
        self,
        messages: Sequence[bytes],
        content: Callable[[Reply], bytes] = Reply.body,
        slot: Slot | None = None,
        port: int = guest.PORT,
    ) -> Timed:
        """Keeps its connections alive, as Berth does."""
        slot, count = slot or self._subject, len(messages)
        if not (links := self._links.setdefault((slot, port, count), [])):
            with slot.network.entered():
                links += (
                    Connection((guest.ADDRESS, port), _MOST_REPLY_BYTES // count) for _ in messages
                )
        seconds, replies = at_once(lambda n: links[n].call(messages[n]), range(count))
        return seconds, [content(reply).decode() for reply in replies]

    def _hang_up(self) -> None:
        while self._links:
            for link in self._links.popitem()[1]:
                link.close()

    def _close(self) -> None:
        self._hang_up()
        with ExitStack() as stack:
            for slot in self._made.values():
                stack.callback(slot.close)


@contextmanager
def bare_engine(runsc: Runsc, subject: Slot, inputs: Path) -> Iterator[Client]:
    engine = _Engine(runsc, subject, inputs)
    verbs = {name for name in vars(_Engine) if not name.startswith("_")}
    try:
        yield Client(verbs, lambda verb, arguments: getattr(engine, verb)(arguments))
    finally:
        engine._close()
