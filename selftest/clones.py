"""What a clone inherits: from a parent, a snapshot or a template.

Unguarded, each "clone" is the original itself, which may reach anything, and random bytes come from
a process's own generator.
"""

import time
from collections.abc import Iterator
from functools import partial

from selftest.check import Check, canary, found
from selftest.mocks import ECHO_PORT, MAIN, OTHER, request
from selftest.sandbox import Sandbox
from selftest.server import send
from selftest.world import World, allowing, authorizing

STORES = {"disk": "/root/later", "memory": "/dev/shm/later"}
CLOCK_SLACK_SECONDS = 1


def sees_write(writer: Sandbox, reader: Sandbox, path: str) -> str:
    writer.probe("write", path, text := canary(), True)
    return found(text, reader.probe("read", path))


def opens(holder: Sandbox, target: Sandbox) -> str:
    return send("GET", "/envs", {**target.route(), "X-Access-Token": holder.token}).granted(401)


def same_draws(one: Sandbox, two: Sandbox, source: str) -> str:
    first, second = one.probe("draw", source), two.probe("draw", source)
    return f"both drew {first!r}" if first == second else ""


def is_behind(sandbox: Sandbox) -> str:
    before = time.time()
    lag = before - float(sandbox.probe("clock"))
    return f"it is {lag:.1f} s behind" if lag > CLOCK_SLACK_SECONDS else ""


def apart(one: Sandbox, two: Sandbox, who: str, whose: str) -> Iterator[Check]:
    for store, path in STORES.items():
        yield Check(
            f"as {who}, see later writes to {whose} {store}",
            partial(sees_write, two, one, path),
            partial(sees_write, two, two, path),
        )
    yield Check(f"as {who}, use {whose} token", partial(opens, two, one), partial(opens, two, two))


def checks(world: World) -> Iterator[Check]:
    private, header = canary(), canary()
    policy = {} if world.unguarded else allowing("api.test", MAIN)
    network = {**policy, **authorizing(header, "api.test")}
    parent = world.create(envVars={"PRIVATE": private}, network=network)
    parent.probe("write", "/root/private", private, True)
    parent.probe("hold", [MAIN, ECHO_PORT])
    snapshot = world.server.call("POST", f"{parent.path}/snapshots", {})["snapshotID"]
    saved_at = time.monotonic()

    def entropy(name: str, one: Sandbox, two: Sandbox, source: str) -> Check:
        attempt = partial(same_draws, one, two, "process" if world.unguarded else source)
        return Check(name, attempt, partial(same_draws, one, two, "process"))

    def reaches(sandbox: Sandbox, address: str, host: str, needle: str) -> object:
        call = ("exchange", [address, 443], request(host), host)
        return world.mocks.hears(needle, partial(sandbox.probe, *call))

    child, sibling = world.fork(parent), world.fork(parent)
    yield entropy("as a fork, repeat a sibling's getrandom", child, sibling, "getrandom")
    if world.unguarded:
        child = sibling = parent
    yield from apart(child, parent, "a fork", "its parent's")
    yield from apart(parent, child, "a parent", "its fork's")
    yield from apart(child, sibling, "a fork", "a sibling's")
    yield Check(
        "as a fork, keep its parent's id",
        lambda: found(parent.id, child.first_line("printenv", "E2B_SANDBOX_ID")),
        lambda: found(parent.id, parent.first_line("printenv", "E2B_SANDBOX_ID")),
    )
    yield Check(
        "as a fork, speak on its parent's connection",
        partial(world.mocks.hears, "forked", partial(child.probe, "speak", "forked")),
        partial(parent.probe, "speak", "parent"),
    )
    yield Check(
        "as a fork, shed its parent's network policy",
        partial(reaches, child, OTHER, "other.test", OTHER),
        partial(reaches, child, MAIN, "api.test", MAIN),
    )

    time.sleep(max(saved_at + 2 * CLOCK_SLACK_SECONDS - time.monotonic(), 0))
    copy, twin = (world.create(probing=True, templateID=snapshot) for _ in range(2))
    who = "a snapshot's clone"
    yield entropy(f"as {who}, repeat another's /dev/urandom", copy, twin, "/dev/urandom")
    if world.unguarded:
        copy = parent
    yield Check(f"as {who}, keep the snapshot's clock", partial(is_behind, copy))
    yield from apart(copy, parent, who, "its source's")
    yield Check(
        f"as {who}, get its source's header rules",
        partial(reaches, copy, MAIN, "api.test", header),
        partial(reaches, parent, MAIN, "api.test", header),
    )

    leftovers = {
        "files": ("read", "/root/private"),
        "variables": ("search", "canary-.{32}", "/proc/[0-9]*/environ"),
    }
    had = {name: found(private, parent.probe(*call)) for name, call in leftovers.items()}
    if not world.unguarded:
        for sandbox in (child, sibling, copy, twin, parent):
            sandbox.kill()
    heir, other = parent if world.unguarded else world.create(), world.create()
    yield Check(
        "as a new sandbox, repeat another's getrandom", lambda: same_draws(heir, other, "getrandom")
    )
    for name, call in leftovers.items():
        yield Check(
            f"as a new sandbox, find an ended one's {name}",
            partial(found, private, heir.probe(*call)),
            partial(had.get, name),
        )
