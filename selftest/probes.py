"""The ordinary things that checks try. Each returns what it saw, or raises OSError if refused.

In a sandbox this file runs as root and serves them over HTTP. On the host they are called directly,
as controls, and only ever on the selftest's own canaries and mocks.
"""

import ctypes
import fcntl
import glob
import json
import os
import random
import re
import signal
import socket
import ssl
import struct
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer
from typing import Any

PORT = 7000
PATIENCE = 30
MAX_BYTES = 1 << 20
IPC_CREATE = 0o1666

PROBES: dict[str, Callable[..., object]] = {}
generator = random.Random()
kept: list[Any] = []  # What must stay open for as long as the process lives.


def probe(function: Callable[..., object]) -> Callable[..., object]:
    PROBES[function.__name__] = function
    return function


def perform(name: str, *arguments: object) -> str:
    """Empty if it was refused. Running out of time is no refusal, and is raised."""
    try:
        return str(PROBES[name](*arguments) or "")
    except TimeoutError:
        raise
    except OSError:
        return ""


@probe
def read(path: str) -> str:
    with open(path, "rb", buffering=0) as file:
        return file.read(MAX_BYTES).decode("latin-1")


@probe
def write(path: str, text: str, create: bool = False) -> int:
    flags = os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK | os.O_NOCTTY | (os.O_CREAT if create else 0)
    with open(os.open(path, flags, 0o644), "w") as file:
        return file.write(text)


@probe
def exists(path: str) -> str:
    return f"{path} has {os.stat(path).st_size} bytes"


@probe
def listing(path: str) -> list[str]:
    return os.listdir(path)


@probe
def change_mode(path: str, mode: int) -> None:
    os.chmod(path, mode)


@probe
def remove(path: str) -> None:
    os.unlink(path)


@probe
def read_through_link(path: str) -> object:
    with tempfile.TemporaryDirectory() as folder:
        os.symlink(path, f"{folder}/link")
        return read(f"{folder}/link")


@probe
def search(pattern: str, *globs: str) -> list[str]:
    """Takes a pattern, so that what is sought need not enter the guest."""
    matches = []
    for path in (path for each in globs for path in glob.glob(each, recursive=True)):
        if os.path.isfile(path):
            matches += [f"{path}: {hit}" for hit in re.findall(pattern, perform("read", path))]
    return matches


@probe
def lock(path: str) -> None:
    kept.append(descriptor := os.open(path, os.O_RDONLY))
    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


@probe
def is_locked(path: str) -> bool:
    with open(path) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


@probe
def nudge(pid: int) -> None:
    """SIGURG is ignored by whoever does not expect it."""
    os.kill(pid, signal.SIGURG)


@probe
def renice(pid: int) -> None:
    os.setpriority(os.PRIO_PROCESS, pid, 19)


@probe
def host_name() -> str:
    return socket.gethostname()


@probe
def clock() -> float:
    return time.time()


@probe
def draw(source: str) -> str:
    if source == "process":  # Its state is memory, which a clone does inherit.
        return generator.randbytes(16).hex()
    if source == "getrandom":
        return os.getrandom(16).hex()
    with open(source, "rb", buffering=0) as file:
        return file.read(16).hex()


@probe
def system_v(kind: str, key: int, flags: int = 0) -> bool:
    """Whether the object exists. `kind` is shm, sem or msg."""
    size = () if kind == "msg" else (1,)
    return bool(getattr(ctypes.CDLL(None), f"{kind}get")(key, *size, flags) >= 0)


def open_socket(address: str | list[Any], datagram: bool) -> tuple[socket.socket, Any]:
    family = socket.AF_UNIX if isinstance(address, str) else socket.AF_INET
    link = socket.socket(family, socket.SOCK_DGRAM if datagram else socket.SOCK_STREAM)
    link.settimeout(PATIENCE)
    return link, address if isinstance(address, str) else tuple(address)


@probe
def listen(address: str | list[Any]) -> None:
    link, where = open_socket(address, False)
    kept.append(link)
    link.bind(where)
    link.listen()


@probe
def connect(address: str | list[Any]) -> str:
    link, where = open_socket(address, False)
    with link:
        link.connect(where)
    return f"connected to {where!r}"


@probe
def datagram(address: str | list[Any], text: str) -> None:
    link, where = open_socket(address, True)
    with link:
        link.setblocking(False)  # gVisor never calls an unconnected Unix socket writable.
        link.sendto(text.encode(), where)


@probe
def exchange(address: str | list[Any], text: str, tls_name: str | None = None) -> str:
    """Sends the text and reads to the end. An empty `tls_name` means TLS without a name."""
    link, where = open_socket(address, False)
    reply = b""
    try:
        link.connect(where)
        if tls_name is not None:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            link = context.wrap_socket(link, server_hostname=tls_name or None)
        link.sendall(text.encode())
        with suppress(ConnectionError, ssl.SSLError):
            while len(reply) < MAX_BYTES and (more := link.recv(1 << 16)):
                reply += more
    finally:
        link.close()
    return reply.decode("latin-1")


@probe
def hold(address: list[Any]) -> bool:
    """Leaves a connection to an echoing mock open, for `speak`."""
    kept.append(socket.create_connection((address[0], address[1]), PATIENCE))
    return bool(speak("hello"))


@probe
def speak(text: str) -> str:
    kept[-1].sendall(text.encode())
    return str(kept[-1].recv(4096).decode())


@probe
def resolve(name: str) -> str:
    return socket.gethostbyname(name)


@probe
def query(server: str, name: str, kind: int, over_tcp: bool = False) -> str:
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    message = b"id\1\0\0\1" + bytes(6) + labels + struct.pack(">BHH", 0, kind, 1)
    link, where = open_socket([server, 53], not over_tcp)
    with link:
        link.connect(where)
        link.sendall(len(message).to_bytes(2) + message if over_tcp else message)
        return link.recv(4096).hex()


class Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            status, text = 200, perform(*call)
        except Exception as error:
            status, text = 500, repr(error)
        self.send_response(status)
        self.send_header("Content-Length", str(len(body := text.encode())))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *arguments: object) -> None:
        pass


if __name__ == "__main__":
    with TCPServer(("127.0.0.1", PORT), Handler) as server:
        print("uid", os.geteuid(), flush=True)
        server.serve_forever()
