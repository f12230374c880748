"""Pause, fork, snapshot and rollback of a sandbox that has done next to nothing."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from e2b import Sandbox

from bench.context import Context
from bench.results import Figure, Row, Target, within
from bench.runc import Runc
from bench.server import LIFETIME_SECONDS, serving
from bench.transitions import NO_LINGER, Subject, Transition, time_command


@dataclass(frozen=True)
class _Case:
    what: str
    transition: Transition
    target: Target | None = None


_BY_DEFAULT = (
    _Case("Pause and resume, still in memory", Subject.pause_and_resume, within(4)),
    _Case("Fork", Subject.fork, within(4)),
    _Case("Roll back", Subject.roll_back, within(3)),
    _Case("Snapshot", Subject.snapshot),
    _Case("Pause only the disk, and resume", Subject.pause_disk_and_resume),
)
_FROM_DISK = (_Case("Pause and resume from disk", Subject.pause_and_resume),)


def _measure_cases(context: Context, cases: Sequence[_Case], *options: str) -> Iterator[Row]:
    runc = Runc(context.scratch)
    ours, theirs = [], []

    def run_container() -> None:
        context.quiet.wait()
        theirs.append(runc.time_run())
        context.quiet.wait()

    with serving(context.engine, *options) as server:
        os.environ.update(server.env)
        for _ in range(1 + (2 if context.quick else 20)):
            sandbox = Sandbox.create(timeout=LIFETIME_SECONDS)
            time_command(sandbox)
            subject = Subject(server, sandbox, before=run_container)
            ours += [case.transition(subject) for case in cases]
            sandbox.kill()

    for index, case in enumerate(cases):
        own = slice(len(cases) + index, None, len(cases))  # The first round only warms the caches.
        yield Row(
            f"{case.what}, then `true`",
            Figure.of_seconds("Berth", server.engine, ours[own]),
            Figure.of_seconds("runc run", None, theirs[own]),
            case.target,
        )


def measure(context: Context) -> Iterator[Row]:
    """pause and resume, fork, rollback and snapshot from the Python SDK, beside runc"""
    yield from _measure_cases(context, _BY_DEFAULT)
    yield from _measure_cases(context, _FROM_DISK, *NO_LINGER)
