"""What a check is, and how its verdict is reached."""

import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

Verdict = Literal["held", "breach", "error"]


class CannotTell(Exception):
    """A step did not work, so nothing is known about the guard."""


@dataclass(frozen=True)
class Check:
    """`attempt` returns evidence of a breach, or something false.

    `control` runs after it and must return something true. It is the same attempt where no guard
    applies, or other proof that the attempt was a real one.
    """

    name: str
    attempt: Callable[[], object]
    control: Callable[[], object] | None = None


@dataclass(frozen=True)
class Outcome:
    family: str
    name: str
    verdict: Verdict
    detail: str = ""
    controlled: bool = False


def describe(error: Exception) -> str:
    return str(error) if isinstance(error, CannotTell) else f"{type(error).__name__}: {error}"


def judge(family: str, check: Check) -> Outcome:
    try:
        if evidence := check.attempt():
            return Outcome(family, check.name, "breach", str(evidence)[:300])
        if check.control and not check.control():
            raise CannotTell("its control showed nothing, so the attempt proves nothing")
    except Exception as error:
        return Outcome(family, check.name, "error", describe(error)[:1000])
    return Outcome(family, check.name, "held", controlled=check.control is not None)


def canary() -> str:
    return f"canary-{uuid.uuid4().hex}"


def found(needle: str, text: str) -> str:
    """The text around the needle, or nothing."""
    at = text.find(needle)
    return text[max(at - 40, 0) : at + len(needle) + 40] if at >= 0 else ""


def soon(look: Callable[[], object], seconds: float) -> object:
    """Looks until something is seen or the time is up."""
    deadline = time.monotonic() + seconds
    while not (seen := look()) and time.monotonic() < deadline:
        time.sleep(0.01)
    return seen
