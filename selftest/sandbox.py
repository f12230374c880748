"""A real sandbox, driven as an SDK would. What it answers is untrusted, and read within limits."""

import base64
import json
import struct
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import quote

from selftest import probes
from selftest.check import CannotTell
from selftest.server import MAX_REPLY_BYTES, Reply, Server, send, stream

DAEMON_PORT = 49983
STREAMING = {"Content-Type": "application/connect+json"}
AS_ROOT = {"Authorization": "Basic " + base64.b64encode(b"root:").decode()}


def start_request(*command: str) -> bytes:
    message = json.dumps({"process": {"cmd": command[0], "args": command[1:]}}).encode()
    return struct.pack(">BI", 0, len(message)) + message


def file_path(path: object) -> str:
    return f"/files?username=root&path={quote(str(path), safe='')}"


class Sandbox:
    def __init__(self, server: Server, details: dict[str, Any], probing: bool = False) -> None:
        """`probing` says that it has inherited a running probes.py."""
        self.server = server
        self.id: str = details["sandboxID"]
        self.token: str = details["envdAccessToken"]
        self.traffic_token: str = details.get("trafficAccessToken") or ""
        self.path = f"/sandboxes/{self.id}"
        self._probing = probing

    def route(self, port: int = DAEMON_PORT) -> dict[str, str]:
        return {"E2b-Sandbox-Id": self.id, "E2b-Sandbox-Port": str(port)}

    def daemon(self, method: str, path: str, body: object = None) -> Reply:
        return send(method, path, {**self.route(), "X-Access-Token": self.token}, body)

    def output(self, *command: str) -> Generator[bytes, None, None]:
        """The stdout of a command that must succeed, run as root. It outlives its reader."""
        headers = {**self.route(), **STREAMING, **AS_ROOT, "X-Access-Token": self.token}
        remarks = b""
        with stream("POST", "/process.Process/Start", headers, start_request(*command)) as reply:
            while reply.status == 200 and len(head := reply.read(5)) == 5:
                if (size := int.from_bytes(head[1:])) > MAX_REPLY_BYTES:
                    break
                event = json.loads(reply.read(size)).get("event", {})
                data = event.get("data", {})
                remarks = (remarks + base64.b64decode(data.get("stderr", "")))[-300:]
                if "stdout" in data:
                    yield base64.b64decode(data["stdout"])
                if "end" in event and not event["end"].get("exitCode"):
                    return
        raise CannotTell(f"{command[0]} failed in the sandbox: {remarks.decode(errors='replace')}")

    def first_line(self, *command: str) -> str:
        text = b""
        with closing(self.output(*command)) as pieces:
            for piece in pieces:
                text += piece
                if b"\n" in text or len(text) > MAX_REPLY_BYTES:
                    break
        return text.decode(errors="replace").strip()

    def launch(self, file: str, *arguments: object) -> str:
        """Starts one of this package's files in the guest, and returns its first line."""
        source = Path(__file__).with_name(file).read_bytes()
        self.daemon("POST", file_path(f"/opt/{file}"), source).expect()
        return self.first_line("/usr/bin/python3", "-IS", f"/opt/{file}", *map(str, arguments))

    def probe(self, name: str, *arguments: object) -> str:
        """Does one of probes.py as root in the guest."""
        if not self._probing:
            if (greeting := self.launch("probes.py")) != "uid 0":
                raise CannotTell(f"the probes did not start as root: {greeting}")
            self._probing = True
        headers = {**self.route(probes.PORT), "E2B-Traffic-Access-Token": self.traffic_token}
        return send("POST", "/", headers, [name, *arguments]).expect()

    def set_network(self, network: object) -> None:
        self.server.call("PUT", f"{self.path}/network", network)

    def kill(self) -> None:
        send("DELETE", self.path, {"X-API-Key": self.server.key}).granted(404)
