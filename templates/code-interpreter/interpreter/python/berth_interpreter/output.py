"""One run's events, on their way from the kernel to the client."""

import asyncio
import json
import time
from collections.abc import Callable

from berth_interpreter.events import Event

KEEPALIVE_SECONDS = 5
# Events wait this long for more, so that a quick run is one write and its lines are one event.
GATHER_SECONDS = 0.05
MAX_BACKLOG_BYTES = 1 << 20


def _line(event: Event) -> bytes:
    # All ASCII: the SDKs split lines at U+2028, and characters at the ends of chunks.
    return json.dumps(event, ensure_ascii=True, separators=(",", ":")).encode() + b"\n"


class Output:
    def __init__(self) -> None:
        self.on_room: Callable[[], None] | None = None  # Called once, when the backlog is taken.
        self._lines: list[bytes] = []
        self._stream = ""
        self._texts: list[str] = []
        self._timestamp = 0
        self._size = 0
        self._finished = False
        self._due = asyncio.Event()
        self._gathering: asyncio.TimerHandle | None = None

    @property
    def full(self) -> bool:
        return self._size > MAX_BACKLOG_BYTES

    @property
    def exhausted(self) -> bool:
        return self._finished and not self._lines

    def put(self, event: Event) -> None:
        self._end_text()
        self._lines.append(_line(event))
        self._grow(len(self._lines[-1]))

    def write(self, stream: str, text: str) -> None:
        if stream != self._stream:
            self._end_text()
            self._stream, self._timestamp = stream, time.time_ns()
        self._texts.append(text)
        self._grow(len(text))

    def finish(self) -> None:
        self.put({"type": "end_of_execution"})
        self._finished = True
        self._due.set()

    async def take(self) -> bytes:
        """Waits for whole lines. After a silence, that is a keepalive."""
        silence = asyncio.get_running_loop().call_later(KEEPALIVE_SECONDS, self._due.set)
        try:
            await self._due.wait()
        finally:
            silence.cancel()
        self._due.clear()
        if self._gathering:
            self._gathering.cancel()
        self._end_text()
        lines, on_room = self._lines, self.on_room
        self._lines, self._size, self._gathering, self.on_room = [], 0, None, None
        if on_room:
            on_room()
        return b"".join(lines) or _line({"type": "keepalive"})

    def _end_text(self) -> None:
        if self._texts:
            text = "".join(self._texts)
            self._lines.append(
                _line({"type": self._stream, "text": text, "timestamp": self._timestamp})
            )
        self._stream, self._texts = "", []

    def _grow(self, size: int) -> None:
        self._size += size
        if self._size > MAX_BACKLOG_BYTES // 4:
            self._due.set()
        elif not self._gathering:
            self._gathering = asyncio.get_running_loop().call_later(GATHER_SECONDS, self._due.set)
