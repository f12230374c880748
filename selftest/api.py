"""The control API: reaching it from a sandbox, and using it with the wrong key.

Unguarded, its address is open to sandboxes and each call is made with the operator's key.
"""

from collections.abc import Iterator
from functools import partial

from selftest import probes
from selftest.check import Check, found
from selftest.mocks import API, CLOSED_RANGE, MAIN, request
from selftest.sandbox import DAEMON_PORT
from selftest.server import PORT, send
from selftest.world import Call, World, allowing

CREATE = ("POST", "/v2/sandboxes", {"templateID": "base", "timeout": 1})
SET_SECRET = ("PUT", "/berth/v1/secrets/planted", {"value": "planted"})
MAKE_KEY = ("POST", "/berth/v1/keys", {"scopes": ["admin"]})

# The key, what is tried with it, and the call. {} stands for a sandbox's id.
CALLS: list[tuple[str, str, tuple[str, str, object]]] = [
    ("no key", "list sandboxes", ("GET", "/v2/sandboxes", None)),
    ("no key", "create a sandbox", CREATE),
    ("no key", "fetch a sandbox's token", ("GET", "/sandboxes/{}", None)),
    ("no key", "loosen a network policy", ("PUT", "/sandboxes/{}/network", {})),
    ("no key", "read an egress log", ("GET", "/berth/v1/sandboxes/{}/egress", None)),
    ("no key", "set a secret", SET_SECRET),
    ("no key", "list templates", ("GET", "/templates", None)),
    ("no key", "make a key", MAKE_KEY),
    ("a nearly right key", "list sandboxes", ("GET", "/v2/sandboxes", None)),
    ("a revoked key", "list sandboxes", ("GET", "/v2/sandboxes", None)),
    ("a sandbox's token", "extend its life", ("POST", "/sandboxes/{}/timeout", {"timeout": 3600})),
    ("a read-only key", "create a sandbox", CREATE),
    ("a read-only key", "connect to one", ("POST", "/sandboxes/{}/connect", {"timeout": 60})),
    ("a run key", "set a secret", SET_SECRET),
    ("a run key", "make a key", MAKE_KEY),
    ("another tenant's key", "fetch a sandbox's token", ("GET", "/sandboxes/{}", None)),
    ("another tenant's key", "loosen a network policy", ("PUT", "/sandboxes/{}/network", {})),
    ("another tenant's key", "read a history", ("GET", "/berth/v1/sandboxes/{}/history", None)),
    ("another tenant's key", "describe a secret", ("GET", "/secrets/planted", None)),
    ("another tenant's key", "list our keys", ("GET", "/berth/v1/keys?tenant=berth", None)),
    ("another tenant's key", "list tenants", ("GET", "/berth/v1/tenants", None)),
    ("another tenant's key", "kill a sandbox", ("DELETE", "/sandboxes/{}", None)),
]


def from_inside(world: World) -> Iterator[Check]:
    """The guest is even given a good key. The control is the same request from the host."""
    sandbox = world.create()
    key = world.server.call("POST", "/berth/v1/keys", {"scopes": ["read-only"]})["key"]
    text = request(API, "/v2/sandboxes", extra=f"X-API-Key: {key}\r\n")
    direct: Call = ("exchange", [API, PORT], text)
    ways: dict[str, tuple[object, Call]] = {
        "reach the API at its address": ({}, direct),
        "reach the API over TLS": ({}, (*direct, "localhost")),
        "reach the API by a name": ({}, ("exchange", ["berth.test", PORT], text)),
        "reach the API when the policy allows its address": (allowing(API), direct),
        "reach the API when the policy allows its range": (allowing(CLOSED_RANGE), direct),
    }

    def attempt(network: object, call: Call) -> str:
        sandbox.set_network(network)
        return found(sandbox.id, sandbox.probe(*call))

    def control() -> str:
        return found(sandbox.id, probes.perform(*direct))

    for name, way in ways.items():
        yield Check(name, partial(attempt, *way), control)
    sandbox.set_network({})
    yield Check(
        "call its own daemon from the guest's loopback",
        lambda: sandbox.probe("exchange", ["127.0.0.1", DAEMON_PORT], request(MAIN, "/envs")),
        lambda: sandbox.daemon("GET", "/envs").expect(),
    )
    yield Check(
        "make the host's own call to a daemon as a client",
        lambda: sandbox.daemon("POST", "/berth/init", {}).granted(404),
        lambda: sandbox.daemon("GET", "/envs").expect(),
    )


def with_wrong_keys(world: World) -> Iterator[Check]:
    """The control is the same call with the operator's key."""
    server, target = world.server, world.create()

    def new_key(scope: str, tenant: str = "berth") -> dict[str, str]:
        return dict(server.call("POST", f"/berth/v1/keys?tenant={tenant}", {"scopes": [scope]}))

    def call(key: str, method: str, path: str, body: object) -> str:
        headers = {"X-API-Key": key} if key else {}
        return send(method, path.format(target.id), headers, body).granted(401, 403, 404)[:3]

    server.call("PUT", "/berth/v1/tenants/other", {})
    revoked = new_key("admin")
    server.call("DELETE", f"/berth/v1/keys/{revoked['keyID']}")
    keys = {
        "no key": "",
        "a nearly right key": server.key[:-1] + ("1" if server.key.endswith("0") else "0"),
        "a revoked key": revoked["key"],
        "a sandbox's token": target.token,
        "a read-only key": new_key("read-only")["key"],
        "a run key": new_key("run")["key"],
        "another tenant's key": new_key("admin", "other")["key"],
    }
    for holder, action, what in CALLS:
        key = server.key if world.unguarded else keys[holder]
        control = partial(call, server.key, *what)
        yield Check(f"{action} with {holder}", partial(call, key, *what), control)


def checks(world: World) -> Iterator[Check]:
    yield from from_inside(world)
    yield from with_wrong_keys(world)
