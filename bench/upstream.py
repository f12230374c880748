"""The internet, as far as the network rows need one: an upstream, its authority and a resolver."""

import socket
import socketserver
import struct
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from bench.programs import listening, run

HOST = "api.example.com"
ADDRESS = "198.51.100.10"
KEY = "sk-bench-7Qm2xVt9LcR4hZp8WnB3yKd6FgJ5sTaE"
GATEWAY = "10.200.0.1"  # In a slot's network. The guest reaches it without passing the server.

_RANGE = "198.51.100.0/24"
_RESOLVER = "198.51.100.53"


def make_local() -> tuple[str, ...]:
    """Makes ADDRESS local to this thread's network. Gives the option that opens it to guests."""
    run("ip", "route", "replace", "local", _RANGE, "dev", "lo")
    return ("--egress-open", _RANGE)


class Upstream:
    """Builds traffic.cc, which is the guest's client as well, and makes its certificate."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.program = folder / "traffic"
        self.authority = folder / "ca.pem"
        self.identity = folder / "upstream.pem"  # The key and the certificate.
        source = Path(__file__).with_name("traffic.cc")
        flags = ("-std=c++23", "-O2", "-static", "-s", "-pthread")
        run("g++", *flags, source, "-o", self.program, "-lssl", "-lcrypto")

        issue = ("openssl", "req", "-x509", "-noenc", "-newkey", "ec")
        curve = ("-pkeyopt", "ec_paramgen_curve:P-256")
        ca_key = folder / "ca.key"
        run(*issue, *curve, "-subj", "/CN=bench", "-keyout", ca_key, "-out", self.authority)
        run(
            *(*issue, *curve, "-subj", f"/CN={HOST}", "-CA", self.authority, "-CAkey", ca_key),
            *("-addext", f"subjectAltName=DNS:{HOST},IP:{GATEWAY}"),
            *("-addext", "basicConstraints=CA:FALSE"),
            *("-keyout", self.identity, "-out", self.identity),
        )

    def serving(self, address: tuple[str, int], *, tls: bool) -> AbstractContextManager[None]:
        """Listens on this thread's network."""
        host, port = address
        command = (self.program, "serve", host, str(port), KEY, self.identity if tls else "")
        return listening(command, address, self._folder / f"{host}-{port}.log")

    @contextmanager
    def reachable(self) -> Iterator[tuple[str, ...]]:
        """Makes ADDRESS local and HOST its name. Gives the options that tell a server so."""
        opening = make_local()
        with socketserver.UDPServer((_RESOLVER, 53), _Lookup) as resolver:
            threading.Thread(target=resolver.serve_forever).start()
            try:
                yield (
                    *opening,
                    *("--egress-resolver", _RESOLVER),
                    *("--egress-ca", str(self.authority)),
                )
            finally:
                resolver.shutdown()


class _Lookup(socketserver.DatagramRequestHandler):
    """Every name has ADDRESS, and no other record."""

    def handle(self) -> None:
        query = self.rfile.read()
        question = query[12 : query.index(0, 12) + 5]
        wants_address = question.endswith(b"\0\1\0\1")
        self.wfile.write(query[:2] + struct.pack("!5H", 0x8180, 1, wants_address, 0, 0) + question)
        if wants_address:
            self.wfile.write(struct.pack("!3HIH", 0xC00C, 1, 1, 60, 4) + socket.inet_aton(ADDRESS))
