"""What one sandbox that takes all it can costs another."""

import os
import time
from collections.abc import Iterator

from e2b import Sandbox

from bench.context import Context
from bench.errors import require
from bench.results import Figure, Row, percentile, within
from bench.server import LIFETIME_SECONDS, serving
from bench.transitions import time_command

_PAUSE_SECONDS = 0.01
# Each is bounded by its sandbox's cgroup and disk, and ends with the sandbox.
_HOGS = (
    "for _ in $(seq 8); do (while :; do :; done) & done; wait",
    "while :; do python -c 'held = [b\"x\" * (1 << 20) for _ in range(2000)]'; done",
    "while :; do for _ in $(seq 100); do sleep 1 & done; wait; done",
    "while :; do dd if=/dev/zero of=filler bs=1M count=1000 conv=fsync; done",
)


def _p95(sandbox: Sandbox, commands: int) -> float:
    times = []
    for _ in range(commands):
        time.sleep(_PAUSE_SECONDS)
        times.append(time_command(sandbox))
    return percentile(times, 95)


def measure(context: Context) -> Iterator[Row]:
    """a command's p95 while another sandbox burns processors, memory, processes and disk"""
    rounds, commands = (1, 40) if context.quick else (3, 200)
    quiet, noisy = [], []
    with serving(context.engine, "--pool-size", "0") as server:
        os.environ.update(server.env)
        sandbox = Sandbox.create(timeout=LIFETIME_SECONDS)
        time_command(sandbox)
        for _ in range(rounds):
            server.settle(in_use=1)
            context.quiet.wait()
            quiet.append(_p95(sandbox, commands))
            hog = Sandbox.create(timeout=LIFETIME_SECONDS)
            for line in _HOGS:
                hog.commands.run(f"exec &>/dev/null; {line}", background=True, timeout=0)
            time.sleep(2)
            noisy.append(_p95(sandbox, commands))
            require(hog.kill(), "the hog ended before the measurement did")

    yield Row(
        "p95 of a command beside a sandbox that burns processors, memory, processes and disk",
        Figure.of_seconds("Berth", server.engine, noisy),
        Figure.of_seconds("a quiet host", server.engine, quiet),
        within(3),
    )
