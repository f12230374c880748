"""A context: runs that take turns on one kernel, which is replaced when it is lost."""

import asyncio
import uuid

from berth_interpreter import events
from berth_interpreter.errors import KernelLost, Refusal
from berth_interpreter.kernel import Cell, Kernel
from berth_interpreter.languages import LANGUAGES
from berth_interpreter.output import Output
from berth_interpreter.variables import changes, sandbox_variables

MAX_RUNS = 100  # Running or waiting.


class Context:
    """Only a run starts the kernel: the calls that make and restart contexts carry no token."""

    def __init__(self, language: str, cwd: str) -> None:
        self.id = str(uuid.uuid4())
        self.language = language
        self.cwd = cwd
        self._kernel: Kernel | None = None
        self._variables: dict[str, str] = {}  # The sandbox's, as the kernel last heard of them.
        self._count = 0
        self._turn = asyncio.Lock()
        self._runs: set[asyncio.Task[None]] = set()
        self._removal: KernelLost | None = None

    async def warm(self) -> None:
        kernel = await self._ready_kernel(Output())
        await kernel.warm()

    def submit(self, code: str, variables: dict[str, str], output: Output) -> asyncio.Task[None]:
        """Cancelling the task drops the run if it waits, and interrupts it if it has begun."""
        if len(self._runs) >= MAX_RUNS:
            raise Refusal(429, f"{MAX_RUNS} runs are waiting for this context already")
        run = asyncio.create_task(self._run(code, variables, output))
        self._runs.add(run)
        run.add_done_callback(self._runs.discard)
        return run

    def restart(self) -> None:
        self._drop_kernel(KernelLost("ContextRestarted", "The context was restarted."))

    def close(self) -> None:
        self._removal = KernelLost("ContextRemoved", "The context was removed.")
        self._drop_kernel(self._removal)

    def _drop_kernel(self, reason: KernelLost) -> None:
        if self._kernel:
            self._kernel.kill(reason)
        self._kernel = None

    async def _run(self, code: str, temporary: dict[str, str], output: Output) -> None:
        try:
            async with self._turn:
                try:
                    kernel = await self._ready_kernel(output)
                    known, self._variables = self._variables, sandbox_variables()
                    self._count += 1
                    output.put(events.count(self._count))
                    await kernel.run(Cell(code, changes(known, self._variables), temporary), output)
                except KernelLost as loss:
                    self._drop_kernel(loss)
                    output.put(events.error(loss.name, str(loss)))
        except Exception as error:
            output.put(events.error("InterpreterError", repr(error)))
            raise
        finally:
            output.finish()

    async def _ready_kernel(self, output: Output) -> Kernel:
        if self._removal:
            raise self._removal
        if self._kernel and self._kernel.loss:
            output.write("stderr", f"Before this run: {self._kernel.loss}\n")
            self._kernel = None
        if not self._kernel:
            self._variables, self._count = sandbox_variables(), 0
            self._kernel = LANGUAGES[self.language]()
            self._kernel.launch(self.cwd, self._variables)
        kernel = self._kernel
        await kernel.ready()
        return kernel
