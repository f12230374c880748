"""How many agents one host serves before their commands slow down, and so what each costs."""

import random
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass
from threading import Event

from bench import guest_protocol, host
from bench.client import Connection
from bench.context import Context
from bench.results import Figure, Row, Target, percentile
from bench.server import Sandbox, Server, serving

_MOST_SLOWDOWN = 2  # Of a step's p95, over the median on an idle host.
_E2B_DOLLARS = 0.13
_CHEAP = Target("under $0.01 (SPACE, self-hosted: $0.03 to $0.05)", under=0.01)


@dataclass(frozen=True)
class _Plan:
    command_seconds: float
    waits: tuple[float, float]  # The least and the most seconds between commands.
    idle_samples: int
    step_samples: int  # At least; a step also lasts as long as the longest wait.
    # Each step's sandboxes ask for this share of the host's processors.
    loads: Sequence[float]
    lighter_loads: Sequence[float]  # For when even the first is too much.

    def count_at(self, load: float) -> int:
        cycle = self.command_seconds + statistics.mean(self.waits)
        return round(load * host.cores() * cycle / self.command_seconds)

    def first_wait(self, chance: random.Random) -> float:
        """What is left of a cycle at a random moment, which falls more often in a long one."""
        longest = self.command_seconds + self.waits[1]
        while True:
            left = chance.uniform(0, longest)
            if left < self.command_seconds + chance.uniform(*self.waits):
                return left


_FULL = _Plan(1, (10, 60), 15, 100, (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9), (0.2, 0.1))
_QUICK = _Plan(0.2, (1, 6), 3, 20, (0.3, 0.6), (0.15,))


@dataclass(frozen=True)
class _Step:
    count: int
    seconds: Sequence[float]
    client_cores: float

    @property
    def p95(self) -> float:
        return percentile(self.seconds, 95)


class _Agents:
    """They use the bare client, as the SDK would take processor time from the sandboxes."""

    def __init__(self, context: Context, server: Server, plan: _Plan) -> None:
        self._quiet = context.quiet
        self._server = server
        self._plan = plan
        self._sandboxes: list[Sandbox] = []
        self._terms = 10**6

    def time_idle_host(self) -> list[float]:
        """First sizes the command, which then stays the same amount of work."""
        self._resize(1)
        for _ in range(4):
            self._terms = round(self._terms * self._plan.command_seconds / self._time_alone())
        return [self._time_alone() for _ in range(self._plan.idle_samples)]

    def replay(self, load: float) -> _Step:
        plan, count = self._plan, self._plan.count_at(load)
        print(f"    {count} sandboxes", file=sys.stderr)
        self._resize(count)
        self._quiet.wait()
        seconds: list[float] = []
        over = Event()

        def act(seed: int) -> None:
            chance = random.Random(seed)
            pause = plan.first_wait(chance)
            while not over.wait(pause):
                seconds.append(self._time_command(self._sandboxes[seed], self._terms))
                pause = chance.uniform(*plan.waits)

        with ThreadPoolExecutor(count) as workers:
            agents = [workers.submit(act, seed) for seed in range(count)]

            def watch(duration: float) -> None:
                for failed in wait(agents, duration, FIRST_EXCEPTION).done:
                    failed.result()

            # Commands that end as the load builds up or drains away have it easy, and do not count.
            try:
                watch(5 * plan.command_seconds)
                seconds.clear()
                started, used = time.monotonic(), time.process_time()
                watch(plan.waits[1])
                while len(seconds) < plan.step_samples:
                    watch(plan.command_seconds)
                client_cores = (time.process_time() - used) / (time.monotonic() - started)
                return _Step(count, seconds.copy(), client_cores)
            finally:
                over.set()

    def _resize(self, count: int) -> None:
        while len(self._sandboxes) > count:
            self._server.kill(self._sandboxes.pop().id)
        while len(self._sandboxes) < count:
            with closing(Connection(self._server.address)) as connection:
                sandbox = Sandbox.created_by(connection.call(self._server.create_request))
            self._time_command(sandbox, terms=0)  # An agent at work has run Python before.
            self._sandboxes.append(sandbox)
        self._server.settle(in_use=count)

    def _time_alone(self) -> float:
        self._quiet.wait()
        return self._time_command(self._sandboxes[0], self._terms)

    def _time_command(self, sandbox: Sandbox, terms: int) -> float:
        program = f"sum(n * n % 7 for n in range({terms}))"
        message = guest_protocol.start(sandbox.headers, "/usr/bin/python3", "-c", program)
        with closing(Connection(self._server.address)) as connection:
            started = time.perf_counter()
            reply = connection.call(message)
            seconds = time.perf_counter() - started
        guest_protocol.output_of(reply)
        return seconds


def _search(agents: _Agents, plan: _Plan, limit_seconds: float) -> Iterator[_Step]:
    """Steps up until one is too slow or, if the first is, down until one is not."""
    for load in plan.loads:
        yield (step := agents.replay(load))
        if step.p95 > limit_seconds:
            break
    if load == plan.loads[0] and step.p95 > limit_seconds:
        for load in plan.lighter_loads:
            yield (step := agents.replay(load))
            if step.p95 <= limit_seconds:
                break


def measure(context: Context) -> Iterator[Row]:
    """how many agents' sandboxes one host holds, and the price of a sandbox-hour"""
    plan = _QUICK if context.quick else _FULL
    with serving(context.engine) as server:
        agents = _Agents(context, server, plan)
        alone = agents.time_idle_host()
        limit_seconds = _MOST_SLOWDOWN * statistics.median(alone)
        steps = list(_search(agents, plan, limit_seconds))

    def figure(name: str, unit: str, value: float) -> Figure:
        return Figure(name, server.engine, unit, [value])

    for step in steps:
        yield Row(
            f"An agent's command, among {step.count} sandboxes",
            figure(f"p95 of {len(step.seconds)}", "ms", step.p95 * 1000),
            Figure.of_seconds("idle host", server.engine, alone),
        )
    client_cores = max(step.client_cores for step in steps)
    yield Row("The client, at its busiest step", figure("bench", "% of a core", 100 * client_cores))
    held = max((step.count for step in steps if step.p95 <= limit_seconds), default=0)
    every_step_held = all(step.p95 <= limit_seconds for step in steps)
    yield Row(
        f"Held with p95 within {_MOST_SLOWDOWN}x of an idle host's median",
        figure("Berth, at least" if every_step_held else "Berth", "sandboxes", held),
        failed="" if held else "commands were too slow at every step, so there is no price",
    )
    if held:
        yield Row(
            f"A sandbox-hour, on {host.cores()} vCPUs with {host.memory_gib():.1f} GiB "
            f"at ${context.vcpu_hour_dollars:g} per vCPU-hour",
            figure("Berth", "USD", context.vcpu_hour_dollars * host.cores() / held),
            Figure("E2B, as published", None, "USD", [_E2B_DOLLARS]),
            _CHEAP,
        )
