"""E2B's JavaScript SDK, in a Node process that keeps its own time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.interfaces.base import Client, Place, conversing
from bench.server import LIFETIME_SECONDS


@contextmanager
def javascript_sdk(place: Place) -> Iterator[Client]:
    script = Path(__file__).with_name("sdk.mjs")
    words = (script, place.sandbox_id, place.inputs, str(LIFETIME_SECONDS))
    with conversing(place, "node", *words) as ask:
        yield Client(ask([]), lambda verb, arguments: tuple(ask([verb, arguments])))
