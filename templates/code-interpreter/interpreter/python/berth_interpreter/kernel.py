"""A kernel's process: its start, its standard output and error, its interruption and its end."""

import asyncio
import os
import signal
import subprocess
import threading
from abc import ABC, abstractmethod
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from berth_interpreter import events
from berth_interpreter.errors import KernelLost
from berth_interpreter.output import Output
from berth_interpreter.pipe import Pipe

MAX_MESSAGE_BYTES = 32 << 20
# The waits after each SIGINT. The first may come before the kernel has begun the cell.
INTERRUPT_SECONDS = (1, 3, 6)
_STATE_LOST = "The context's state is lost, and its next run starts afresh."


@dataclass(frozen=True)
class Cell:
    code: str
    lasting: dict[str, str | None] = field(default_factory=dict)  # Variables; None removes one.
    temporary: dict[str, str] = field(default_factory=dict)  # For this cell alone.


@dataclass
class Launch:
    command: list[str]
    variables: dict[str, str] = field(default_factory=dict)
    descriptors: tuple[int, ...] = ()  # Handed over to the process.


def _describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    if status == -signal.SIGKILL:
        return "was killed, most likely because the sandbox ran out of memory"
    return f"was ended by signal {-status} ({signal.strsignal(-status)})"


class Kernel(ABC):
    def __init__(self) -> None:
        self.loss: KernelLost | None = None
        self._resources = ExitStack()  # Released when the kernel is lost.
        self._streams: list[Pipe] = []
        self._pid = 0
        self._idle = asyncio.Event()  # It has started and runs nothing, or it is lost.
        self._output: Output | None = None
        self._last_words = ""  # What it printed outside a run, in case it fails to start.
        self._held = False

    @abstractmethod
    def _prepare(self) -> Launch:
        """Opens the channels. They call `_become_idle` when it is up, and after each cell."""

    @abstractmethod
    def _send(self, cell: Cell) -> None: ...

    def launch(self, cwd: str, variables: dict[str, str]) -> None:
        try:
            with ExitStack() as handed_over:
                launch = self._prepare()
                self._streams = [Pipe(partial(self._print, name)) for name in ("stdout", "stderr")]
                stdout, stderr = (pipe.child_end for pipe in self._streams)
                for descriptor in (stdout, stderr, *launch.descriptors):
                    handed_over.callback(os.close, descriptor)
                process = subprocess.Popen(
                    # A kernel must not outlive the service, which is started again without it.
                    ["/usr/bin/setpriv", "--pdeathsig", "KILL", *launch.command],
                    cwd=cwd,
                    env={**os.environ, **variables, **launch.variables, "PWD": cwd},
                    stdin=subprocess.DEVNULL,
                    stdout=stdout,
                    stderr=stderr,
                    pass_fds=launch.descriptors,
                    start_new_session=True,
                )
        except (OSError, ValueError) as error:
            self.kill(KernelLost("KernelDied", f"The kernel could not start: {error}"))
            return
        self._pid = process.pid
        loop = asyncio.get_running_loop()
        threading.Thread(
            target=lambda: loop.call_soon_threadsafe(self._exited, process.wait()), daemon=True
        ).start()

    async def ready(self) -> None:
        await self._idle.wait()
        if self.loss:
            raise self.loss

    async def warm(self) -> None:
        """Does ahead of time what the first run would have to, and leaves no trace of it."""
        await self.ready()

    async def run(self, cell: Cell, output: Output) -> None:
        """If cancelled, it returns only once the kernel is idle or lost."""
        await self.ready()
        self._idle.clear()
        self._send(cell)
        self._output = output
        try:
            await self.ready()
        except asyncio.CancelledError:
            self._detach()
            await self._interrupt()
            raise
        finally:
            self._detach()

    def kill(self, reason: KernelLost) -> None:
        """Ends the kernel and the programs that it has started."""
        self._signal(signal.SIGKILL)
        self._lose(reason)

    def _print(self, stream: str, text: str) -> None:
        if self._output:
            self._output.write(stream, text)
            self._hold_if_full(self._output)
        elif not self._idle.is_set():
            self._last_words = (self._last_words + text)[-2000:]

    def _publish(self, kind: str, content: dict[str, Any]) -> None:
        if self._output and (event := events.from_jupyter(kind, content)):
            self._drain_streams()
            self._output.put(event)
            self._hold_if_full(self._output)

    def _report_oversize(self) -> None:
        self._print("stderr", f"A result of over {MAX_MESSAGE_BYTES >> 20} MiB was left out.\n")

    def _become_idle(self) -> None:
        self._drain_streams()
        self._last_words = ""
        self._idle.set()

    def _drain_streams(self) -> None:
        for pipe in self._streams:
            pipe.drain()

    def _hold_if_full(self, output: Output) -> None:
        # Jupyter's protocol has no flow control, so a kernel that outruns its client is stopped.
        if output.full:
            self._held = True
            self._signal(signal.SIGSTOP)
            output.on_room = self._release

    def _release(self) -> None:
        if self._held:
            self._held = False
            self._signal(signal.SIGCONT)

    def _detach(self) -> None:
        self._output = None
        self._release()

    async def _interrupt(self) -> None:
        for seconds in INTERRUPT_SECONDS:
            if self._idle.is_set():
                return
            self._signal(signal.SIGINT)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._idle.wait(), seconds)
        if not self._idle.is_set():
            what = f"was killed, as it ignored an interrupt for {sum(INTERRUPT_SECONDS)} seconds"
            self.kill(KernelLost("KernelDied", f"The kernel {what}. {_STATE_LOST}"))

    def _signal(self, number: signal.Signals) -> None:
        if self._pid:
            with suppress(ProcessLookupError):
                os.killpg(self._pid, number)

    def _exited(self, status: int) -> None:
        self._drain_streams()
        self._release()
        message = f"The kernel {_describe_exit(status)}. {_STATE_LOST}\n{self._last_words}"
        self.kill(KernelLost("KernelDied", message.strip()))

    def _lose(self, reason: KernelLost) -> None:
        self.loss = self.loss or reason
        self._pid = 0
        self._resources.close()
        self._idle.set()
