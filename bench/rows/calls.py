"""Each feature through each interface that has it, beside its floor."""

import os
import secrets
import shlex
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from e2b import Sandbox, Secret
from harness.images import debian, oci_archive
from harness.s3 import MINIO

from bench import host
from bench.cluster import stores
from bench.context import Context
from bench.errors import require
from bench.floors import ENGINE, KILL, Rig, Scenario, Step, rigged
from bench.interfaces.base import Interface
from bench.interfaces.cli import command_line
from bench.interfaces.console import browser
from bench.interfaces.javascript import javascript_sdk
from bench.interfaces.mcp import mcp
from bench.interfaces.python import python_sdk
from bench.programs import BUILD, run
from bench.results import Row
from bench.server import LIFETIME_SECONDS, Api, serving

_SDKS: dict[str, Interface] = {"Python SDK": python_sdk, "JS SDK": javascript_sdk}
_INTERPRETER = "code-interpreter-v1"
_SAME = "the same request"
_PORT = 8000
_WEB_SERVER = (
    f"require('http').createServer((_, to) => to.end('hello'.repeat(200))).listen({_PORT})"
)
_CHECKPOINT = "a checkpoint"


def _many(count: int, rounds: int, *steps: Step, unsettles: bool = False) -> Scenario:
    renamed = [replace(s, title=s.title and f"{s.title}, {count} at once") for s in steps]
    return Scenario(renamed, rounds, count, unsettles)


def _transfers(rig: Rig, name: str, size: int, count: int = 1) -> list[Step]:
    text = secrets.token_urlsafe(size)[:size]
    for n in range(count):
        rig.add_input(f"{size}-{count}-{n}", text)
    path = f"{size}-{count}-<n>"
    return [
        Step("write", path, f"write a file of {name}", _SAME),
        Step("read", path, f"read a file of {name}", _SAME, expect=text),
        Step("run", f"cat {path}", f"run a command that prints {name}", _SAME, expect=text),
        Step("run", f"rm {path}"),
    ]


def _watchers(rig: Rig) -> Iterator[Scenario]:
    """The Python SDK polls a watcher, and the JS SDK follows a stream."""
    folder, path = "watched", "watched/news"
    rig.run_in_both(f"mkdir {folder}")
    rig.add_input(path, "hello")
    start, event = "start a watcher", "write a file and get its event"
    polling = (
        Step("create_watcher", folder, start, _SAME),
        Step("write", path, event, _SAME),
        Step("poll_watcher", "", event, _SAME, expect="news"),
        Step("remove_watcher", "", "stop a watcher", _SAME),
    )
    yield Scenario(polling, 30)
    close = Step("close_watch")  # It only hangs up, and waits for nothing.
    # Apart, since a replay sends the events with the start, whose floor they would add to.
    yield Scenario([Step("open_watch", folder, start, _SAME), close], 30)
    arrival = Step("write_watched", path, event, _SAME)
    yield Scenario([Step("open_watch", folder), arrival, close], 30)


def _in_a_sandbox(rig: Rig, many: int) -> Iterator[Scenario]:
    rig.run_in_both(
        f"node -e {shlex.quote(_WEB_SERVER)} >/dev/null 2>&1 & "
        f"until (: </dev/tcp/127.0.0.1/{_PORT}) 2>/dev/null; do sleep 0.05; done"
    )
    main = (
        Step("info", title="get a sandbox's info", expect=rig.sandbox.sandbox_id),
        Step("run", "true", "run `true`", _SAME),
        Step("fetch", str(_PORT), "request 1 kB from a port", _SAME, expect="hello" * 200),
    )
    others = (Step("set_timeout", title="set the timeout"), Step("metrics", title="get metrics"))
    yield from (Scenario([step], 50) for step in (*main, *others))
    for name, size, rounds in (("1 kB", 10**3, 30), ("1 MB", 10**6, 10), ("10 MB", 10**7, 5)):
        yield Scenario(_transfers(rig, name, size), rounds)
    for count in (100, 1000):
        rig.run_in_both(f"mkdir {count} && touch {count}/file-{{1..{count}}}")
        title = f"list a folder of {count:,}"
        yield Scenario([Step("list_folder", str(count), title, _SAME, f"file-{count}")], 10)
    keys = [Step("press", "%"), Step("press", "^", "a key's echo in a terminal", _SAME)]
    yield Scenario([Step("open_terminal"), *keys, Step("close_terminal")], 20)
    yield from _watchers(rig)
    yield from (_many(many, 3, step) for step in main)
    yield _many(many, 3, *_transfers(rig, "1 kB", 10**3, many)[:2])


def _lifecycle(many: int) -> Iterator[Scenario]:
    kill = replace(KILL, title="kill")
    for steps in (
        [Step("create", title="create from the pool"), kill],
        [Step("fork", "1", "fork", f"{_CHECKPOINT} and a restore"), KILL],
        [Step("pause", "", "pause", _CHECKPOINT), Step("resume", title="resume, still in memory")],
        [
            Step("snapshot", "", "snapshot", _CHECKPOINT),
            Step("rollback", "<made>", "roll back", "a restore"),
            Step("delete_snapshot", "<made>"),
        ],
    ):
        yield Scenario(steps, 3, unsettles=True)
    restores = f"as many restores, {host.AT_ONCE} at a time"
    yield _many(many, 1, Step("create", "", "create", restores), kill, unsettles=True)


def _templates(rig: Rig, server: Api) -> Iterator[Scenario]:
    name, archive = "bench-app", server.folder.with_name("image.tar")
    archive.write_bytes(oci_archive(debian()))
    run(BUILD / "berth", "image", "load", "--env-file", server.folder / "env", "debian", archive)
    rig.add_input(f"{name}/main.sh", "echo hello\n")
    rig.add_input(f"{name}/Dockerfile", "FROM debian\nCOPY main.sh /app/\nRUN bash /app/main.sh\n")
    rebuild = Step("build_template", name, "rebuild an unchanged template")
    rig.prepare(rebuild)  # A replay of a first build would make its client sleep between polls.
    for step in (
        Step("list_templates", title="list templates", expect=name),
        Step("template_exists", name, "see that a template exists", expect="true"),
        rebuild,
    ):
        yield Scenario([step], 20)


def _secrets(server: Api) -> Iterator[Scenario]:
    os.environ.update(server.env)
    names = [Secret.create(f"kept-{n}", "a value").name for n in range(10)]
    yield Scenario([Step("list_secrets", title=f"list {len(names)} secrets", expect=names[-1])], 20)
    yield Scenario(
        [Step(f"{verb}_secret", "new", f"{verb} a secret") for verb in ("set", "delete")], 20
    )


def _single_machine(context: Context, many: int) -> Iterator[Row]:
    with serving(ENGINE) as server:
        with rigged(context, server) as rig:
            for name, interface in {**_SDKS, "Command line": command_line, "MCP": mcp}.items():
                rig.add(name, interface)
            # The guest is saved while it still holds next to nothing.
            for scenario in _lifecycle(many):
                yield from rig.compare(scenario)
            for scenario in _in_a_sandbox(rig, many):
                yield from rig.compare(scenario)

        with browser() as console, rigged(context, server) as rig:
            for name, interface in {**_SDKS, "Command line": command_line}.items():
                rig.add(name, interface)
            for scenario in chain(_secrets(server), _templates(rig, server)):
                yield from rig.compare(scenario)
            rig.add("Console, from opening it to its first page", console)
            ids = [rig.sandbox.sandbox_id]
            for count in sorted({10, many}):
                os.environ.update(server.env)
                while len(ids) < count:
                    ids.append(Sandbox.create(timeout=LIFETIME_SECONDS).sandbox_id)
                server.rest()
                step = Step("list", str(count), f"list {count} sandboxes", expect=ids[-1])
                yield from rig.compare(Scenario([step], 7))


def _interpreter(context: Context) -> Iterator[Row]:
    with (
        serving(ENGINE, "--pool-size=0") as server,
        rigged(context, server, _INTERPRETER, 1024) as rig,
    ):
        services = "/usr/lib/berth/interpreter"
        rig.bare.call("run", [f"sudo {services}/start >/dev/null 2>&1 &"])
        rig.bare.call("run", [f"until sudo {services}/ready; do sleep 0.1; done"])
        for name, interface in {**_SDKS, "MCP": mcp}.items():
            rig.add(name, interface)
        server.rest()
        step = Step("run_code", "111 * 111", "run a line of Python", _SAME, expect="12321")
        yield from rig.compare(Scenario([step], 30))


def _cluster(context: Context, many: int) -> Iterator[Row]:
    with (
        stores(context.scratch) as shared,
        serving(ENGINE, "--pool-size=0", *shared.options_for("a")) as owner,
        rigged(context, owner) as rig,  # While there is no other node to take its sandbox.
        serving(ENGINE, "--pool-size=0", *shared.options_for("b")) as other,
    ):
        rig.add("Python SDK through another node", python_sdk, through=other)
        for scenario in _in_a_sandbox(rig, many):
            yield from rig.compare(scenario)


def measure(context: Context) -> Iterator[Row]:
    """each feature through the SDKs, command line, MCP, console and a cluster, beside its floor"""
    require(MINIO.exists(), f"the cluster rows need {MINIO}, which needs micromamba in PATH")
    many = 10 if context.quick else 100
    yield from _single_machine(context, many)
    yield from _interpreter(context)
    yield from _cluster(context, many)
