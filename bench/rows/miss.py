"""One create that misses the pool and finds a slot ready, as those just past the pool do."""

import time
from collections.abc import Iterator
from contextlib import closing

from bench.client import Connection
from bench.context import Context
from bench.firecracker import Vm
from bench.results import Figure, Row, Target
from bench.server import Sandbox, serving


def measure(context: Context) -> Iterator[Row]:
    """a create that misses the pool, beside Firecracker's own load"""
    ours, theirs = [], []
    with (
        serving(context.engine, "--pool-size", "0", "--spare-slots", "1") as server,
        closing(Connection(server.address)) as connection,
    ):
        for _ in range(1 + (3 if context.quick else 20)):
            server.settle()
            context.quiet.wait()
            started = time.perf_counter()
            reply = connection.call(server.create_request)
            ours.append(time.perf_counter() - started)
            server.kill(Sandbox.created_by(reply).id)
            if server.engine == "firecracker":
                with closing(Vm(server, context.scratch)) as vm:
                    vm.start()
                    server.settle()
                    context.quiet.wait()
                    theirs.append(vm.load())

    # Each side's first sample only warms the caches.
    yield Row(
        "Create past the pool, into a ready slot",
        Figure.of_seconds("Berth", server.engine, ours[1:]),
        Figure.of_seconds("Firecracker's load", None, theirs[1:]) if theirs else None,
        Target("at most 20% more", at_most=1.2) if theirs else None,
    )
