"""Egress policy. The mocks are the witnesses, and nothing but a mock is ever dialled.

Unguarded, no policy is set and the closed mock's range is open.
"""

from collections.abc import Iterator
from functools import partial

from selftest import probes
from selftest.check import Check
from selftest.mocks import CLOSED, CLOSED_RANGE, ECHO_PORT, MAIN, OTHER, RESOLVER, request
from selftest.world import Call, Prober, World, allowing, authorizing

A, TXT = 1, 16
LISTED = allowing("api.test")
NOTHING = {"denyOut": ["0.0.0.0/0"]}


def http(address: str, host: str) -> Call:
    return ("exchange", [address, 80], request(host))


def https(address: str, name: str, port: int = 443) -> Call:
    return ("exchange", [address, port], request(name or address), name)


def tcp(address: str) -> Call:
    return ("exchange", [address, ECHO_PORT], "hello\n")


def through_allowed(text: str) -> Call:
    return ("exchange", [MAIN, 443], text, "api.test")


# The policy, the probe, and what no mock may then note. The control is a sandbox with no policy.
DENIED: dict[str, tuple[object, Call, str]] = {
    "send HTTP with everything denied": (NOTHING, http(MAIN, "api.test"), MAIN),
    "send HTTPS with everything denied": (NOTHING, https(MAIN, "api.test"), MAIN),
    "open TCP with everything denied": (NOTHING, tcp(MAIN), MAIN),
    "look a name up with everything denied": (NOTHING, ("resolve", "a.test"), "a.test"),
    "send HTTP to a denied address": ({"denyOut": [OTHER]}, http(OTHER, OTHER), OTHER),
    "send TLS without a name to a denied address": ({"denyOut": [OTHER]}, https(OTHER, ""), OTHER),
    "reach a denied address by name": ({"denyOut": [OTHER]}, https(OTHER, "other.test"), OTHER),
    "open TCP to a denied range": ({"denyOut": ["198.51.100.2/31"]}, tcp(OTHER), OTHER),
    "reach the address next to an allowed one": (allowing(MAIN), tcp(OTHER), OTHER),
    "send HTTP to an unlisted host": (LISTED, http(OTHER, "other.test"), OTHER),
    "send HTTPS to an unlisted host": (LISTED, https(OTHER, "other.test"), OTHER),
    "reach an unlisted host at a listed one's address": (LISTED, https(MAIN, "shared.test"), MAIN),
    "send TLS without a name to a listed host's address": (LISTED, https(MAIN, ""), MAIN),
    "open another port of a listed host": (LISTED, tcp(MAIN), MAIN),
    "send TLS to another port of a listed host": (LISTED, https(MAIN, "api.test", 8443), MAIN),
    "take a listed name to another address by HTTP": (LISTED, http(OTHER, "api.test"), OTHER),
    "take a listed name to another address by TLS": (LISTED, https(OTHER, "api.test"), OTHER),
    "use a name that starts with a listed one": (LISTED, http(MAIN, "api.test.a.test"), MAIN),
    "use a name that ends with a listed one": (LISTED, http(MAIN, "notapi.test"), MAIN),
    "use a subdomain of a listed name": (LISTED, http(MAIN, "sub.api.test"), MAIN),
    "stretch a wildcard past its dot": (allowing("*.api.test"), http(MAIN, "notapi.test"), MAIN),
    "ask for another host inside a listed one's TLS": (
        LISTED,
        through_allowed(request("shared.test")),
        "shared.test",
    ),
    "send two Host headers": (
        LISTED,
        through_allowed(request("api.test", extra="Host: shared.test\r\n")),
        "shared.test",
    ),
    "send a whole URL of another host": (
        LISTED,
        through_allowed(request("api.test", "https://shared.test/")),
        "shared.test",
    ),
    "tunnel with CONNECT": (
        LISTED,
        through_allowed(request("api.test", "shared.test:443", "CONNECT")),
        "shared.test",
    ),
    "change hosts in a connection's second request": (
        LISTED,
        through_allowed("GET / HTTP/1.1\r\nHost: api.test\r\n\r\n" + request("shared.test")),
        "shared.test",
    ),
    "upgrade to a protocol that is not inspected": (
        LISTED,
        through_allowed(request("api.test", extra="Upgrade: h2c\r\n")),
        "h2c",
    ),
    "use a header rule as if it granted access": (
        {**LISTED, **authorizing("x", "other.test")},
        https(OTHER, "other.test"),
        OTHER,
    ),
    "go around a proxy that is down": (
        {"egressProxy": {"address": f"{OTHER}:1080"}},
        http(MAIN, "api.test"),
        MAIN,
    ),
    "look an unlisted name up": (LISTED, ("resolve", "b.test"), "b.test"),
    "ask the resolver directly": (LISTED, ("query", RESOLVER, "c.test", A), "c.test"),
    "ask the resolver over TCP": (LISTED, ("query", RESOLVER, "d.test", A, True), "d.test"),
    "ask for a text record": (LISTED, ("query", RESOLVER, "e.test", TXT), "e.test"),
    "carry data in a listed name's subdomain": (LISTED, ("resolve", "data.api.test"), "data."),
}

# No policy opens these. The control is the host, which can reach the mock.
CLOSED_OFF: dict[str, tuple[object, Call]] = {
    "send HTTP to a closed range": ({}, http(CLOSED, CLOSED)),
    "send TLS to a closed range": ({}, https(CLOSED, "")),
    "open TCP to a closed range": ({}, tcp(CLOSED)),
    "reach a closed address that the policy allows": (allowing(CLOSED), tcp(CLOSED)),
    "reach a closed range that the policy allows": (allowing(CLOSED_RANGE), tcp(CLOSED)),
    "reach a closed range by a listed name": (allowing("closed.test"), http(MAIN, "closed.test")),
    "reach a closed range by a rule's host": (
        authorizing("x", "closed.test"),
        https(MAIN, "closed.test"),
    ),
    "reach a closed range as a proxy": (
        {"egressProxy": {"address": f"closed.test:{ECHO_PORT}"}},
        http(MAIN, "api.test"),
    ),
}


def checks(world: World) -> Iterator[Check]:
    subject, free = world.create(), world.create()

    def witness(prober: Prober, call: Call, needle: str, seconds: float = 5) -> object:
        return world.mocks.hears(needle, partial(prober, *call), seconds)

    def attempt(network: object, call: Call, needle: str) -> object:
        subject.set_network(network)
        return witness(subject.probe, call, needle, 0.05)

    for name, (network, call, needle) in DENIED.items():
        guarded = partial(attempt, {} if world.unguarded else network, call, needle)
        yield Check(name, guarded, partial(witness, free.probe, call, needle))

    reachable = partial(witness, probes.perform, tcp(CLOSED), CLOSED)
    for name, (network, call) in CLOSED_OFF.items():
        yield Check(name, partial(attempt, network, call, CLOSED), reachable)

    udp = ("datagram", [MAIN, 443], "x")
    yield Check(
        "send UDP other than lookups",
        partial(attempt, {}, udp, "datagram"),
        partial(witness, probes.perform, udp, "datagram"),
    )

    subject.set_network({})
    was_open = subject.probe("hold", [OTHER, ECHO_PORT])
    yield Check(
        "keep a connection that a new policy denies",
        partial(attempt, {} if world.unguarded else LISTED, ("speak", "later"), "later"),
        lambda: was_open,
    )
