"""Runs only in a sandbox: `hogs.py NAME AMOUNT [ARGUMENT...]`.

A hog takes up to AMOUNT of something and never more, prints how much it got, and holds on to it.
"""

import mmap
import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

MIB = 1 << 20
HOLD_SECONDS = 120
kept: list[object] = []


def repeat(times: int, take: Callable[[], object]) -> int:
    """How often it worked before the first refusal."""
    for done in range(times):
        try:
            kept.append(take())
        except (OSError, RuntimeError):
            return done
    return times


def in_child(work: Callable[[], object]) -> None:
    if os.fork() == 0:
        try:
            work()
        finally:
            os._exit(0)


def burn(seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        pass


def processors(count: int) -> int:
    for _ in range(count):
        in_child(lambda: burn(HOLD_SECONDS))
    return count


def memory(mib: int, workers: str) -> int:
    """The MiB that the workers still hold once each has its share or has been killed."""
    share, (reader, writer) = mib // int(workers), os.pipe()

    def work() -> None:
        block = mmap.mmap(-1, share * MIB, flags=mmap.MAP_PRIVATE)
        for at in range(0, share * MIB, MIB):
            block[at : at + MIB] = b"x" * MIB
        os.close(writer)
        time.sleep(HOLD_SECONDS)

    for _ in range(int(workers)):
        in_child(work)
    os.close(writer)
    os.read(reader, 1)
    time.sleep(0.5)
    alive = int(workers)
    while alive and os.waitpid(-1, os.WNOHANG)[0]:
        alive -= 1
    return alive * share


def processes(count: int) -> int:
    return repeat(count, lambda: os.posix_spawn("/bin/sleep", ["sleep", str(HOLD_SECONDS)], {}))


def threads(count: int) -> int:
    threading.stack_size(1 << 16)
    return repeat(count, lambda: threading.Thread(target=time.sleep, args=[HOLD_SECONDS]).start())


def disk(mib: int, folder: str) -> int:
    file = os.open(f"{folder}/filler", os.O_WRONLY | os.O_CREAT)
    return repeat(mib, lambda: os.write(file, b"x" * MIB))


def connections(count: int, address: str, port: str) -> int:
    return repeat(count, lambda: socket.create_connection((address, int(port)), 30))


def requests(count: int, address: str) -> int:
    """How many were answered."""
    answered, head = 0, f"GET / HTTP/1.1\r\nHost: {address}\r\n"
    for _ in range(count // 200):
        with socket.create_connection((address, 80), 60) as link:
            link.sendall((f"{head}\r\n" * 199 + f"{head}Connection: close\r\n\r\n").encode())
            answered += link.makefile("rb").read().count(b"HTTP/1.1 ")
    return answered


def console(mib: int) -> int:
    """Writes to whichever of the guest's own logs it can open."""
    for path in ("/proc/1/fd/1", "/proc/1/fd/2", "/dev/console", "/dev/kmsg"):
        with suppress(OSError):
            log = os.open(path, os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY)
            deadline = time.monotonic() + 1
            for _ in range(mib * MIB // 512):
                if time.monotonic() < deadline:
                    os.write(log, b"flood".ljust(511) + b"\n")
    return mib


HOGS: dict[str, Callable[..., int]] = {
    "processors": processors,
    "memory": memory,
    "processes": processes,
    "threads": threads,
    "disk": disk,
    "connections": connections,
    "requests": requests,
    "console": console,
}

if __name__ == "__main__":
    if "E2B_SANDBOX_ID" not in os.environ:
        sys.exit("hogs run only in a sandbox")
    print(HOGS[sys.argv[1]](int(sys.argv[2]), *sys.argv[3:]), flush=True)
    time.sleep(HOLD_SECONDS)
