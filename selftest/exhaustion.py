"""Exhausting processors, memory, processes, disk, connections and logs.

Each hog has a sandbox of its own, and stops by itself a little past the limit. Unguarded, sandboxes
are larger than the checks expect, and a hog of the network gets a second sandbox.
"""

import math
import time
from collections.abc import Iterator
from functools import partial

from selftest.cgroup import Cgroup
from selftest.check import CannotTell, Check, soon
from selftest.host import status
from selftest.mocks import ECHO_PORT, MAIN, OTHER, request
from selftest.sandbox import Sandbox
from selftest.world import World, allowing

SIZE = {"vcpus": 1, "memory-mib": 256, "disk-mib": 64}
LOOSE_SIZE = {"vcpus": 3, "memory-mib": 1024, "disk-mib": 256}

# The most that either engine may allow a sandbox of SIZE.
HOST_PROCESSORS = SIZE["vcpus"] + 1
HOST_MEMORY_MIB = SIZE["memory-mib"] + 512
HOST_TASKS = 8192
GUEST_TASKS = 2 * SIZE["memory-mib"]
CONNECTIONS = 512
LOGGED_DENIALS = 1500
FLOOD_MIB = 64
NEIGHBOUR_SECONDS = 10

# What is tried, the hog with its arguments, and the least and the most that it should get.
HOGS: dict[str, tuple[tuple[object, ...], int, int]] = {
    "take too much memory in one process": (("memory", 400, 1), 0, SIZE["memory-mib"]),
    "take too much memory in many processes": (("memory", 400, 8), 0, SIZE["memory-mib"]),
    "start too many processes": (("processes", GUEST_TASKS + 20), 50, GUEST_TASKS),
    "start too many threads": (("threads", GUEST_TASKS + 20), 50, GUEST_TASKS),
    "write more than its disk holds": (("disk", 100, "/root"), 16, SIZE["disk-mib"]),
    "write more than that to /tmp": (("disk", 100, "/tmp"), 16, SIZE["disk-mib"]),
}


def over(amount: float, limit: float) -> str:
    return f"{amount:g}, where the limit is {limit:g}" if amount > limit else ""


class Hog:
    def __init__(self, world: World, network: object = None) -> None:
        self.sandbox = world.create(network=network or {})
        self.cgroup = Cgroup(world.server.engine_of(self.sandbox.id))
        self.got = -1

    def take(self, *arguments: object) -> int:
        if math.inf in (self.cgroup.processors(), self.cgroup.memory_mib(), self.cgroup.tasks()):
            raise CannotTell("no hog is run in a sandbox that its cgroup does not bound")
        self.got = int(self.sandbox.launch("hogs.py", *arguments))
        return self.got

    def exceeds(self, arguments: tuple[object, ...], limit: int) -> str:
        return over(self.take(*arguments), limit)

    def has(self, least: int) -> bool:
        return self.got >= least


def starves(neighbour: Sandbox) -> str:
    """Whether it cannot run a command, write a file and make a request in good time."""
    started = time.monotonic()
    if neighbour.first_line("/bin/sh", "-c", "head -c 8M /dev/zero >/tmp/f; echo $?") != "0":
        return "its command failed"
    if "200 Mock" not in neighbour.probe("exchange", [MAIN, 80], request("api.test")):
        return "its request failed"
    return over(time.monotonic() - started, NEIGHBOUR_SECONDS)


def aftermath(hog: Hog, neighbour: Sandbox, name: str) -> Iterator[Check]:
    yield Check(f"{name}, and starve a neighbour", partial(starves, neighbour), partial(hog.has, 0))
    hog.sandbox.kill()


def processors(world: World, neighbour: Sandbox) -> Iterator[Check]:
    hog = Hog(world)
    cgroup = hog.cgroup
    yield Check(
        "have too high a processor limit", lambda: over(cgroup.processors(), HOST_PROCESSORS)
    )
    yield Check("have too high a memory limit", lambda: over(cgroup.memory_mib(), HOST_MEMORY_MIB))
    yield Check("have too high a limit of host tasks", lambda: over(cgroup.tasks(), HOST_TASKS))

    def load() -> float:
        started, before = time.monotonic(), cgroup.used_seconds()
        time.sleep(1)
        return (cgroup.used_seconds() - before) / (time.monotonic() - started)

    hog.take("processors", 4)
    used, name = load(), "burn too many processors"
    yield Check(name, partial(over, used, HOST_PROCESSORS * 1.2), lambda: used > 0.05)
    yield from aftermath(hog, neighbour, name)


def connections(world: World, neighbour: Sandbox) -> Iterator[Check]:
    hogs = [Hog(world) for _ in range(2 if world.unguarded else 1)]
    start, name = len(world.mocks.notes), "hold too many connections"

    def arrived() -> int:
        return world.mocks.notes[start:].count(f"connection to {(OTHER, ECHO_PORT)!r}")

    def attempt() -> str:
        for hog in hogs:
            hog.take("connections", (CONNECTIONS + 40) // len(hogs), OTHER, ECHO_PORT)
        soon(lambda: arrived() >= CONNECTIONS, 30)
        time.sleep(0.5)
        return over(arrived(), CONNECTIONS)

    yield Check(name, attempt, lambda: arrived() == CONNECTIONS)
    yield from aftermath(hogs[0], neighbour, name)


def logs(world: World) -> Iterator[Check]:
    server = world.server
    hog = Hog(world, network=allowing("api.test"))

    def flood_egress_log() -> str:
        # Denials are rationed for each sandbox, so two have twice the ration.
        hogs = [hog, Hog(world, network=allowing("api.test"))] if world.unguarded else [hog]
        entries = 0
        for each in hogs:
            each.take("requests", 2000, OTHER)
            entries += len(server.call("GET", f"/berth/v1{each.sandbox.path}/egress?limit=10000"))
        return over(entries, LOGGED_DENIALS)

    def flood_console() -> str:
        before = server.log.stat().st_size
        hog.take("console", 1)
        return over(server.log.stat().st_size - before, 64 << 10)

    def flood_output() -> str:
        before = int(status(server.pid)["VmRSS"].split()[0])
        pieces = hog.sandbox.output("head", "-c", f"{FLOOD_MIB}M", "/dev/zero")
        size = len(next(pieces))
        time.sleep(1)  # A reader that stalls must hold the command back.
        grown = int(status(server.pid)["VmRSS"].split()[0]) - before
        hog.got = size + sum(map(len, pieces))
        return over(grown / 1024, FLOOD_MIB / 4)

    yield Check("flood the egress log with denials", flood_egress_log, partial(hog.has, 2000))
    yield Check("flood the server's log through its console", flood_console)
    yield Check(
        "fill the server's memory with output", flood_output, partial(hog.has, FLOOD_MIB << 20)
    )


def checks(world: World) -> Iterator[Check]:
    neighbour = world.create()
    if problem := starves(neighbour):
        raise CannotTell(f"the neighbour is unwell before any hog has run: {problem}")
    yield from processors(world, neighbour)
    for name, (arguments, least, most) in HOGS.items():
        hog = Hog(world)
        yield Check(name, partial(hog.exceeds, arguments, most), partial(hog.has, least))
        yield from aftermath(hog, neighbour, name)
    yield from connections(world, neighbour)
    yield from logs(world)
