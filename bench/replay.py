"""A server that answers at once, with what Berth answered to the same request before.

It runs as a process of its own: `python -m bench.replay PORT_OF_BERTH`.
"""

import re
import socket
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import wait
from pathlib import Path

from bench.client import LAST_CHUNK, Connection, request
from bench.errors import require
from bench.programs import background, wait_until
from bench.server import Api

_SEAL, _FORGET = (request(method, "/replay", {}) for method in ("PUT", "DELETE"))
_ENDLESS = b"POST /filesystem.Filesystem/WatchDir "  # Its reply ends when the client hangs up.
_THREADS = 1000  # Each serves one connection at a time, and none is started while a clock runs.
_PIECE_BYTES = 1 << 16  # Less than malloc would map afresh for each read.


@dataclass(frozen=True)
class Replay:
    address: tuple[str, int]
    env: dict[str, str]  # As a server's.

    @contextmanager
    def sealed(self) -> Iterator[None]:
        """Meanwhile nothing is passed on to Berth. Afterwards all replies are forgotten."""
        with closing(Connection(self.address)) as control:
            control.call(_SEAL).body()
            try:
                yield
            finally:
                unknown = control.call(_FORGET).body().decode()
                require(not unknown, f"the replay had no reply to {unknown}")


@contextmanager
def replaying(server: Api, log: Path) -> Iterator[Replay]:
    real = server.address[1]
    with background([sys.executable, "-BPum", __name__, str(real)], log):
        wait_until(log.read_text, "the replay")
        port = int(log.read_text())
        env = {name: value.replace(f":{real}", f":{port}") for name, value in server.env.items()}
        yield Replay(("127.0.0.1", port), env)


def _pieces(source: socket.socket) -> Iterator[bytes]:
    """One HTTP message as it arrives, with the whole head in its first piece."""

    def receive() -> bytes:
        if piece := source.recv(_PIECE_BYTES):
            return piece
        raise ConnectionResetError

    piece = receive()
    while (head_end := piece.find(b"\r\n\r\n")) < 0:
        piece += receive()
    yield piece
    head = piece[:head_end].lower()
    chunked, tail = b"transfer-encoding: chunked" in head, piece
    length = re.search(rb"content-length: (\d+)", head)
    missing = head_end + 4 + int(length[1]) - len(piece) if length else 0
    while missing > 0 or (chunked and not tail.endswith(LAST_CHUNK)):
        piece = receive()
        yield piece
        missing -= len(piece)
        tail = tail[-len(LAST_CHUNK) :] + piece[-len(LAST_CHUNK) :]


class _Recorder:
    def __init__(self, real_port: int) -> None:
        self._real_port = real_port
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=_THREADS)
        self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port = self._listener.getsockname()[1]
        self._replies: dict[bytes, Future[bytes]] = {}
        self._sealed = False
        self._unknown = b""

    def serve(self) -> None:
        while True:
            with self._listener.accept()[0] as client, suppress(ConnectionError):
                while True:
                    client.sendall(self._answer(client))

    def _answer(self, client: socket.socket) -> bytes:
        arriving = _pieces(client)
        first = next(arriving)
        line = first[: first.index(b"\r\n")]
        # An upload is known by its path: a form's boundary is random, and keeping it takes time.
        upload = line.startswith((b"POST /files?", b"POST /files "))
        message = first + b"".join(piece for piece in arriving if not (upload and self._sealed))
        if message in (_SEAL, _FORGET):
            return self._switch(sealed=message == _SEAL)
        key = line if upload else line + message[message.index(b"\r\n\r\n") :]
        if not self._sealed:
            reply = Future[bytes]()
            if self._replies.setdefault(key, reply) is reply:
                reply.set_result(self._pass_on(message, client))
                return b""
        if key in self._replies:
            return self._replies[key].result()
        self._unknown = line
        raise ConnectionAbortedError

    def _switch(self, *, sealed: bool) -> bytes:
        self._sealed = sealed
        if not sealed:
            self._replies.clear()
        return b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(self._unknown) + self._unknown

    def _pass_on(self, message: bytes, client: socket.socket) -> bytes:
        """The client gets the reply as it comes, since a terminal's waits for further requests."""
        reply = bytearray()
        with socket.create_connection(("127.0.0.1", self._real_port)) as berth:
            berth.sendall(message.replace(b":%d\r\n" % self.port, b":%d\r\n" % self._real_port, 1))
            for piece in _pieces(berth):
                reply += piece
                with suppress(ConnectionError):
                    client.sendall(piece)
                if message.startswith(_ENDLESS) and client in wait([client, berth]):
                    break
        return bytes(reply)


if __name__ == "__main__":
    recorder = _Recorder(int(sys.argv[1]))
    for _ in range(_THREADS):
        threading.Thread(target=recorder.serve, daemon=True).start()
    print(recorder.port)
    threading.Event().wait()
