"""Rebuilding a template, and creating from a large one."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from e2b import LogEntry, Template
from e2b.template.main import TemplateClass

from bench import guest_protocol
from bench.client import Connection
from bench.context import Context
from bench.results import FLAT, Figure, Row, Target
from bench.server import LIFETIME_SECONDS, Sandbox, Server, serving

_C_FILES = 40
_FILE_MIB = 64


def _write_project(folder: Path) -> None:
    """A C library and a Python package. The names are new, so that no step is cached yet."""
    salt = os.urandom(8).hex()
    for number in range(_C_FILES):
        name = f"f{salt}_{number}"
        for path, text in (
            (
                f"native/{number}.c",
                f'#include <stdio.h>\nint {name}(void) {{ return puts(""); }}\n',
            ),
            (f"service/m{number}.py", f"def {name}() -> int:\n    return {number}\n"),
        ):
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / path).write_text(text)


def _service(folder: Path, version: int) -> TemplateClass:
    """What a small service's Dockerfile does, less the downloads."""
    return (
        Template(file_context_path=folder)
        .from_template("base")
        .set_workdir("/app")
        .copy("native", "native")
        .run_cmd("gcc -O2 -shared -fPIC -o native/libnative.so native/*.c")
        .run_cmd("python -m venv venv")
        .set_envs({"PATH": "/app/venv/bin:$PATH"})
        .copy("service", "service")
        .run_cmd("python -m compileall -q service")
        .run_cmd(f"echo {version} >service/version")
        .set_start_cmd(
            "python -m http.server 8000",
            "until curl -so /dev/null localhost:8000; do sleep 0.05; done",
        )
    )


def _build(context: Context, template: TemplateClass) -> tuple[float, int]:
    """The seconds that the SDK's call takes, and how many steps ran."""
    log: list[LogEntry] = []
    context.quiet.wait()
    started = time.perf_counter()
    Template.build(template, "service", on_build_logs=log.append)
    seconds = time.perf_counter() - started
    return seconds, sum(bool(re.match(r"\[\d+/\d+\] (?!CACHED)", e.message)) for e in log)


def _measure_rebuilds(context: Context, server: Server) -> Iterator[Row]:
    folder = context.scratch / "service"
    folder.mkdir()
    rounds = []
    for _ in range(1 if context.quick else 5):
        _write_project(folder)
        rounds.append([_build(context, _service(folder, version)) for version in (1, 1, 2)])

    first, unchanged, changed = zip(*rounds, strict=True)
    beside = Figure.of_seconds("first build", server.engine, [seconds for seconds, _ in first])
    for what, builds, steps, target in (
        ("Rebuild an unchanged template", unchanged, 0, Target("under 5%", at_most=0.05)),
        ("Rebuild after a change to the last step", changed, 1, Target("no earlier step runs")),
    ):
        seconds, ran = zip(*builds, strict=True)
        failed = "" if set(ran) == {steps} else f"{max(ran)} steps ran, not {steps}"
        figure = Figure.of_seconds("Berth", server.engine, seconds)
        yield Row(what, figure, beside, target, failed=failed)


def _create_and_run(context: Context, server: Server, template: str) -> float:
    create = server.post("/v2/sandboxes", {"templateID": template, "timeout": LIFETIME_SECONDS})
    with closing(Connection(server.address)) as connection:
        server.rest()
        context.quiet.wait()
        started = time.perf_counter()
        sandbox = Sandbox.created_by(connection.call(create))
        reply = connection.call(guest_protocol.start(sandbox.headers, "/bin/true"))
        seconds = time.perf_counter() - started
    guest_protocol.output_of(reply)
    server.kill(sandbox.id)
    return seconds


def _build_large(context: Context) -> int:
    mib = 256 if context.quick else 3072
    # Random, so that it can be neither compressed nor shared. The size is that of `base`.
    fill = f"head -c {mib}M /dev/urandom | split -b {_FILE_MIB}M - /opt/data."
    large = Template().from_template("base").run_cmd(fill, user="root")
    Template.build(large, "large", cpu_count=2, memory_mb=512)
    return mib


def _measure_creates(context: Context, server: Server, how: str) -> Row:
    mib = _build_large(context)
    samples = [
        [_create_and_run(context, server, template) for template in ("large", "base")]
        for _ in range(1 + (3 if context.quick else 20))
    ]
    ours, theirs = zip(*samples[1:], strict=True)  # The first only warm the caches.
    return Row(
        f"Create from a {mib / 1024:g} GiB image {how}, and run `/bin/true`",
        Figure.of_seconds("Berth", server.engine, ours),
        Figure.of_seconds("from `base`", server.engine, theirs),
        FLAT,
    )


def measure(context: Context) -> Iterator[Row]:
    """rebuilds beside the first build, and a create from a large image beside one from base"""
    with serving(context.engine, "--pool-size", "0") as server:
        os.environ.update(server.env)
        yield from _measure_rebuilds(context, server)
        yield _measure_creates(context, server, "past the pool")
    with serving(context.engine, "--pool-size", "2") as server:
        os.environ.update(server.env)
        yield _measure_creates(context, server, "from the pool")
