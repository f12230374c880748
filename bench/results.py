"""Figures, and how a row of two is judged."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass


def percentile(samples: Sequence[float], rank: int) -> float:
    return sorted(samples)[math.ceil(len(samples) * rank / 100) - 1]


@dataclass(frozen=True)
class Figure:
    name: str
    engine: str | None  # None for a program that is an engine itself.
    unit: str
    samples: Sequence[float]

    @staticmethod
    def of_seconds(name: str, engine: str | None, seconds: Sequence[float]) -> Figure:
        return Figure(name, engine, "ms", [sample * 1000 for sample in seconds])

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def tail(self) -> tuple[str, float]:
        """The bad end of the samples, and what it is called."""
        if self.unit.endswith("/s"):
            return "min", min(self.samples)
        if len(self.samples) < 100:
            return "max", max(self.samples)
        return "p99", percentile(self.samples, 99)


@dataclass(frozen=True)
class Target:
    """Bounds on the ratio, which is Berth's median over the other's, or a speed-up: the reverse."""

    text: str
    at_least: float = 0
    at_most: float = math.inf
    speed_up: bool = False
    under: float | None = None  # A bound on Berth's median itself, in place of those.
    least_median: float | None = None  # Likewise.
    or_adds: float | None = None  # A difference of the medians that passes whatever the ratio.


FLAT = Target("flat (within 10%)", at_most=1.1)
NEAR_FLOOR = Target("adds at most 20% or 1 ms", at_most=1.2, or_adds=1)


def faster(times: int) -> Target:
    return Target(f"{times}x faster" if times > 1 else "no slower", at_least=times, speed_up=True)


def within(times: int) -> Target:
    return Target(f"at most {times}x", at_most=times)


@dataclass(frozen=True)
class Row:
    what: str
    berth: Figure
    beside: Figure | None = None
    target: Target | None = None
    skipped: str = ""  # Why there is nothing beside it.
    failed: str = ""  # Why the target is missed whatever the ratio.

    @property
    def ratio(self) -> float | None:
        if self.beside is None:
            return None
        share = self.berth.median / self.beside.median
        return 1 / share if self.target and self.target.speed_up else share

    @property
    def met(self) -> bool | None:
        if self.failed:
            return False
        if self.target and self.target.under is not None:
            return self.berth.median < self.target.under
        if self.target and self.target.least_median is not None:
            return self.berth.median >= self.target.least_median
        if self.target is None or self.beside is None or self.ratio is None:
            return None
        added = self.berth.median - self.beside.median
        if self.target.or_adds is not None and added <= self.target.or_adds:
            return True
        return self.target.at_least <= self.ratio <= self.target.at_most
