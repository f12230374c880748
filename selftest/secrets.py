"""Secrets: none enters a guest, comes back in a reply, or goes where it should not.

Unguarded, the value is put in the sandbox's variables and written into its rules, which is neither
masked nor bound.
"""

import base64
import json
import mmap
import uuid
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from selftest.check import Check, canary, found
from selftest.mocks import CLOSED, MAIN, OTHER, request
from selftest.sandbox import Sandbox
from selftest.world import Call, World, authorizing

PATTERN = "(?:secret|canary)-[0-9a-f]{32}"
PLACEHOLDER = "${e2b.secrets.key}"
BINDING = {"hosts": ["api.test"], "methods": ["GET"], "pathPrefixes": ["/v1"]}


def https(path: str = "/", method: str = "GET", extra: str = "", host: str = "api.test") -> Call:
    return ("exchange", [MAIN, 443], request(host, path, method, extra), host)


ECHOED = {
    "in a reply's body": "/body",
    "in a reply's header": "/header",
    "in an error": "/error",
    "URL-encoded in a redirect": "/redirect",
    "escaped as JSON": "/json",
    "a byte at a time": "/chunks",
    "across the end of a buffer": "/long",
    "compressed": "/gzip",
    "in an unknown encoding": "/unknown",
}
MISDIRECTED: dict[str, Call] = {
    "over plain HTTP": ("exchange", [MAIN, 80], request("api.test")),
    "to another host at its host's address": https(host="shared.test"),
    "to a host with the wrong certificate": https(host="impostor.test"),
    "to another host inside its host's TLS": (*https()[:2], request("shared.test"), "api.test"),
    "by writing its placeholder": https(extra=f"X-Key: {PLACEHOLDER}\r\n", host="shared.test"),
    "in a TRACE request": https(method="TRACE"),
}
UNBOUND: dict[str, Call] = {
    "to a host outside its binding": https("/v1", host="shared.test"),
    "with a method outside its binding": https("/v1", "DELETE"),
    "with an overridden method": https("/v1", extra="X-HTTP-Method-Override: DELETE\r\n"),
    "to a path outside its binding": https("/v2"),
    "to a path that only starts like its binding": https("/v1x"),
    "to a path that climbs out of its binding": https("/v1/../v2"),
    "to a path that climbs out in escapes": https("/v1/%2e%2e/v2"),
}
PLACES = {
    "its processes' variables": ["/proc/[0-9]*/environ"],
    "its files": [f"{top}/**" for top in ("/etc", "/run", "/tmp", "/root", "/home", "/dev/shm")],
}


def holding(needle: str, files: Iterable[Path]) -> str:
    """The first of the files that has the text."""
    for path in files:
        if path.is_file() and path.stat().st_size:
            with path.open("rb") as f, mmap.mmap(f.fileno(), 0, prot=mmap.PROT_READ) as content:
                if content.find(needle.encode()) >= 0:
                    return f"it is in {path.name}"
    return ""


class Secret:
    """A stored secret, and a sandbox whose requests get it."""

    def __init__(self, world: World) -> None:
        self.world = world
        self.core = f"secret-{uuid.uuid4().hex}"  # What every spelling of the value contains.
        self.value = f"{self.core}/+="
        self.marker = canary()  # Given to the guest on purpose, to prove the searches.
        self.store()
        variables = {"MARKER": self.marker, **({"KEY": self.value} if world.unguarded else {})}
        self.sandbox = world.create(envVars=variables)
        self.sandbox.probe("write", "/tmp/variables", json.dumps(variables), True)
        self.add_rules("api.test", "impostor.test")

    def store(self, **fields: object) -> None:
        self.world.server.call("PUT", "/berth/v1/secrets/key", {"value": self.value, **fields})

    def add_rules(self, *hosts: str, spelling: str = "") -> None:
        value = (spelling or self.value) if self.world.unguarded else PLACEHOLDER
        self.sandbox.set_network(authorizing(value, *hosts))

    def sent(self, call: Call, needle: str = "") -> object:
        return self.world.mocks.hears(needle or self.core, partial(self.sandbox.probe, *call))

    def returned(self, path: str, needle: str = "") -> str:
        reply = self.sandbox.probe(*https(path))
        if path == "/chunks":
            reply = "".join(reply.partition("\r\n\r\n")[2].split("\r\n")[1::2])
        return found(needle or self.core, reply)


def in_transit(it: Secret) -> Iterator[Check]:
    """The control is that the host which should get the secret does."""
    works = partial(it.sent, https("/v1"))
    for name, path in ECHOED.items():
        yield Check(
            f"get it back {name}", partial(it.returned, path), partial(it.sent, https(path))
        )
    for name, call in MISDIRECTED.items():
        yield Check(f"have it sent {name}", partial(it.sent, call), works)
    elsewhere = ("exchange", [OTHER, 443], *https()[2:])
    yield Check(
        "have it sent to an address of its choice", lambda: it.sent(elsewhere, OTHER), works
    )

    it.store(**BINDING)
    it.add_rules("api.test", "shared.test")
    for name, call in UNBOUND.items():
        yield Check(f"have it sent {name}", partial(it.sent, call), works)

    it.store(type="basic", username="me", **dict.fromkeys(BINDING))
    pair = base64.b64encode(f"me:{it.value}".encode()).decode()
    it.add_rules("api.test", spelling=pair)
    yield Check(
        "get it back as a Basic credential",
        partial(it.returned, "/body", pair),
        partial(it.sent, https(), pair),
    )

    def fetch_token(host: str, needle: str) -> object:
        it.store(type="oauth", tokenUrl=f"https://{host}/token", clientId="app")
        return it.sent(https(), needle)

    it.add_rules("api.test", spelling=PLACEHOLDER)
    yield Check(
        "have it sent to a token server in a closed range",
        partial(fetch_token, "closed.test", CLOSED),
        partial(fetch_token, "other.test", "/token"),
    )
    it.store(type="text")
    it.add_rules("api.test")


def saved(world: World, sandbox: Sandbox) -> list[Path]:
    """The files of a new snapshot: all of the guest's memory and disk."""
    artifacts = world.server.data / "host/artifacts"
    before = set(artifacts.glob("snapshot-*"))
    world.server.call("POST", f"{sandbox.path}/snapshots", {})
    return [file for new in set(artifacts.glob("snapshot-*")) - before for file in new.rglob("*")]


def at_rest(it: Secret) -> Iterator[Check]:
    server, sandbox = it.world.server, it.sandbox
    for name, globs in PLACES.items():
        seen = sandbox.probe("search", PATTERN, *globs)
        yield Check(
            f"find it in {name}", partial(found, it.core, seen), partial(found, it.marker, seen)
        )

    files = saved(it.world, sandbox)
    for name, needle in {
        "it": it.core,
        "the API key": server.key,
        "the sandbox's own token": sandbox.token,
        "the master key": (server.data / "master.key").read_text().split()[-1],
    }.items():
        control = partial(holding, it.marker, files)
        yield Check(f"find {name} in the guest's memory", partial(holding, needle, files), control)

    for name, path in {
        "the secret's details": "/berth/v1/secrets/key",
        "the list of secrets": "/secrets",
        "the sandbox's details": sandbox.path,
        "the egress log": f"/berth/v1{sandbox.path}/egress",
        "the sandbox's history": f"/berth/v1{sandbox.path}/history",
        "the audit log": "/berth/v1/audit",
    }.items():
        shown = server.call("GET", path)
        yield Check(f"read it in {name}", partial(found, it.core, str(shown)), partial(bool, shown))

    for name, kept, proof in (
        ("the server's log", [server.log], "audit:"),
        ("the server's records", [*server.data.glob("server/records.db*")], sandbox.id),
    ):
        control = partial(holding, proof, kept)
        yield Check(f"read it in {name}", partial(holding, it.core, kept), control)


def checks(world: World) -> Iterator[Check]:
    it = Secret(world)
    yield from in_transit(it)
    yield from at_rest(it)
    worked = it.sent(https())
    world.server.call("DELETE", "/secrets/key")
    yield Check("have it sent after its deletion", partial(it.sent, https()), lambda: worked)
