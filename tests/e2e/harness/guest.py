"""Short ways to do things in a sandbox through the synchronous SDK."""

import importlib.util
import io
import re
import textwrap
import zipfile
from pathlib import Path
from typing import Any

from e2b import CommandExitException, CommandHandle, CommandResult, PtySize, Sandbox

from harness.clock import allow


def sh(sandbox: Sandbox, command: str, **options: Any) -> str:
    """The output of a command that must succeed, stripped."""
    return sandbox.commands.run(command, **{"timeout": allow(60), **options}).stdout.strip()


def attempt(sandbox: Sandbox, command: str, **options: Any) -> CommandResult:
    """The result of a command that may fail."""
    try:
        return sandbox.commands.run(command, **{"timeout": allow(60), **options})
    except CommandExitException as failure:
        return failure


def spawn(sandbox: Sandbox, command: str, **options: Any) -> CommandHandle:
    return sandbox.commands.run(command, background=True, **{"timeout": 0, **options})


def count(sandbox: Sandbox, command_line: str) -> int:
    """How many processes have exactly this command line."""
    return sh(sandbox, "ps -e -o args=").splitlines().count(command_line)


class Reader:
    """Reads a running command's or terminal's output a part at a time."""

    def __init__(self, handle: CommandHandle) -> None:
        self.handle = handle
        self._events = iter(handle)
        self._unread = ""

    def until(self, pattern: str) -> str:
        """Consumes and returns the output up to the end of the first match."""
        while not (match := re.search(pattern, self._unread)):
            event = next(self._events, None)
            assert event, f"the output ended without {pattern!r}: {self._unread[-500:]!r}"
            self._take(event)
        text, self._unread = self._unread[: match.end()], self._unread[match.end() :]
        return text

    def rest(self) -> str:
        for event in self._events:
            self._take(event)
        return self._unread

    def _take(self, event: tuple[str | None, str | None, bytes | None]) -> None:
        stdout, stderr, pty = event
        self._unread += stdout or stderr or pty.decode(errors="replace")


class Terminal(Reader):
    """A new 80x24 terminal whose shell has shown its prompt."""

    def __init__(self, sandbox: Sandbox, **options: Any) -> None:
        size = PtySize(rows=24, cols=80)
        super().__init__(sandbox.pty.create(size, **{"timeout": allow(60), **options}))
        self.sandbox = sandbox
        self.pid = self.handle.pid
        self.until(r"[$#] $")

    def type(self, keys: str) -> None:
        self.sandbox.pty.send_stdin(self.pid, keys.encode())


def mark(sandbox: Sandbox, text: str) -> None:
    """Writes the text to the disk and to memory."""
    sh(sandbox, f"echo {text} | tee mark >/dev/shm/mark")


def marks(sandbox: Sandbox) -> tuple[str, str]:
    """What `mark` left on the disk and in memory."""
    disk, memory = sh(sandbox, "echo $(cat mark),$(cat /dev/shm/mark)").split(",")
    return disk, memory


def hold_memory(sandbox: Sandbox, mib: int) -> int:
    """Starts a process that holds this much, and returns its pid with no stream left open."""
    program = f"import os; x = os.urandom(1 << 20) * {mib}; print('held', flush=True); input()"
    handle = spawn(sandbox, f'exec python -c "{program}"', stdin=True)
    Reader(handle).until("held")
    handle.disconnect()
    return handle.pid


def python(sandbox: Sandbox, program: str, **options: Any) -> str:
    sandbox.files.write("/tmp/program.py", textwrap.dedent(program))
    return sh(sandbox, "PYTHONPATH=/tmp/packages.zip python /tmp/program.py", **options)


def lend_packages(sandbox: Sandbox, *names: str) -> None:
    """Copies the tests' own pure Python packages to where `python` finds them."""
    with io.BytesIO() as data:
        with zipfile.ZipFile(data, "w") as archive:
            for name in names:
                origin = Path(importlib.util.find_spec(name).origin)
                top = origin.parent if origin.name == "__init__.py" else origin
                for file in [top, *top.rglob("*")]:
                    if file.is_file() and file.suffix not in (".pyc", ".so"):
                        archive.write(file, file.relative_to(top.parent))
        sandbox.files.write("/tmp/packages.zip", data.getvalue())
