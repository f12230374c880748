"""Whole jobs through the Python SDK, beside their floors."""

import hashlib
import secrets
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from bench import holder, host, mirror, upstream
from bench.context import Context
from bench.floors import ENGINE, KILL, Rig, Scenario, Step, rigged
from bench.interfaces.python import python_sdk
from bench.results import Row
from bench.server import serving

_SAME = "the same commands"
_CLEAN = Step("run", "rm -r job")


def _first_command() -> Scenario:
    title = "create and run `node -v`"
    create = Step("create", "", title, "a restore")
    node = Step("run_in", "<made> node -v", title, "the same command", expect="v")
    return Scenario([create, node, KILL], 7, unsettles=True)


def _install(root: Path, count: int) -> Scenario:
    name = mirror.add_packages(root, count)
    line = (
        "pip --isolated --disable-pip-version-check install --no-cache-dir --target job "
        f"--index-url {mirror.URL}/simple --trusted-host {upstream.ADDRESS} {name}"
    )
    install = Step("run", line, f"`pip install` {count} packages from a mock index", _SAME)
    check = f"cd job && python -c 'import {name}; print({name}.COUNT)'"
    return Scenario([install, Step("run", check, expect=f"{count}\n"), _CLEAN], 3)


def _compile(root: Path, count: int) -> Scenario:
    url, result = mirror.add_project(root, count)
    title = f"clone and compile {count} C files"
    steps = [
        Step("run", line, title, _SAME) for line in (f"git clone {url} job", "make -C job -j2")
    ]
    return Scenario([*steps, Step("run", "job/main", expect=f"{result}\n"), _CLEAN], 3)


def _write_files(rig: Rig, count: int) -> Iterator[Scenario]:
    files = {f"job/{n:04}": secrets.token_hex(1 + secrets.randbelow(1000)) for n in range(count)}
    for path, text in files.items():
        rig.add_input(path, text)
    digest = hashlib.sha256("".join(files.values()).encode()).hexdigest()
    check = Step("run", "cat job/* | sha256sum", expect=digest)
    title, same = f"write {count:,} files of up to 2 kB", "the same requests"
    each = [Step("write", path, f"{title}, one by one", same) for path in files]
    for steps in (each, [Step("write_folder", "job", f"{title}, in one call", same)]):
        yield Scenario([*steps, check, _CLEAN], 3)


def _forks(rig: Rig, megabytes: int, batches: int, size: int) -> Scenario:
    rig.run_in_both(f"BYTES={megabytes * 10**6}; {holder.FILL}; {holder.DIGEST} >digest")
    title = (
        f"{batches * size} forks of a sandbox that holds {megabytes} MB, "
        f"{size} to a call and killed in between"
    )
    bare = f"a checkpoint and {size} restores for each call, {host.AT_ONCE} at a time"
    same_data = f"<made> {holder.DIGEST} | cmp - digest && cat digest"
    check = Step("run_in", same_data, expect=f"{megabytes * 10**6} ")
    steps = [Step("fork", str(size), title, bare), check, KILL]
    return Scenario(steps * batches, 1, unsettles=True)


def measure(context: Context) -> Iterator[Row]:
    """node -v, pip install, clone and compile, 1,000 files and 50 forks, beside their floors"""
    root, quick = context.scratch / "mirror", context.quick
    with serving(ENGINE, *upstream.make_local()) as server:
        with rigged(context, server) as rig, ExitStack() as stack:
            rig.add("Python SDK", python_sdk)
            stack.enter_context(mirror.serving(root, context.scratch / "mirror.log"))
            with rig.slot.network.entered():  # The bare sandbox's packets end here.
                upstream.make_local()
                stack.enter_context(mirror.serving(root, context.scratch / "bare-mirror.log"))
            sizes = (2,) if quick else (2, 20)
            for scenario in (
                _first_command(),
                *(job(root, size) for job in (_install, _compile) for size in sizes),
                *_write_files(rig, 100 if quick else 1000),
            ):
                yield from rig.compare(scenario)
        with rigged(context, server, memory_mib=1024) as rig:
            rig.add("Python SDK", python_sdk)
            yield from rig.compare(_forks(rig, *((50, 2, 2) if quick else (500, 5, 10))))
