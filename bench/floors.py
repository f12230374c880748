"""Times scenarios through Berth's interfaces, each beside its floor.

A floor is the same client against an instant replay of Berth's own replies, plus the time that a
bare runsc sandbox takes for whatever the engine or the guest has to do.
"""

import os
import random
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from e2b import Sandbox

from bench.context import Context
from bench.errors import require
from bench.interfaces.bare import bare_engine
from bench.interfaces.base import Client, Interface, Place
from bench.replay import Replay, replaying
from bench.results import NEAR_FLOOR, Figure, Row
from bench.runsc import runsc_alone
from bench.server import LIFETIME_SECONDS, Api, Server

ENGINE = "gvisor"  # The only one whose floor is measured.
_MAKERS = ("create", "fork", "snapshot")
_HEADROOM_MIB = 512  # What the server allows a sandbox's cgroup beyond its size.


@dataclass(frozen=True)
class Step:
    """In the argument, <n> is the call's number among those at once, and <made> the latest id."""

    verb: str  # See bench.interfaces.
    argument: str = ""
    title: str = ""  # Of the row that its time is added to, if any.
    bare: str = ""  # The engine's part of that row's floor, if it has one.
    expect: str = ""  # A part of the outcome.


KILL = Step("kill", "<made>")

type _Seconds = dict[Step, float]  # Of each step that has a title.


@dataclass(frozen=True)
class Scenario:
    """An interface takes part if it has the first step's verb, and leaves out others it lacks."""

    steps: Sequence[Step]
    rounds: int
    at_once: int = 1
    unsettles: bool = False  # It leaves the server with work, such as refilling the pool.


@dataclass(frozen=True)
class _Pair:
    name: str
    real: Client
    replayed: Client
    replay: Replay


def _play(client: Client, scenario: Scenario, rest: Callable[[], None] | None = None) -> _Seconds:
    seconds: _Seconds = defaultdict(float)
    made = [""] * scenario.at_once
    steps = [step for step in scenario.steps if step.verb in client.verbs]
    for number, step in enumerate(steps, 1):
        arguments = [
            step.argument.replace("<n>", str(n)).replace("<made>", one)
            for n, one in enumerate(made)
        ]
        taken, outcomes = client.call(step.verb, arguments)
        for outcome in outcomes:
            require(step.expect in outcome, f"{step.title or step.verb} gave {outcome[:300]!r}")
        if step.verb in _MAKERS:
            made = outcomes
        if step.title:
            seconds[step] += taken
        # Berth tears down and refills after its reply, which must not slow the next timed step.
        if rest and (step.verb == "kill" or number == len(steps)):
            rest()
    return seconds


def _total(seconds: _Seconds, title: str, *, only_bare: bool = False) -> float:
    steps = (step for step in seconds if step.title == title and (step.bare or not only_bare))
    return sum(seconds[step] for step in steps)


class Rig:
    """A sandbox of Berth's, a bare one like it, and interfaces to the first."""

    def __init__(
        self, stack: ExitStack, context: Context, server: Server, template: str, memory_mib: int
    ) -> None:
        self._stack, self._context, self._server, self._template = stack, context, server, template
        self._folder = Path(tempfile.mkdtemp(dir=context.scratch))
        self._inputs = self._folder / "inputs"
        self._pairs: list[_Pair] = []
        os.environ.update(server.env)
        sandbox = Sandbox.create(template, timeout=LIFETIME_SECONDS, memory_mb=memory_mib)
        stack.callback(sandbox.kill)
        self.sandbox = sandbox
        limit_mib = memory_mib + _HEADROOM_MIB
        runsc = stack.enter_context(runsc_alone(context.scratch, template, limit_mib))
        self.slot = stack.enter_context(closing(runsc.new_slot()))
        self.slot.restore()
        self.bare = stack.enter_context(bare_engine(runsc, self.slot, self._inputs))

    def add(self, name: str, interface: Interface, through: Api | None = None) -> None:
        server = through or self._server
        replay = self._stack.enter_context(replaying(server, self._folder / f"{name}.log"))
        real, replayed = (
            self._stack.enter_context(
                interface(Place(env, self.sandbox.sandbox_id, self._template, self._inputs))
            )
            for env in (server.env, replay.env)
        )
        self._pairs.append(_Pair(name, real, replayed, replay))

    def add_input(self, path: str, text: str) -> None:
        (self._inputs / path).parent.mkdir(parents=True, exist_ok=True)
        (self._inputs / path).write_text(text)

    def run_in_both(self, line: str) -> None:
        self.sandbox.commands.run(line)
        self.bare.call("run", [line])

    def prepare(self, step: Step) -> None:
        """Takes a step through each interface, which the replays do not see."""
        for pair in self._pairs:
            _play(pair.real, Scenario([step], 1))
        self._server.rest()

    def compare(self, scenario: Scenario) -> Iterator[Row]:
        pairs = [
            pair
            for pair in self._pairs
            if scenario.steps[0].verb in pair.real.verbs
            and (pair.real.concurrent or scenario.at_once == 1)
        ]
        for pair in pairs:
            _play(pair.replayed, scenario)  # The replay records.
        clients = [client for pair in pairs for client in (pair.real, pair.replayed)]
        if any(step.bare for step in scenario.steps):
            clients.append(self.bare)
        with ExitStack() as stack:
            for pair in pairs:
                stack.enter_context(pair.replay.sealed())
            played = self._in_turns(clients, scenario)

        for title in dict.fromkeys(step.title for step in scenario.steps if step.title):
            steps = [step for step in scenario.steps if step.title == title]
            parts = dict.fromkeys(step.bare for step in steps if step.bare)
            bare = [_total(one, title, only_bare=True) for one in played[self.bare]]
            for pair in pairs:
                if steps[0].verb in pair.real.verbs:
                    ours, replayed = (
                        [_total(one, title) for one in played[client]]
                        for client in (pair.real, pair.replayed)
                    )
                    yield _row(f"{pair.name}: {title}", ours, replayed, " and ".join(parts), bare)

    def _in_turns(
        self, clients: Sequence[Client], scenario: Scenario
    ) -> dict[Client, list[_Seconds]]:
        played: dict[Client, list[_Seconds]] = defaultdict(list)
        rounds = min(scenario.rounds, 3) if self._context.quick else scenario.rounds
        if scenario.unsettles:
            self._server.rest()
        self._context.quiet.wait()
        # Turn 0 only warms the caches. A scenario that is too long to repeat goes without.
        for turn in range(0 if rounds > 1 else 1, 1 + rounds):
            # No side always runs in another's wake.
            for client in random.sample(clients, len(clients)):
                rests = scenario.unsettles and any(client is pair.real for pair in self._pairs)
                seconds = _play(client, scenario, self._server.rest if rests else None)
                if turn:
                    played[client].append(seconds)
        return played


def _row(what: str, ours: list[float], replayed: list[float], work: str, bare: list[float]) -> Row:
    floor = Figure.of_seconds("the same client against a replay", None, replayed)
    if work:
        engine = Figure.of_seconds(f"bare runsc: {work}", None, bare)
        name = " + ".join(f"{part.name} ({part.median:.2f} ms)" for part in (floor, engine))
        floor = Figure.of_seconds(name, None, [a + b for a, b in zip(replayed, bare, strict=True)])
    return Row(what, Figure.of_seconds("Berth", ENGINE, ours), floor, NEAR_FLOOR)


@contextmanager
def rigged(
    context: Context, server: Server, template: str = "base", memory_mib: int = 512
) -> Iterator[Rig]:
    with ExitStack() as stack:
        yield Rig(stack, context, server, template, memory_mib)
