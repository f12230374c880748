"""A small internet of mocks, on addresses that are local to the tests' own network namespace."""

import json
import select
import socket
import ssl
import struct
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import BaseServer, ThreadingTCPServer, ThreadingUDPServer

RANGE = "198.51.100.0/24"  # Set aside for documentation.
RESOLVER, MAIN, OTHER, SPARE = (f"198.51.100.{n}" for n in (53, 1, 2, 3))
NAMES = dict.fromkeys(("api", "git", "npm", "pypi", "apt", "auth", "s3", "impostor"), MAIN)
NAMES = {f"{name}.test": at for name, at in {**NAMES, "other": OTHER, "spare": SPARE}.items()}


@dataclass
class Seen:
    at: str
    method: str
    path: str
    headers: Message
    body: bytes


class Handler(BaseHTTPRequestHandler):
    """Records each request, and answers from `routes`, or else with its headers."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __getattr__(self, name: str) -> Callable[[], None]:
        if not name.startswith("do_"):
            raise AttributeError(name)
        return self.serve

    def log_message(self, *_: object) -> None:
        pass

    def chunks(self) -> Iterator[bytes]:
        while size := int(self.rfile.readline(), 16):
            yield self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()

    def serve(self) -> None:
        if self.headers["Transfer-Encoding"]:
            self.body = b"".join(self.chunks())
        else:
            self.body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        internet, at = self.server.internet, self.server.server_address[0]
        internet.requests.append(Seen(at, self.command, self.path, self.headers, self.body))
        for prefix, route in internet.routes.items():
            if f"{self.headers['Host']}{self.path}".startswith(prefix):
                return route(self)
        self.reply(json.dumps({"at": at, **self.headers}).encode())

    def reply(self, body: bytes | Iterator[bytes], status: int = 200, **headers: str) -> None:
        self.send_response(status)
        whole = isinstance(body, bytes)
        framing = {"Content-Length": len(body)} if whole else {"Transfer-Encoding": "chunked"}
        for name, value in {**headers, **framing}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if whole:
            self.wfile.write(b"" if self.command == "HEAD" else body)
            return
        for piece in body:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")


def pump(one: socket.socket, two: socket.socket) -> None:
    """Copies both ways until either ends. One thread does it, as TLS sockets need."""
    with suppress(OSError), one, two:
        while True:
            waiting = [s for s in (one, two) if isinstance(s, ssl.SSLSocket) and s.pending()]
            for source in waiting or select.select([one, two], [], [])[0]:
                if not (data := source.recv(1 << 16)):
                    return
                (two if source is one else one).sendall(data)


class Internet(ExitStack):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.requests: list[Seen] = []
        self.connections: list[str] = []  # The address that each reached.
        self.lookups: list[str] = []
        self.routes: dict[str, Callable[[Handler], None]] = {}
        subprocess.run(["ip", "route", "add", "local", RANGE, "dev", "lo"], check=True)
        self.callback(subprocess.run, ["ip", "route", "del", "local", RANGE, "dev", "lo"])

        # One self-signed certificate is its own authority. It leaves impostor.test out.
        self.ca, self.key = folder / "ca.pem", folder / "key.pem"
        names = ",".join(f"DNS:{name}" for name in NAMES if name != "impostor.test")
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=Mock"
        arguments = ["-addext", f"subjectAltName={names}", "-keyout", self.key, "-out", self.ca]
        subprocess.run(["openssl", *request.split(), *arguments], check=True, capture_output=True)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(self.ca, self.key)
        self.flags = {"egress_open": RANGE, "egress_resolver": RESOLVER, "egress_ca": self.ca}

        for address in (MAIN, OTHER):
            for port in (80, 443, 8443):
                self.enter_context(self.serving((address, port), Handler, tls=port != 80))
        self.enter_context(self.serving((RESOLVER, 53), self.answer_udp, kind=ThreadingUDPServer))
        self.enter_context(self.serving((RESOLVER, 53), self.answer_tcp))

    def reset(self) -> None:
        for seen in (self.requests, self.connections, self.lookups, self.routes):
            seen.clear()

    @contextmanager
    def serving(
        self,
        address: tuple[str, int],
        handler: Callable[..., object],
        tls: bool = False,
        kind: type[BaseServer] = ThreadingTCPServer,
    ) -> Iterator[None]:
        """`handler` is Handler, or a function of the connection."""
        internet = self

        class Server(kind):
            allow_reuse_address = daemon_threads = True
            request_queue_size = 1024

            def finish_request(self, request, peer):
                if address[1] != 53:
                    internet.connections.append(address[0])
                with suppress(OSError), ExitStack() as stack:
                    if tls:
                        request = stack.enter_context(internet.tls.wrap_socket(request, True))
                    handler(request, peer, self) if handler is Handler else handler(request, peer)

        with Server(address, None) as server:
            server.internet = self
            threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
            try:
                yield
            finally:
                server.shutdown()

    def answer(self, query: bytes) -> bytes:
        """Every record lives for no time at all. A TXT record is too long for UDP."""
        end, labels = 12, []
        while size := query[end]:
            labels.append(query[end + 1 : end + 1 + size].decode())
            end += size + 1
        name, kind = ".".join(labels), query[end + 2]
        self.lookups.append(name)
        data = socket.inet_aton(NAMES.get(name, MAIN)) if kind == 1 else (b"\xff" + b"t" * 255) * 3
        record = struct.pack(">HHHIH", 0xC00C, kind, 1, 0, len(data)) + data
        known = name in NAMES
        head = struct.pack(">HHHHH", 0x8180 if known else 0x8183, 1, known, 0, 0)
        return query[:2] + head + query[12 : end + 5] + (record if known else b"")

    def answer_udp(self, request: tuple[bytes, socket.socket], peer: tuple[str, int]) -> None:
        query, link = request
        answer = self.answer(query)
        link.sendto(answer if len(answer) <= 512 else query[:2] + b"\x83\x80" + query[4:], peer)

    def answer_tcp(self, link: socket.socket, _: object) -> None:
        answer = self.answer(link.recv(4096)[2:])
        link.sendall(len(answer).to_bytes(2) + answer)


def allowing(*hosts: str, **more: object) -> dict[str, object]:
    return {"deny_out": ["0.0.0.0/0"], "allow_out": list(hosts), **more}


def rules(*hosts: str, **headers: str) -> dict[str, object]:
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return {host: [{"transform": {"headers": named}}] for host in hosts}
