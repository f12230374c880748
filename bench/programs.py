"""Running other programs."""

import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from bench.errors import require

BUILD = Path(__file__).resolve().parent.parent / "build"
BARE_UID = 0x6FFF_FFFF  # For engines that run without Berth. It is just below the server's.


def run(*command: str | Path) -> str:
    """Returns the output, which goes to a file: a detached child would hold a pipe open."""
    with tempfile.TemporaryFile() as log:
        # Ctrl-C lets it finish, as a runtime that is cut short leaves its cgroups behind.
        process = subprocess.Popen(
            command, stdin=log, stdout=log, stderr=log, start_new_session=True
        )
        try:
            process.wait()
        finally:
            code = process.wait()
        log.seek(0)
        output = log.read().decode(errors="replace")
    require(code == 0, f"{' '.join(map(str, command))} failed: {output.strip()}")
    return output


@contextmanager
def background(
    command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    # In a session of its own, so that Ctrl-C reaches only the benchmark, which stops it in order.
    with log.open("wb") as output:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=env,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(timeout=120)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


@contextmanager
def listening(command: Sequence[str | Path], address: tuple[str, int], log: Path) -> Iterator[None]:
    """Runs a server on this thread's network, and waits until it accepts connections."""

    def accepts() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(address) == 0

    with background(command, log) as process:
        wait_until(lambda: process.poll() is not None or accepts(), str(command[0]))
        require(process.poll() is None, f"{command[0]} stopped: {log.read_text().strip()}")
        yield


def wait_until(condition: Callable[[], object], what: str, seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        require(time.monotonic() < deadline, f"gave up waiting for {what}")
        time.sleep(0.02)
