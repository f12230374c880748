"""What sandboxes that do nothing cost their host."""

import os
import time
from collections.abc import Iterator

from e2b import Sandbox

from bench import host
from bench.context import Context
from bench.results import Figure, Row, Target
from bench.server import LIFETIME_SECONDS, Server, serving
from bench.transitions import time_command

_SHARE = "% of a core"


def _sample(server: Server) -> tuple[float, float, float]:
    """The time, and the processor seconds so far of the server with its helper, and the engines."""
    own = host.cpu_ticks(server.own_processes()) / host.TICKS_PER_SECOND
    return time.monotonic(), own, server.sandbox_cpu_seconds()


def _memory_mib(server: Server) -> tuple[float, float]:
    return host.pss_mib(server.own_processes()), host.pss_mib(server.sandbox_processes())


def measure(context: Context) -> Iterator[Row]:
    """processor time and memory of 200 idle sandboxes, with the server and its helper"""
    # Go's runtime collects garbage every two minutes, so the window holds a turn of every engine.
    count, refill_seconds, window_seconds = (20, 3, 10) if context.quick else (200, 10, 130)
    with serving(context.engine) as server:
        os.environ.update(server.env)
        memory_before = _memory_mib(server)
        sandboxes = [Sandbox.create(timeout=LIFETIME_SECONDS) for _ in range(count)]
        for sandbox in sandboxes:
            time_command(sandbox)
        time.sleep(refill_seconds)  # Server.settle would wait for the very thing to be measured.
        context.quiet.wait()
        first = _sample(server)
        time.sleep(window_seconds)
        last = _sample(server)
        memory_after = _memory_mib(server)
        for sandbox in sandboxes:
            time_command(sandbox)
            sandbox.kill()

    seconds, own, engines = (end - start for start, end in zip(first, last, strict=True))

    def share(name: str, cpu_seconds: float) -> Figure:
        return Figure(name, server.engine, _SHARE, [100 * cpu_seconds / seconds])

    yield Row(
        f"Processor time of {count} idle sandboxes and the pool, over {window_seconds} s",
        share("Berth", own + engines),
        target=Target(f"under 1{_SHARE}", under=1),
    )
    parts = ("server and helper", "engines")
    for part, cpu_seconds in zip(parts, (own, engines), strict=True):
        yield Row("Of that", share(part, cpu_seconds))
    for part, before, after in zip(parts, memory_before, memory_after, strict=True):
        added = Figure(part, server.engine, "MiB", [(after - before) / count])
        yield Row("PSS that each of those sandboxes adds", added)
