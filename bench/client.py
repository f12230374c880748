"""An HTTP/1.1 client that does almost nothing while the clock runs.

Requests are built beforehand. Replies land in a buffer that is already paged in, and are taken
apart only when asked.
"""

import socket
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from bench.errors import require

LAST_CHUNK = b"\r\n0\r\n\r\n"


def request(method: str, target: str, headers: Mapping[str, str], body: bytes = b"") -> bytes:
    fields = {"Host": "localhost", "Content-Length": str(len(body)), **headers}
    lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"{method} {target} HTTP/1.1\r\n{lines}\r\n".encode() + body


@dataclass(frozen=True)
class Reply:
    """Valid until its connection's next call."""

    status: int
    chunked: bool
    raw: memoryview

    def body(self, expected_status: int = 200) -> bytes:
        body = _unchunk(bytes(self.raw)) if self.chunked else bytes(self.raw)
        require(self.status == expected_status, f"HTTP {self.status}: {body[:300]!r}")
        return body


def _unchunk(raw: bytes) -> bytes:
    chunks, position = [], 0
    while position < len(raw):
        start = raw.index(b"\r\n", position) + 2
        end = start + int(raw[position:start], 16)
        require(raw[end : end + 2] == b"\r\n", "a chunk of the reply is cut short")
        chunks.append(raw[start:end])
        position = end + 2
    require(chunks and not chunks[-1], "the reply lacks its last chunk")
    return b"".join(chunks)


class Connection:
    def __init__(self, address: tuple[str, int] | Path, capacity: int = 1 << 16) -> None:
        if isinstance(address, Path):
            self._socket = socket.socket(socket.AF_UNIX)
            self._socket.connect(str(address))
        else:
            self._socket = socket.create_connection(address, timeout=1)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.settimeout(120)
        self._buffer = bytearray(b"\xff") * capacity
        self._view = memoryview(self._buffer)
        self._filled = 0

    @staticmethod
    def when_listening(address: tuple[str, int] | Path) -> Connection:
        deadline = time.monotonic() + 60
        while True:
            try:
                return Connection(address)
            except ConnectionRefusedError, FileNotFoundError, TimeoutError:
                require(time.monotonic() < deadline, f"nothing ever listened at {address}")
                time.sleep(0.002)

    def close(self) -> None:
        self._socket.close()

    def call(self, message: bytes) -> Reply:
        self._socket.sendall(message)
        self._filled = 0
        while (head_end := self._buffer.find(b"\r\n\r\n", 0, self._filled)) < 0:
            self._receive()
        status_line, *lines = self._buffer[:head_end].decode("latin-1").lower().split("\r\n")
        fields = {name: value.strip() for name, _, value in (f.partition(":") for f in lines)}
        start = head_end + 4
        chunked = fields.get("transfer-encoding") == "chunked"
        if chunked:
            # Walking the chunks would cost more the smaller a server makes them. Should the data
            # itself ever look like the end, Reply.body notices.
            while not self._buffer.endswith(LAST_CHUNK, 0, self._filled):
                self._receive()
        else:
            end = start + int(fields.get("content-length", 0))
            while self._filled < end:
                self._receive()
        return Reply(int(status_line.split()[1]), chunked, self._view[start : self._filled])

    def follow(self, message: bytes) -> Iterator[bytes]:
        """Gives all that has come of an endless reply, whenever there is more."""
        self._socket.sendall(message)
        self._filled = 0
        while True:
            self._receive()
            yield bytes(self._view[: self._filled])

    def _receive(self) -> None:
        require(self._filled < len(self._buffer), "the reply is larger than expected")
        count = self._socket.recv_into(self._view[self._filled :])
        require(count, "the connection closed before the reply ended")
        self._filled += count
