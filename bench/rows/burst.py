"""Many creates at once with no pool to serve them, and what their sandboxes cost when idle."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass, field
from threading import Barrier
from typing import Protocol

from bench import guest_protocol, host
from bench.client import Connection, Reply
from bench.context import Context
from bench.firecracker import Firecracker
from bench.results import Figure, Row, Target
from bench.runsc import runsc_alone
from bench.server import Sandbox, Server, serving


class BareEngine(Protocol):
    """An engine with no Berth around it, and a snapshot of Berth's image and guest."""

    name: str

    def prepared(self, count: int) -> AbstractContextManager[None]:
        """Makes a network for each sandbox, and afterwards removes them and the sandboxes."""

    def launch_all(self) -> None:
        """The timed part: restores each sandbox, as far as its first HTTP reply."""

    def processes(self) -> set[int]: ...


@dataclass
class _Rounds:
    rates: list[float] = field(default_factory=list)
    idle_mib: list[float] = field(default_factory=list)
    waits: list[float] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def _create_at_once(server: Server, count: int) -> list[tuple[Reply, float]]:
    """Each create's reply, and its seconds since they were all let go."""
    started: list[float] = []
    gate = Barrier(count, action=lambda: started.append(time.perf_counter()), timeout=60)

    def create(connection: Connection) -> tuple[Reply, float]:
        gate.wait()
        return connection.call(server.create_request), time.perf_counter() - started[0]

    with ExitStack() as stack, ThreadPoolExecutor(count) as workers:
        clients = [stack.enter_context(closing(Connection(server.address))) for _ in range(count)]
        return list(workers.map(create, clients))


def _berth_round(context: Context, server: Server, count: int, rounds: _Rounds) -> None:
    context.quiet.wait()
    replies, waits = zip(*_create_at_once(server, count), strict=True)
    sandboxes = [Sandbox.created_by(reply) for reply in replies if reply.status == 201]
    rounds.failures += [r.body(r.status).decode() for r in replies if r.status != 201]
    rounds.rates.append(len(sandboxes) / max(waits))
    rounds.waits += waits
    context.quiet.wait()
    rounds.idle_mib.append(host.pss_mib(server.sandbox_processes()) / max(len(sandboxes), 1))
    with closing(Connection(server.address)) as connection:
        for sandbox in sandboxes:
            reply = connection.call(guest_protocol.start(sandbox.headers, "/bin/true"))
            guest_protocol.output_of(reply)
            server.kill(sandbox.id)
    server.settle()


def _bare_round(context: Context, engine: BareEngine, count: int, rounds: _Rounds) -> None:
    with engine.prepared(count):
        context.quiet.wait()
        started = time.perf_counter()
        engine.launch_all()
        rounds.rates.append(count / (time.perf_counter() - started))
        context.quiet.wait()
        rounds.idle_mib.append(host.pss_mib(engine.processes()) / count)


def measure(context: Context) -> Iterator[Row]:
    """100 creates at once with no pool, and idle memory, beside the engine alone"""
    count, repeats = (10, 1) if context.quick else (100, 3)
    ours, theirs = _Rounds(), _Rounds()
    with ExitStack() as stack:
        server = stack.enter_context(serving(context.engine, "--pool-size", "0"))
        bare: BareEngine = (
            stack.enter_context(runsc_alone(context.scratch))
            if server.engine == "gvisor"
            else Firecracker(server, context.scratch)
        )
        for _ in range(repeats):
            _berth_round(context, server, count, ours)
            _bare_round(context, bare, count, theirs)

    failed = ""
    if ours.failures:
        failed = f"{len(ours.failures)} of {count * repeats} creates, first with {ours.failures[0]}"
    yield Row(
        f"{count} creates at once, past the pool",
        Figure("Berth", server.engine, "/s", ours.rates),
        Figure(bare.name, None, "/s", theirs.rates),
        Target("all succeed, at 90% of its rate", at_least=0.9),
        failed=failed,
    )
    yield Row("The wait of each of those", Figure.of_seconds("Berth", server.engine, ours.waits))
    yield Row(
        f"PSS per idle sandbox, of {count}",
        Figure("Berth", server.engine, "MiB", ours.idle_mib),
        Figure(bare.name, None, "MiB", theirs.idle_mib),
    )
