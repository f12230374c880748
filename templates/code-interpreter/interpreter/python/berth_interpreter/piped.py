"""Kernels of our own, which need no more than two pipes.

BERTH_PIPES holds their descriptors: requests, in a form that suits the language, then replies. A
reply is a line of JSON, `[type, content]`: Jupyter's `execute_result` or `error`, or `done`, which
a kernel sends when it has started and after each cell.
"""

import asyncio
import json
import os
from abc import abstractmethod

from berth_interpreter.kernel import MAX_MESSAGE_BYTES, Cell, Kernel, Launch
from berth_interpreter.pipe import Pipe


class PipedKernel(Kernel):
    @abstractmethod
    def _command(self) -> list[str]: ...

    @abstractmethod
    def _encode(self, cell: Cell) -> str: ...

    def _prepare(self) -> Launch:
        self._unsent = memoryview(b"")
        self._reply: list[str] = []
        self._reply_size = 0
        requests, self._requests = os.pipe()
        os.set_blocking(self._requests, False)
        self._resources.callback(os.close, self._requests)
        self._resources.callback(asyncio.get_running_loop().remove_writer, self._requests)
        replies = Pipe(self._receive).child_end
        return Launch(
            self._command(), {"BERTH_PIPES": f"{requests} {replies}"}, (requests, replies)
        )

    def _send(self, cell: Cell) -> None:
        self._unsent = memoryview(f"{self._encode(cell)}\n".encode())
        asyncio.get_running_loop().add_writer(self._requests, self._write)

    def _write(self) -> None:
        try:
            self._unsent = self._unsent[os.write(self._requests, self._unsent) :]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self._unsent = memoryview(b"")
        if not self._unsent:
            asyncio.get_running_loop().remove_writer(self._requests)

    def _receive(self, text: str) -> None:
        for index, part in enumerate(text.split("\n")):
            if index > 0:
                self._end_reply()
            self._reply_size += len(part)
            if self._reply_size <= MAX_MESSAGE_BYTES:
                self._reply.append(part)

    def _end_reply(self) -> None:
        parts, size = self._reply, self._reply_size
        self._reply, self._reply_size = [], 0
        if size > MAX_MESSAGE_BYTES:
            self._report_oversize()
            return
        kind, content = json.loads("".join(parts))
        if kind == "done":
            self._become_idle()
        else:
            self._publish(kind, content)
