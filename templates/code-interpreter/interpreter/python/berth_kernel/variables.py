"""The kernel's environment."""

import os
import random
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

_SANDBOX_ID = "E2B_SANDBOX_ID"


def _set(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    if "TZ" in variables:
        time.tzset()


def assign(variables: Mapping[str, str | None]) -> None:
    # Every sandbox starts from the same memory. A fork has had an id before, and keeps its state.
    if variables.get(_SANDBOX_ID) and not os.environ.get(_SANDBOX_ID):
        random.seed()
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed()
    _set(variables)


@contextmanager
def overridden(variables: Mapping[str, str]) -> Iterator[None]:
    earlier = {name: os.environ.get(name) for name in variables}
    _set(variables)
    try:
        yield
    finally:
        _set(earlier)
