"""A host under load: a sustained rate, creates while the pool refills, and many live sandboxes."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from bench import guest_protocol, host
from bench.client import Connection
from bench.context import Context
from bench.results import Figure, Row, Target, percentile, within
from bench.server import Sandbox, Server, serving

_CLIENTS = 8
_LEAST_RATE = 12
_WINDOW_SECONDS = 10


def _create(server: Server, connection: Connection) -> Sandbox:
    return Sandbox.created_by(connection.call(server.create_request))


def _time_true(connection: Connection, sandbox: Sandbox) -> float:
    message = guest_protocol.start(sandbox.headers, "/bin/true")
    return guest_protocol.time_command(connection, message)


def sustained(context: Context) -> Iterator[Row]:
    """create, run a command and kill, without a break for five minutes"""
    seconds = 20 if context.quick else 300
    with serving(context.engine) as server, ThreadPoolExecutor(_CLIENTS) as clients:
        context.quiet.wait()
        busy, start = host.busy_seconds(), time.monotonic()
        done = clients.map(lambda _: server.churn(start + seconds, _time_true), range(_CLIENTS))
        times = [at - start for some in done for at in some]
        server.settle()
        busy = host.busy_seconds() - busy

    windows = range(0, seconds, _WINDOW_SECONDS)
    rates = [sum(0 <= at - n < _WINDOW_SECONDS for at in times) / _WINDOW_SECONDS for n in windows]
    yield Row(
        f"Create, run `/bin/true` and kill, for {seconds} s",
        Figure("Berth", server.engine, "/s", rates),
        target=Target(f"{_LEAST_RATE} a second", least_median=_LEAST_RATE),
    )
    each = Figure.of_seconds("the whole machine", server.engine, [busy / len(times)])
    yield Row("Processor time for each of those", each)


def refilling(context: Context) -> Iterator[Row]:
    """creates from the pool while it refills"""
    rounds, samples = 8 if context.quick else 60, []
    with serving(context.engine) as server, closing(Connection(server.address)) as connection:
        for turn in range(rounds):
            server.settle()
            # The first starts a refill and a teardown. The rest meet them at every stage.
            for step in range(6):
                started = time.perf_counter()
                sandbox = _create(server, connection)
                if step > 0:
                    samples.append(time.perf_counter() - started)
                connection.call(server.delete(f"/sandboxes/{sandbox.id}")).body(204)
                time.sleep(0.105 + 0.01 * ((turn + step) % 8))

    yield Row(
        f"Create from the pool while it refills, of {len(samples)}",
        Figure.of_seconds("p99", server.engine, [percentile(samples, 99)]),
        Figure.of_seconds("median", server.engine, samples),
        within(3),
    )


def crowd(context: Context) -> Iterator[Row]:
    """memory and command times of 500 live sandboxes, beside 5"""
    count, few = 50 if context.quick else 500, 5
    with (
        serving(context.engine) as full,
        closing(Connection(full.address)) as connection,
    ):

        def add(number: int) -> list[Sandbox]:
            added = [_create(full, connection) for _ in range(number)]
            for sandbox in added:
                _time_true(connection, sandbox)
            full.wait_for_pool(in_use=len(live) + number)
            context.quiet.wait()
            return added

        def time_some() -> Figure:
            seconds = [_time_true(connection, each) for _ in range(200) for each in live[:few]]
            return Figure.of_seconds(f"among {len(live)}", full.engine, seconds)

        live: list[Sandbox] = []
        live += add(few)
        alone = time_some()
        before = host.pss_mib(full.sandbox_processes())
        live += add(count - few)
        time.sleep(1 if context.quick else 30)
        each = (host.pss_mib(full.sandbox_processes()) - before) / (count - few)
        crowded = time_some()
        in_turn = [_time_true(connection, sandbox) for sandbox in live]

    yield Row(
        f"PSS that each of {count} idle sandboxes adds",
        Figure("Berth", full.engine, "MiB", [each]),
        target=Target("at most 20 MiB", under=20),
    )
    yield Row(f"`/bin/true` in {few} of them", crowded, alone, Target("level", at_most=1.2))
    yield Row(
        "`/bin/true` in each of them in turn",
        Figure.of_seconds("Berth", full.engine, in_turn),
        alone,
    )
