"""Commands through E2B's Python SDK."""

import os
from collections.abc import Iterator

from e2b import Sandbox

from bench.context import Context
from bench.results import Figure, Row, faster
from bench.runc import Runc
from bench.server import serving
from bench.transitions import time_command

_STEADY_RUNS = 5


def measure(context: Context) -> Iterator[Row]:
    """commands.run("true") from the Python SDK, beside runc"""
    runc = Runc(context.scratch)
    rounds = []
    with serving(context.engine) as server:
        os.environ.update(server.env)
        for _ in range(1 + (3 if context.quick else 20)):
            # Both sides run once on a machine that was idle, and then back to back.
            server.settle()
            context.quiet.wait()
            containers = [runc.time_run() for _ in range(1 + _STEADY_RUNS)]
            context.quiet.wait()
            sandbox = Sandbox.create()
            first = time_command(sandbox)
            server.settle(in_use=1)  # The refill would compete with the steady runs.
            context.quiet.wait()
            time_command(sandbox)
            steady = [time_command(sandbox) for _ in range(_STEADY_RUNS)]
            rounds.append(([first, *steady], containers))
            sandbox.kill()

    del rounds[0]  # It only warms the caches, and opens the SDK's connections.
    for when, part in (("steady state", slice(1, None)), ("a fresh sandbox's first", slice(1))):
        yield Row(
            f'Python SDK `commands.run("true")`, {when}',
            Figure.of_seconds(
                "Berth", server.engine, [s for ours, _ in rounds for s in ours[part]]
            ),
            Figure.of_seconds("runc run", None, [s for _, theirs in rounds for s in theirs[part]]),
            faster(2),
        )
