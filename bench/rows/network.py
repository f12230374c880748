"""A guest's outbound traffic. Every side has the same client, in the same guest.

Berth dials an upstream over loopback. What it is compared with sits in the sandbox's own slot,
where the guest's packets arrive: a copy of that upstream, and mitmproxy, which dials the copy.
"""

import os
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from e2b import CommandExitException, Sandbox, Secret

from bench import host, mitmproxy
from bench.context import Context
from bench.errors import BenchError
from bench.results import FLAT, Figure, Row, Target
from bench.server import LIFETIME_SECONDS, Server, serving
from bench.upstream import ADDRESS, GATEWAY, HOST, KEY, Upstream

_CLIENT = "/home/user/traffic"
_MOCK_CA = "/home/user/ca.pem"
_SYSTEM_CAS = "/etc/ssl/certs/ca-certificates.crt"
_DIRECTIONS = ("download", "upload")
_CONNECTIONS = 8
_SMALL_MB = 20
_STALL_MS = 100
_FIVEFOLD = Target("5x its rate", at_least=5)


@dataclass(frozen=True)
class _Route:
    name: str
    address: tuple[str, int]
    ca: str = ""  # Empty for plain TCP.
    host: str = HOST
    key: str = KEY  # What the client sends.
    echo: str = KEY  # What it must get back, where the upstream repeats the key.


_RELAYED = _Route("Berth", (ADDRESS, 8080), host=ADDRESS)
_BARE = _Route("bare listener", (GATEWAY, 8080), host=ADDRESS)
_OPENED = _Route("Berth", (ADDRESS, 443), _SYSTEM_CAS, key="dummy", echo="*" * len(KEY))
_DIRECT = _Route("no proxy", (GATEWAY, 8443), _MOCK_CA)
_MITMPROXY = _Route("mitmproxy", (GATEWAY, 9443), _MOCK_CA, key="dummy")


@dataclass(frozen=True)
class _Guest:
    context: Context
    server: Server
    sandbox: Sandbox

    def run(self, route: _Route, job: str, *arguments: object) -> list[float]:
        """Runs a job of traffic.cc, which times itself."""
        words = (_CLIENT, job, *route.address, route.key, route.ca, route.host, route.echo)
        command = shlex.join(map(str, (*words, *arguments)))
        try:
            output = self.sandbox.commands.run(command, timeout=120).stdout
        except CommandExitException as error:
            why = (error.stdout + error.stderr)[-300:].strip()
            raise BenchError(f"{job} with {route.name} failed: {why}") from None
        return list(map(float, output.split()))

    def in_turns(
        self, routes: Sequence[_Route], turns: int, job: str, *arguments: object
    ) -> dict[_Route, list[float]]:
        samples: dict[_Route, list[float]] = {route: [] for route in routes}
        self.context.quiet.wait()
        for turn in range(1 + (1 if self.context.quick else turns)):
            # No side always runs in another's wake.
            for route in reversed(routes) if turn % 2 else routes:
                taken = self.run(route, job, *arguments)
                if turn:  # The first only warms the caches.
                    samples[route] += taken
        return samples

    def rates(
        self, routes: Sequence[_Route], turns: int, job: str, *arguments: object
    ) -> dict[_Route, Figure]:
        unit = "MB/s" if job in _DIRECTIONS else "/s"
        return {
            route: Figure(route.name, self.server.engine, unit, samples)
            for route, samples in self.in_turns(routes, turns, job, *arguments).items()
        }

    def times(self, turns: int, job: str, *arguments: object) -> tuple[Figure, Figure]:
        """On an opened connection, and with no proxy."""
        seconds = self.in_turns((_OPENED, _DIRECT), turns, job, *arguments)
        ours, theirs = (Figure.of_seconds(r.name, self.server.engine, seconds[r]) for r in seconds)
        return ours, theirs


@contextmanager
def _guest(context: Context, upstream: Upstream, options: Sequence[str]) -> Iterator[_Guest]:
    """The only sandbox of a new server, with a rule that adds KEY for HOST."""
    with serving(context.engine, "--pool-size", "0", "--spare-slots", "0", *options) as server:
        os.environ.update(server.env)
        headers = {"X-Api-Key": Secret.fill(Secret.create("bench", KEY))}
        sandbox = Sandbox.create(
            timeout=LIFETIME_SECONDS,
            network={"rules": {HOST: [{"transform": {"headers": headers}}]}},
        )
        sandbox.files.write(_CLIENT, upstream.program.read_bytes())
        sandbox.files.write(_MOCK_CA, upstream.authority.read_bytes())
        sandbox.commands.run(f"chmod +x {_CLIENT}")
        server.settle(in_use=1)
        yield _Guest(context, server, sandbox)


def _relay_rows(guest: _Guest) -> Iterator[Row]:
    megabytes = 50 if guest.context.quick else 400
    for direction in _DIRECTIONS:
        rates = guest.rates((_RELAYED, _BARE), 9, direction, megabytes, 0)
        target = Target("90% of its rate", at_least=0.9)
        yield Row(f"Plain TCP: {megabytes} MB {direction}", rates[_RELAYED], rates[_BARE], target)


def _interception_rows(guest: _Guest) -> Iterator[Row]:
    routes = [_OPENED, _DIRECT, *([_MITMPROXY] if guest.context.mitmproxy else [])]
    megabytes, seconds = (20, 0.3) if guest.context.quick else (100, 1)
    jobs = {
        f"1 kB replies on {_CONNECTIONS} connections": ("rate", _CONNECTIONS, seconds),
        **{f"{megabytes} MB {direction}": (direction, megabytes, 0) for direction in _DIRECTIONS},
    }
    why = "the comparisons with mitmproxy need its mitmdump, named with --mitmproxy."
    for name, job in jobs.items():
        what = f"HTTPS with a secret: {name}"
        rates = guest.rates(routes, 5, *job)
        theirs = rates.get(_MITMPROXY)
        yield Row(what, rates[_OPENED], theirs, _FIVEFOLD, skipped="" if theirs else why)
        yield Row(f"{what}, beside the ceiling", rates[_OPENED], rates[_DIRECT])


def _delay_rows(guest: _Guest) -> Iterator[Row]:
    ours, theirs = guest.times(5, "requests", 200 if guest.context.quick else 1000)
    yield Row("HTTPS with a secret: one request on an open connection", ours, theirs)
    yield Row(
        "HTTPS with a secret: time added to that request",
        Figure(ours.name, ours.engine, "ms", [ours.median - theirs.median]),
        target=Target("under 0.5 ms", under=0.5),
    )
    yield Row(
        "HTTPS with a secret: a server-sent event, from send to receipt",
        *guest.times(5, "events", 100, *_BARE.address, KEY),
    )


def _memory_rows(guest: _Guest) -> Iterator[Row]:
    def peak(direction: str, megabytes: int) -> Figure:
        host.reset_peak_resident(guest.server.pid)
        guest.run(_OPENED, direction, megabytes, _STALL_MS)
        mib = host.peak_resident_mib(guest.server.pid)
        return Figure(f"{megabytes:,} MB", guest.server.engine, "MiB", [mib])

    # The small ones go first, or they would inherit whatever a large one made the server keep.
    small = {direction: peak(direction, _SMALL_MB) for direction in _DIRECTIONS}
    for direction in _DIRECTIONS:
        yield Row(
            f"HTTPS with a secret: peak resident of the server, {direction} to a stalling reader",
            peak(direction, 200 if guest.context.quick else 2000),
            small[direction],
            FLAT,
        )


def measure(context: Context) -> Iterator[Row]:
    """outbound TCP and HTTPS with a secret, beside no proxy and mitmproxy"""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=context.scratch)))
        upstream = Upstream(folder)
        options = stack.enter_context(upstream.reachable())
        for route in (_RELAYED, _OPENED):
            stack.enter_context(upstream.serving(route.address, tls=bool(route.ca)))
        guest = stack.enter_context(_guest(context, upstream, options))
        with closing(guest.server.only_slots_network()) as slot, slot.entered():
            for route in (_BARE, _DIRECT):
                stack.enter_context(upstream.serving(route.address, tls=bool(route.ca)))
            if context.mitmproxy:
                stack.enter_context(
                    mitmproxy.serving(
                        context.mitmproxy, folder, _MITMPROXY.address, upstream, _DIRECT.address
                    )
                )
        memory = list(_memory_rows(guest))  # While the server has carried nothing else.
        yield from _relay_rows(guest)
        yield from _interception_rows(guest)
        yield from _delay_rows(guest)
        yield from memory
