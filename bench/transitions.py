"""Pause, fork, snapshot and rollback through E2B's Python SDK, each timed until `true` answers."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from e2b import Sandbox

from bench.client import Connection
from bench.errors import BenchError, require
from bench.server import LIFETIME_SECONDS, Server

NO_LINGER = ("--linger-seconds", "0")  # A resume then restores what the pause saved.
_MARK = "/home/user/after-the-snapshot"


def time_command(sandbox: Sandbox) -> float:
    started = time.perf_counter()
    result = sandbox.commands.run("true")
    seconds = time.perf_counter() - started
    require((result.exit_code, result.stdout, result.stderr) == (0, "", ""), f"true gave {result}")
    return seconds


@dataclass(frozen=True)
class Subject:
    """A server's only sandbox. Each transition returns its seconds, and leaves it running."""

    server: Server
    sandbox: Sandbox
    before: Callable[
        [], object
    ]  # Called when the server has settled, just before the clock starts.
    check: Callable[[Sandbox], object] = lambda _: None  # Given the outcome, after it has stopped.

    def pause_and_resume(self) -> float:
        started = self._start()
        require(self.sandbox.pause(), "the sandbox was already paused")
        return self._stop(started, self.sandbox.connect(LIFETIME_SECONDS))

    def pause_disk_and_resume(self) -> float:
        started = self._start()
        require(self.sandbox.pause(mode="filesystem"), "the sandbox was already paused")
        return self._stop(started, self.sandbox.connect(LIFETIME_SECONDS))

    def fork(self) -> float:
        started = self._start()
        (child,) = self.sandbox.fork(LIFETIME_SECONDS)
        if isinstance(child, Exception):
            raise BenchError(f"the fork failed: {child}")
        seconds = self._stop(started, child)
        child.kill()
        return seconds

    def snapshot(self) -> float:
        started = self._start()
        snapshot = self.sandbox.create_snapshot()
        seconds = self._stop(started, self.sandbox)
        Sandbox.delete_snapshot(snapshot.snapshot_id)
        return seconds

    def roll_back(self) -> float:
        snapshot = self.sandbox.create_snapshot()
        self.sandbox.files.write(_MARK, "")
        message = self.server.post(
            f"/berth/v1/sandboxes/{self.sandbox.sandbox_id}/rollback",
            {"snapshotID": snapshot.snapshot_id},
        )
        started = self._start()
        with closing(Connection(self.server.address)) as connection:
            connection.call(message).body()
        seconds = self._stop(started, self.sandbox)
        require(not self.sandbox.files.exists(_MARK), "a later file outlived the rollback")
        Sandbox.delete_snapshot(snapshot.snapshot_id)
        return seconds

    def _start(self) -> float:
        self.server.settle(in_use=1)
        self.before()
        return time.perf_counter()

    def _stop(self, started: float, outcome: Sandbox) -> float:
        time_command(outcome)
        seconds = time.perf_counter() - started
        self.check(outcome)
        return seconds


Transition = Callable[[Subject], float]
