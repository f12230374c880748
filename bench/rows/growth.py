"""Whether saving and restoring take longer per megabyte as a sandbox holds more."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from e2b import Sandbox

from bench import holder
from bench.context import Context
from bench.errors import require
from bench.results import Figure, Row, Target
from bench.server import LIFETIME_SECONDS, Server, serving
from bench.transitions import NO_LINGER, Subject, Transition

_LINEAR = Target("no more per MB (within 25%)", at_most=1.25)
_PATIENCE_SECONDS = 600
_TRANSITIONS: dict[str, Transition] = {
    "Pause and resume from disk": Subject.pause_and_resume,
    "Fork": Subject.fork,
    "Roll back": Subject.roll_back,
}


@dataclass(frozen=True)
class _Place:
    name: str
    memory_mib: int | None  # The same for every size, so that only the data differs.
    fill: str  # A command that reads $BYTES.
    digest: str  # A command that prints the data's size and then its hash.


_PLACES = (
    _Place("in memory", memory_mib=3072, fill=holder.FILL, digest=holder.DIGEST),
    _Place(
        "in a file",
        memory_mib=None,
        fill="head --bytes=$BYTES /dev/urandom >data",
        digest="stat --format=%s data && sha256sum data",
    ),
)


def _round(context: Context, server: Server, place: _Place, megabytes: int) -> list[float]:
    """The seconds of each transition, for a new sandbox with new data."""

    def digest(sandbox: Sandbox) -> list[str]:
        return sandbox.commands.run(place.digest, timeout=_PATIENCE_SECONDS).stdout.split()

    def check(outcome: Sandbox) -> None:
        require(digest(outcome) == written, f"{megabytes} MB {place.name} did not survive")

    size = str(megabytes * 10**6)
    sandbox = Sandbox.create(
        timeout=LIFETIME_SECONDS, memory_mb=place.memory_mib, request_timeout=_PATIENCE_SECONDS
    )
    sandbox.commands.run(place.fill, envs={"BYTES": size}, timeout=_PATIENCE_SECONDS)
    written = digest(sandbox)
    require(size in written, f"{megabytes} MB never arrived {place.name}")
    subject = Subject(server, sandbox, context.quiet.wait, check)
    seconds = [transition(subject) for transition in _TRANSITIONS.values()]
    sandbox.kill()
    return seconds


def _rows(what: str, engine: str, seconds: dict[int, list[float]]) -> Iterator[Row]:
    per_megabyte = []
    for megabytes, samples in seconds.items():
        whole = Figure.of_seconds(f"{megabytes:,} MB", engine, samples)
        yield Row(what, whole)
        shares = [sample / megabytes for sample in whole.samples]
        per_megabyte.append(Figure(whole.name, engine, "ms/MB", shares))
    for smaller, larger in pairwise(per_megabyte):
        yield Row(f"{what}, per MB", larger, smaller, _LINEAR)


def measure(context: Context) -> Iterator[Row]:
    """pause and resume, fork and rollback with 20 MB to 2 GB in memory or in a file"""
    sizes, repeats = ((20, 100), 1) if context.quick else ((20, 200, 2000), 3)
    with serving(context.engine, *NO_LINGER) as server:
        os.environ.update(server.env)
        for place in _PLACES:
            rounds: dict[int, list[list[float]]] = {megabytes: [] for megabytes in sizes}
            for megabytes in sizes * repeats:
                rounds[megabytes].append(_round(context, server, place, megabytes))
            for index, name in enumerate(_TRANSITIONS):
                seconds = {size: [each[index] for each in rounds[size]] for size in sizes}
                yield from _rows(f"{name}, data {place.name}", server.engine, seconds)
