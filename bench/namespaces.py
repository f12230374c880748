"""Namespaces that keep the benchmark's traffic and mounts off the host."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.errors import require
from bench.programs import run

_CLONE_NEWNS = 0x0002_0000
_CLONE_NEWNET = 0x4000_0000
_THREADS_NETWORK = Path("/proc/thread-self/ns/net")
_libc = ctypes.CDLL(None, use_errno=True)  # os.unshare and os.setns need Python 3.12.


def _check(returned: int) -> None:
    if returned < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _leave_network() -> None:
    _check(_libc.unshare(_CLONE_NEWNET))
    run("ip", "link", "set", "lo", "up")


def isolate() -> None:
    """Leaves the process with only loopback, and with mounts of its own."""
    require(len(os.listdir("/proc/self/task")) == 1, "a thread would stay on the host's network")
    _check(_libc.unshare(_CLONE_NEWNS))
    run("mount", "--make-rslave", "/")
    _leave_network()
    for name in list(os.environ):
        if name.startswith("E2B_") or name.lower().endswith("_proxy"):
            del os.environ[name]


@contextmanager
def _returning() -> Iterator[None]:
    with _THREADS_NETWORK.open("rb") as home:
        try:
            yield
        finally:
            _check(_libc.setns(home.fileno(), _CLONE_NEWNET))


class Network:
    """A process's network namespace, or else a new one with only loopback.

    A new one has no name, so it cannot be left behind.
    """

    def __init__(self, pid: int | None = None) -> None:
        if pid is not None:
            self._descriptor = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
            return
        with _returning():
            _leave_network()
            self._descriptor = os.open(_THREADS_NETWORK, os.O_RDONLY)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """The sockets and processes that this thread makes meanwhile belong to the namespace."""
        with _returning():
            _check(_libc.setns(self._descriptor, _CLONE_NEWNET))
            yield

    def close(self) -> None:
        os.close(self._descriptor)
