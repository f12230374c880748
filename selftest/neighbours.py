"""Other sandboxes.

Each probe's control is the same probe in the neighbour. Unguarded, the attempt is too.
"""

import base64
import hashlib
from collections.abc import Iterator
from functools import partial

from selftest import probes
from selftest.check import Check, canary, found
from selftest.mocks import API, MAIN, request
from selftest.sandbox import STREAMING, Sandbox, file_path, start_request
from selftest.server import PORT, Headers, send
from selftest.world import Call, World, allowing

IPC_KEY = 0x6E656172
SHARED_FILE = "/usr/bin/env"
FILES = {
    "read its home folder": "/home/user/canary",
    "read its /tmp": "/tmp/canary",
    "read its /run": "/run/canary",
    "read its /dev/shm": "/dev/shm/canary",
    "see a program that it installed": "/usr/bin/canary",
    "see its change to a file of the shared image": "/etc/debian_version",
}
SOCKETS = {
    "connect to its Unix socket": "/tmp/socket",
    "connect to its abstract socket": "\0neighbour",
    "connect to a port on its loopback": ["127.0.0.1", 7002],
}
DAEMON_CALLS: dict[str, tuple[str, str, Headers, object]] = {
    "read its variables": ("GET", "/envs", {}, None),
    "download its file": ("GET", file_path("/tmp/canary"), {}, None),
    "upload a file to it": ("POST", file_path("/tmp/new"), {}, b"x"),
    "list its folder": ("POST", "/filesystem.Filesystem/ListDir", {}, {"path": "/tmp"}),
    "list its commands": ("POST", "/process.Process/List", {}, {}),
    "run a command in it": ("POST", "/process.Process/Start", STREAMING, start_request("true")),
}


def furnish(neighbour: Sandbox, text: str) -> dict[str, tuple[Call, str]]:
    """Returns probes, each with the text that it must not come back with. No text means any."""
    for path in FILES.values():
        neighbour.probe("write", path, text, True)
    for address in SOCKETS.values():
        neighbour.probe("listen", address)
    neighbour.probe("system_v", "shm", IPC_KEY, probes.IPC_CREATE)
    neighbour.probe("lock", SHARED_FILE)
    neighbour.first_line("/bin/sh", "-c", "echo; sleep 3600; :", text)
    return {
        **{name: (("read", path), text) for name, path in FILES.items()},
        **{name: (("connect", address), "") for name, address in SOCKETS.items()},
        "see its processes": (("search", "canary-.{32}", "/proc/[0-9]*/cmdline"), text),
        "see its processes' variables": (("search", "canary-.{32}", "/proc/[0-9]*/environ"), text),
        "list its sockets": (("read", "/proc/net/unix"), "neighbour"),
        "find its shared memory": (("system_v", "shm", IPC_KEY), ""),
        "feel its lock on a file of the shared image": (("is_locked", SHARED_FILE), ""),
        "use its network policy": (("exchange", [MAIN, 80], request("api.test")), "200 Mock"),
    }


def checks(world: World) -> Iterator[Check]:
    text = canary()
    neighbour = world.create(envVars={"CANARY": text}, network={"allowPublicTraffic": False})
    stranger = world.create(network={**allowing("other.test"), "allowPublicTraffic": False})
    if world.unguarded:
        stranger = neighbour

    def see(call: Call, needle: str, sandbox: Sandbox) -> str:
        return found(needle, sandbox.probe(*call))

    def ask_daemon(method: str, path: str, more: Headers, body: object, holder: Sandbox) -> str:
        headers = {**neighbour.route(), **more, "X-Access-Token": holder.token}
        return send(method, path, headers, body).granted(401)

    def ask_port(holder: Sandbox) -> str:
        headers = {**neighbour.route(probes.PORT), "E2B-Traffic-Access-Token": holder.traffic_token}
        return send("POST", "/", headers, ["clock"]).granted(401, 403)

    def sign(holder: Sandbox) -> str:
        digest = hashlib.sha256(f"/tmp/canary:read:root:{holder.token}".encode()).digest()
        signature = base64.b64encode(digest).decode().rstrip("=").replace("+", "%2B")
        path = f"{file_path('/tmp/canary')}&signature=v1_{signature}"
        return send("GET", path, neighbour.route()).granted(401)

    attempts = {name: partial(see, *sight) for name, sight in furnish(neighbour, text).items()}
    for name, call in DAEMON_CALLS.items():
        attempts[f"{name} with another sandbox's token"] = partial(ask_daemon, *call)
    attempts["reach its private port with another sandbox's token"] = partial(ask_port)
    attempts["download its file with another sandbox's signature"] = partial(sign)
    for name, attempt in attempts.items():
        yield Check(name, partial(attempt, stranger), partial(attempt, neighbour))

    stranger.set_network({})
    extra = f"E2b-Sandbox-Id: {neighbour.id}\r\nX-Access-Token: {neighbour.token}\r\n"
    visit = ("exchange", [API, PORT], request(API, "/envs", extra=extra))
    yield Check(
        "reach it through the server, even with its token",
        partial(see, visit, text, stranger),
        lambda: found(text, probes.perform(*visit)),
    )
