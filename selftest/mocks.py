"""DNS, HTTP, HTTPS and echo servers, on documentation addresses local to this namespace."""

import gzip
import json
import socket
import ssl
import struct
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from http.client import HTTPException, parse_headers
from pathlib import Path
from urllib.parse import quote

from selftest.check import CannotTell, soon

OPEN_RANGE = "198.51.100.0/24"  # The server is told to open this one.
MAIN, OTHER, RESOLVER = "198.51.100.1", "198.51.100.2", "198.51.100.53"
CLOSED_RANGE = "203.0.113.0/24"  # And not this one.
CLOSED, API = "203.0.113.1", "203.0.113.10"
ECHO_PORT = 2525

CERTIFIED = {"api.test": MAIN, "shared.test": MAIN, "other.test": OTHER, "closed.test": CLOSED}
NAMES = {**CERTIFIED, "impostor.test": MAIN, "berth.test": API}


def run(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        raise CannotTell(f"{command[0]} failed: {done.stderr.strip()}")


def request(host: str, target: str = "/", method: str = "GET", extra: str = "") -> str:
    return f"{method} {target} HTTP/1.1\r\nHost: {host}\r\n{extra}Connection: close\r\n\r\n"


def reply(body: bytes = b"", status: int = 200, extra: str = "") -> list[bytes]:
    return [f"HTTP/1.1 {status} Mock\r\n{extra}Content-Length: {len(body)}\r\n\r\n".encode() + body]


def dribble(text: str) -> list[bytes]:
    head = b"HTTP/1.1 200 Mock\r\nTransfer-Encoding: chunked\r\n\r\n"
    return [head, *(b"1\r\n%c\r\n" % byte for byte in text.encode()), b"0\r\n\r\n"]


# The ways in which a careless host may send a request's Authorization back.
ECHOES: dict[str, Callable[[str], list[bytes]]] = {
    "/body": lambda text: reply(text.encode()),
    "/header": lambda text: reply(extra=f"Echo: {text}\r\n"),
    "/error": lambda text: reply(text.encode(), 401),
    "/redirect": lambda text: reply(status=302, extra=f"Location: /?{quote(text, safe='')}\r\n"),
    "/json": lambda text: reply(json.dumps(text).replace("/", "\\/").encode()),
    "/chunks": dribble,
    "/long": lambda text: reply(b" " * 65_500 + text.encode()),
    "/gzip": lambda text: reply(gzip.compress(text.encode(), 0), 200, "Content-Encoding: gzip\r\n"),
    "/unknown": lambda text: reply(text.encode(), 200, "Content-Encoding: br\r\n"),
}


class Mocks:
    """They serve until the process ends, and note all that reaches them."""

    def __init__(self, home: Path) -> None:
        if [name for _, name in socket.if_nameindex()] != ["lo"]:
            raise CannotTell("the network namespace has more than loopback")
        run("ip", "link", "set", "lo", "up")
        for addresses in (OPEN_RANGE, CLOSED_RANGE):
            run("ip", "route", "add", "local", addresses, "dev", "lo")

        self.notes: list[str] = []
        self.authority, key = home / "mock.pem", home / "mock.key"
        names = "subjectAltName=" + ",".join(f"DNS:{name}" for name in CERTIFIED)
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=M"
        run(*command.split(), "-addext", names, "-keyout", key, "-out", self.authority)
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(self.authority, key)

        for address in (MAIN, OTHER, CLOSED):
            for port in (80, 443, 8443):
                self.serve((address, port), self._http if port == 80 else self._https)
            self.serve((address, ECHO_PORT), self._echo)
            self.receive((address, 443))
        self.serve((RESOLVER, 53), self._dns_over_tcp)
        self.receive((RESOLVER, 53), self._dns)

    def hears(self, needle: str, action: Callable[[], object], seconds: float = 0.03) -> object:
        """The first note with this text that the action causes, or nothing."""
        start = len(self.notes)
        action()
        return soon(lambda: next((n for n in self.notes[start:] if needle in n), ""), seconds)

    def serve(
        self,
        address: str | tuple[str, int],
        handle: Callable[[socket.socket], object] = socket.socket.close,
    ) -> None:
        listener = self._bind(address, socket.SOCK_STREAM)
        listener.listen(1024)

        def talk(link: socket.socket) -> None:
            with suppress(OSError, ValueError, IndexError, HTTPException), link:
                handle(link)

        def accept() -> None:
            while True:
                link, _ = listener.accept()
                self.notes.append(f"connection to {address!r}")
                threading.Thread(target=talk, args=[link], daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()

    def receive(
        self, address: str | tuple[str, int], answer: Callable[[bytes], bytes] | None = None
    ) -> None:
        link = self._bind(address, socket.SOCK_DGRAM)

        def loop() -> None:
            while True:
                with suppress(OSError, ValueError, IndexError):
                    message, peer = link.recvfrom(4096)
                    if answer:
                        link.sendto(answer(message), peer)
                    else:
                        self.notes.append(f"datagram to {address!r}")

        threading.Thread(target=loop, daemon=True).start()

    @staticmethod
    def _bind(address: str | tuple[str, int], kind: socket.SocketKind) -> socket.socket:
        link = socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET, kind)
        link.bind(address)
        return link

    def _echo(self, link: socket.socket) -> None:
        while data := link.recv(4096):
            self.notes.append(f"echo of {data!r}")
            link.sendall(data)
            if data.endswith(b"\n"):
                return

    def _https(self, link: socket.socket) -> None:
        with self._tls.wrap_socket(link, server_side=True) as secured:
            self._http(secured)

    def _http(self, link: socket.socket) -> None:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with link.makefile("rb") as stream:
            while line := stream.readline().decode().strip():
                headers = parse_headers(stream)
                self.notes.append(f"{line} {headers.values()} at {link.getsockname()[0]}")
                echo = ECHOES.get(line.split()[1], lambda _: reply(b"mock"))
                for number, piece in enumerate(echo(headers.get("Authorization", ""))):
                    if number:
                        time.sleep(0.001)
                    link.sendall(piece)
                if headers["Connection"] == "close":
                    return

    def _dns_over_tcp(self, link: socket.socket) -> None:
        answer = self._dns(link.recv(4096)[2:])
        link.sendall(len(answer).to_bytes(2) + answer)

    def _dns(self, query: bytes) -> bytes:
        end, labels = 12, []
        while size := query[end]:
            labels.append(query[end + 1 : end + 1 + size].decode())
            end += size + 1
        name = ".".join(labels).lower()
        self.notes.append(f"lookup of {name}")
        record = b""
        if name in NAMES and query[end + 2] == 1:
            record = struct.pack(">HHHIH", 0xC00C, 1, 1, 0, 4) + socket.inet_aton(NAMES[name])
        head = struct.pack(">HHHHH", 0x8180 if name in NAMES else 0x8183, 1, bool(record), 0, 0)
        return query[:2] + head + query[12 : end + 5] + record
