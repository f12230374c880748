"""Waiting for the machine to fall quiet, and keeping count of when it did not."""

import time
from dataclasses import dataclass

from bench import host

_WINDOW_SECONDS = 0.2
_QUIET_CORES = 0.15


@dataclass
class Quiet:
    patience_seconds: float
    waits: int = 0
    noisy: int = 0

    def wait(self) -> None:
        self.waits += 1
        deadline = time.monotonic() + self.patience_seconds
        while True:
            before = host.busy_seconds()
            time.sleep(_WINDOW_SECONDS)
            if host.busy_seconds() - before <= _QUIET_CORES * _WINDOW_SECONDS:
                return
            if time.monotonic() > deadline:
                self.noisy += 1
                return
