"""Requests in the protocol that berth-guest and envd share, and checks of their replies."""

import base64
import json
import time
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any
from urllib.parse import urlencode

from bench.client import Connection, Reply, request
from bench.errors import require

ADDRESS = "10.200.0.2"  # On a slot's private link.
PORT = 49983
HEALTH = request("GET", "/health", {})


def streaming(method: str, headers: Mapping[str, str], fields: Mapping[str, object]) -> bytes:
    message = json.dumps(fields).encode()
    return request(
        "POST",
        f"/{method}",
        {"Content-Type": "application/connect+json", "Connect-Protocol-Version": "1", **headers},
        b"\0" + len(message).to_bytes(4) + message,
    )


def _start(headers: Mapping[str, str], fields: Mapping[str, object]) -> bytes:
    return streaming("process.Process/Start", headers, fields)


def start(headers: Mapping[str, str], program: str, *arguments: str) -> bytes:
    return _start(headers, {"process": {"cmd": program, "args": arguments}, "stdin": False})


def start_line(line: str) -> bytes:
    """A command as the SDKs run it."""
    return start({}, "/bin/bash", "-l", "-c", line)


def start_terminal(tag: str) -> bytes:
    """A shell as the SDKs open it."""
    shell = {"cmd": "/bin/bash", "args": ["-i", "-l"], "envs": {"TERM": "xterm-256color"}}
    return _start({}, {"process": shell, "pty": {"size": {"rows": 24, "cols": 80}}, "tag": tag})


def unary(method: str, fields: Mapping[str, object]) -> bytes:
    headers = {"Content-Type": "application/json", "Connect-Protocol-Version": "1"}
    return request("POST", f"/{method}", headers, json.dumps(fields).encode())


def list_folder(path: PurePath) -> bytes:
    return unary("filesystem.Filesystem/ListDir", {"path": str(path), "depth": 1})


def file_target(path: PurePath) -> str:
    return "/files?" + urlencode({"path": path})


def download(path: PurePath) -> bytes:
    return request("GET", file_target(path), {})


def upload_raw(path: PurePath, content: bytes) -> bytes:
    return request("POST", file_target(path), {"Content-Type": "application/octet-stream"}, content)


def upload_form(files: Mapping[str, bytes], target: str = "/files") -> bytes:
    boundary = "5f1c0e7a9b3d4c62a8e0d7b6c5f4a391"
    head = f'--{boundary}\r\nContent-Disposition: form-data; name="file"; filename="%s"\r\n\r\n'
    parts = b"".join((head % name).encode() + content + b"\r\n" for name, content in files.items())
    headers = {"Content-Type": f"multipart/form-data; boundary={boundary}"}
    return request("POST", target, headers, parts + f"--{boundary}--\r\n".encode())


def upload_multipart(path: PurePath, content: bytes) -> bytes:
    return upload_form({"f": content}, file_target(path))


def _frames(body: bytes) -> Iterator[tuple[int, Any]]:
    position = 0
    while position < len(body):
        end = position + 5 + int.from_bytes(body[position + 1 : position + 5])
        yield body[position], json.loads(body[position + 5 : end])
        position = end


def output_of(reply: Reply) -> bytes:
    """The standard output of a command, which must have run to a successful end."""
    *messages, (flag, trailer) = _frames(reply.body())
    require(flag == 2 and "error" not in trailer, f"the command's stream ended with {trailer}")
    events = [message["event"] for _, message in messages]
    require("start" in events[0], "the command's stream lacks its start")
    ending = events[-1].get("end", {})
    require(ending.get("status") == "exit status 0", f"the command ended with {ending}")
    return b"".join(base64.b64decode(event.get("data", {}).get("stdout", "")) for event in events)


def time_command(connection: Connection, message: bytes) -> float:
    """The seconds that a command takes, which must succeed."""
    started = time.perf_counter()
    reply = connection.call(message)
    seconds = time.perf_counter() - started
    output_of(reply)
    return seconds


def first_answer() -> Connection:
    """Waits for a guest that is starting on this thread's network."""
    connection = Connection.when_listening((ADDRESS, PORT))
    connection.call(HEALTH).body(204)
    return connection
