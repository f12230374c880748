"""The protocol without an SDK, for what an SDK hides or will not send."""

import base64
import json
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from harness.clock import allow
from harness.server import Server

STREAM = {"Content-Type": "application/connect+json"}
LAST = 2


def frame(message: dict[str, Any] | bytes, flag: int = 0) -> bytes:
    body = message if isinstance(message, bytes) else json.dumps(message).encode()
    return struct.pack(">BI", flag, len(body)) + body


def frames(reply: httpx.Response) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each frame's flag and message, as it arrives."""
    assert reply.status_code == 200
    pending = b""
    for piece in reply.iter_bytes():
        pending += piece
        while len(pending) >= 5 and len(pending) >= (end := 5 + int.from_bytes(pending[1:5])):
            yield pending[0], json.loads(pending[5:end])
            pending = pending[end:]
    assert pending == b"", "the reply ends within a frame"


def bash(command: str, **fields: Any) -> dict[str, Any]:
    """A Start request."""
    return {"process": {"cmd": "/bin/bash", "args": ["-l", "-c", command]}, **fields}


def output(events: list[dict[str, Any]], channel: str = "stdout") -> bytes:
    return b"".join(base64.b64decode(e["data"].get(channel, "")) for e in events if "data" in e)


def refusal(reply: httpx.Response, status: int) -> str:
    """Checks E2B's error shape, and returns the message."""
    assert reply.status_code == status, reply.text
    assert reply.headers["Content-Type"].startswith("application/json")
    assert reply.json()["code"] == status
    return reply.json()["message"]


def exchange(server: Server, request: bytes) -> httpx.Response:
    """Sends bytes as they are, and reads one reply that has a length."""
    with socket.create_connection(("127.0.0.1", server.port), allow(20)) as link:
        link.sendall(request)
        with link.makefile("rb") as reply:
            status = int(reply.readline().split()[1])
            lines = iter(lambda: reply.readline().decode().strip(), "")
            headers = httpx.Headers([tuple(line.split(": ", 1)) for line in lines])
            body = reply.read(int(headers["Content-Length"]))
    return httpx.Response(status, headers=headers, content=body)


class Envd(httpx.Client):
    """A client of one sandbox's envd port."""

    def __init__(self, server: Server, sandbox_id: str, api: httpx.Client | None = None) -> None:
        detail = (api or server.api).get(f"/sandboxes/{sandbox_id}").raise_for_status().json()
        self.token = detail["envdAccessToken"]
        routing = {"E2b-Sandbox-Id": sandbox_id, "E2b-Sandbox-Port": "49983"}
        super().__init__(
            base_url=server.url,
            headers={**routing, "X-Access-Token": self.token},
            timeout=allow(60),
        )

    @contextmanager
    def open(
        self, method: str, request: dict[str, Any], headers: dict[str, str] | None = None
    ) -> Iterator[Iterator[tuple[int, dict[str, Any]]]]:
        """Makes a call that streams its reply."""
        headers = {**STREAM, **(headers or {})}
        with self.stream("POST", method, content=frame(request), headers=headers) as reply:
            yield frames(reply)

    def events(self, method: str, request: dict[str, Any], **options: Any) -> list[dict[str, Any]]:
        """All the events of a process call that succeeds."""
        with self.open(f"/process.Process/{method}", request, **options) as reply:
            *messages, last = reply
        assert last == (LAST, {})
        return [message["event"] for _, message in messages]

    def stream_error(self, method: str, body: bytes, **headers: str) -> dict[str, str]:
        """The error of a streaming call that fails before any message."""
        reply = self.post(method, content=body, headers={**STREAM, **headers})
        ((flag, message),) = frames(reply)
        assert flag == LAST
        return message["error"]
