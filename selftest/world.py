"""What a family of checks is given."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from selftest.mocks import Mocks
from selftest.sandbox import Sandbox
from selftest.server import Server

LIFE_SECONDS = 3600

# A probe's name and arguments, and something that performs them: a sandbox, or the host.
Call = tuple[Any, ...]
Prober = Callable[..., str]


@dataclass(frozen=True)
class World:
    home: Path
    server: Server
    mocks: Mocks
    cleanup: ExitStack  # Unwound when the family ends.
    unguarded: bool  # The family is to take its guards away, to show that its checks can fail.

    def create(self, probing: bool = False, **fields: object) -> Sandbox:
        body = {"templateID": "base", "timeout": LIFE_SECONDS, **fields}
        return self._own(self.server.call("POST", "/v2/sandboxes", body), probing)

    def fork(self, parent: Sandbox) -> Sandbox:
        """The parent must have been probed."""
        (made,) = self.server.call("POST", f"{parent.path}/fork", {"timeout": LIFE_SECONDS})
        return self._own(made["sandbox"], probing=True)

    def _own(self, details: dict[str, Any], probing: bool) -> Sandbox:
        sandbox = Sandbox(self.server, details, probing)
        self.cleanup.callback(sandbox.kill)
        return sandbox


def allowing(*hosts: str) -> dict[str, object]:
    return {"denyOut": ["0.0.0.0/0"], "allowOut": hosts}


def authorizing(value: str, *hosts: str) -> dict[str, object]:
    rule = [{"transform": {"headers": {"Authorization": value}}}]
    return {"rules": dict.fromkeys(hosts, rule)}
