"""Text that a child process writes."""

import asyncio
import codecs
import fcntl
import os
from collections.abc import Callable
from contextlib import suppress


class Pipe:
    def __init__(self, on_text: Callable[[str], None]) -> None:
        self._on_text = on_text
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._fd, self.child_end = os.pipe()
        self._capacity = fcntl.fcntl(self._fd, fcntl.F_GETPIPE_SZ)
        os.set_blocking(self._fd, False)
        asyncio.get_running_loop().add_reader(self._fd, self.drain)

    def drain(self) -> None:
        """Passes on all that has been written so far. The pipe closes when its last writer has."""
        if self._fd < 0:
            return
        with suppress(BlockingIOError):
            data = os.read(self._fd, self._capacity)
            if not data:
                asyncio.get_running_loop().remove_reader(self._fd)
                os.close(self._fd)
                self._fd = -1
            if text := self._decoder.decode(data, final=not data):
                self._on_text(text)
