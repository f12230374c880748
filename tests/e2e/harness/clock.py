"""Every wall-clock allowance goes through here, so that a slow machine can stretch them all."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from harness.settings import SLOWDOWN


def allow(seconds: float) -> int:
    """Scales an allowance. The result is whole, as the API's timeouts are."""
    return math.ceil(seconds * SLOWDOWN)


@contextmanager
def within(seconds: float) -> Iterator[None]:
    """Fails if the block takes longer than its allowance."""
    start = time.monotonic()
    yield
    elapsed = time.monotonic() - start
    assert elapsed <= allow(seconds), f"took {elapsed:.1f} s of {allow(seconds)} s allowed"


def eventually(check: Callable[[], object], seconds: float = 20) -> None:
    """Repeats a check until it holds. It may return a truth value, or assert and return None."""
    deadline = time.monotonic() + allow(seconds)
    while True:
        try:
            outcome = check()
            assert outcome is None or outcome, f"still {outcome!r} after {allow(seconds)} s"
            return
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.05)


async def soon(condition: Callable[[], bool], seconds: float = 20) -> None:
    """Lets the event loop run until the condition is true."""
    async with asyncio.timeout(allow(seconds)):
        while not condition():
            await asyncio.sleep(0.02)
