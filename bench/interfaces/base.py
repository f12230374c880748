"""What all interfaces have in common."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from threading import Barrier
from typing import Any

from bench.errors import require

type Timed = tuple[float, list[str]]  # Seconds until the last call has ended, and each outcome.


@dataclass(frozen=True)
class Place:
    """What an interface is pointed at."""

    env: Mapping[str, str]  # A server's, or a replay's.
    sandbox_id: str
    template: str
    inputs: Path


@dataclass(frozen=True, eq=False)
class Client:
    verbs: Collection[str]
    call: Callable[[str, Sequence[str]], Timed]  # A verb, with all of the arguments at once.
    concurrent: bool = True


type Interface = Callable[[Place], AbstractContextManager[Client]]

load = cache(Path.read_bytes)


@cache
def load_folder(inputs: Path, folder: str) -> dict[str, bytes]:
    return {f"{folder}/{file.name}": file.read_bytes() for file in (inputs / folder).iterdir()}


def at_once[T, R](call: Callable[[T], R], arguments: Sequence[T]) -> tuple[float, list[R]]:
    """Seconds until all calls have returned, and their results. Starting threads is not timed."""
    if len(arguments) == 1:
        started = time.perf_counter()
        result = call(arguments[0])
        return time.perf_counter() - started, [result]
    marks: list[float] = []
    gate = Barrier(len(arguments), action=lambda: marks.append(time.perf_counter()), timeout=60)

    def one(argument: T) -> R:
        gate.wait()
        result = call(argument)
        marks.append(time.perf_counter())
        return result

    with ThreadPoolExecutor(len(arguments)) as workers:
        results = list(workers.map(one, arguments))
    return max(marks) - marks[0], results


def client_of(verbs: Mapping[str, Callable[[str], object]], *, concurrent: bool = True) -> Client:
    """Times functions of this process. Their results become text once the clock has stopped."""

    def call(verb: str, arguments: Sequence[str]) -> Timed:
        seconds, results = at_once(verbs[verb], arguments)
        return seconds, [r.decode() if isinstance(r, bytes) else str(r) for r in results]

    return Client(verbs, call, concurrent)


@contextmanager
def conversing(place: Place, *command: str | Path) -> Iterator[Callable[[object], Any]]:
    """Runs a program that answers each line of JSON with one, until its input ends."""
    pipe, env = subprocess.PIPE, {**os.environ, **place.env}
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=env, process_group=0) as process:

        def ask(question: object) -> Any:
            assert process.stdin
            assert process.stdout
            process.stdin.write(json.dumps(question).encode() + b"\n")
            process.stdin.flush()
            answer = process.stdout.readline()
            require(answer, f"{command[0]} stopped")
            return json.loads(answer)

        yield ask
