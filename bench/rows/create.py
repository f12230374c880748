"""Creates that hit the pool."""

import time
from collections.abc import Iterator
from contextlib import closing

from bench import guest_protocol
from bench.client import Connection
from bench.context import Context
from bench.results import Figure, Row, faster
from bench.runc import Runc
from bench.server import Sandbox, Server, serving


def _create_and_run(server: Server, connection: Connection) -> tuple[float, float]:
    """Seconds until the create's reply, and until the end of the first command."""
    started = time.perf_counter()
    reply = connection.call(server.create_request)
    created = time.perf_counter()
    sandbox = Sandbox.created_by(reply)
    reply = connection.call(guest_protocol.start(sandbox.headers, "/bin/true"))
    finished = time.perf_counter()
    guest_protocol.output_of(reply)
    server.kill(sandbox.id)
    return created - started, finished - started


def measure(context: Context) -> Iterator[Row]:
    """create from the pool, and create and run /bin/true, beside runc"""
    runc = Runc(context.scratch)
    samples = []
    with (
        serving(context.engine) as server,
        closing(Connection(server.address)) as connection,
    ):
        for _ in range(1 + (3 if context.quick else 30)):
            server.settle()
            context.quiet.wait()
            container = runc.time_run()
            context.quiet.wait()
            samples.append((container, *_create_and_run(server, connection)))

    # Each side's first sample only warms the caches.
    containers, creates, runs = zip(*samples[1:], strict=True)
    beside = Figure.of_seconds("runc run", None, containers)
    for what, seconds, target in (
        ("Create from the pool, over HTTP", creates, faster(10)),
        ("Create and run `/bin/true`", runs, faster(2)),
    ):
        yield Row(what, Figure.of_seconds("Berth", server.engine, seconds), beside, target)
