"""berth-guest as a plain process, beside envd. Both get the very same bytes."""

import json
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from bench import daemons, guest_protocol, host
from bench.client import Connection, Reply
from bench.context import Context
from bench.errors import require
from bench.results import Figure, Row, Target, faster

_OUTPUT_BYTES = 100 * 10**6
_FILE_BYTES = 64 * 10**6
_FILES = 5000
_REPLY_BYTES = _OUTPUT_BYTES * 3 // 2  # Room for base64 and framing.


@dataclass(frozen=True)
class _Job:
    what: str
    target: Target
    samples: int
    request: bytes
    is_right: Callable[[Reply], bool]


def _command_jobs(folder: Path) -> Iterator[_Job]:
    true = guest_protocol.start({}, "/bin/true")
    yield _Job("start `/bin/true`", faster(2), 300, true, lambda r: not guest_protocol.output_of(r))

    output = os.urandom(_OUTPUT_BYTES)
    (folder / "output").write_bytes(output)
    yield _Job(
        "stream 100 MB of output",
        faster(2),
        11,
        guest_protocol.start({}, "/bin/cat", str(folder / "output")),
        lambda reply: guest_protocol.output_of(reply) == output,
    )


def _file_jobs(folder: Path) -> Iterator[_Job]:
    listed = folder / "listed"
    listed.mkdir()
    names = [f"file-{number:04}" for number in range(_FILES)]
    for name in names:
        (listed / name).touch()
    yield _Job(
        f"list {_FILES:,} files",
        faster(2),
        21,
        guest_protocol.list_folder(listed),
        lambda reply: [entry["name"] for entry in json.loads(reply.body())["entries"]] == names,
    )

    content, file = os.urandom(_FILE_BYTES), folder / "file"

    def take_upload(reply: Reply) -> bool:
        """Removes the file, so that every upload writes a new one."""
        named = json.loads(reply.body())[0]["path"]
        written = file.read_bytes()
        file.unlink()
        return named == str(file) and written == content

    for form, build in (
        ("multipart", guest_protocol.upload_multipart),
        ("octet-stream", guest_protocol.upload_raw),
    ):
        yield _Job(f"64 MB upload, {form}", faster(1), 21, build(file, content), take_upload)

    file.write_bytes(content)
    download = guest_protocol.download(file)
    yield _Job("64 MB download", faster(1), 21, download, lambda reply: reply.body() == content)


def _time(job: _Job, samples: int, sides: dict[str, Connection]) -> list[Figure]:
    seconds: dict[str, list[float]] = {name: [] for name in sides}
    for turn in range(1 + samples):
        # Neither side always runs in the other's wake.
        for name in sorted(sides, reverse=bool(turn % 2)):
            started = time.perf_counter()
            reply = sides[name].call(job.request)
            seconds[name].append(time.perf_counter() - started)
            require(job.is_right(reply), f"{name} gave a wrong result for: {job.what}")
    # Each side's first sample only warms the caches.
    return [Figure.of_seconds(name, daemons.ENGINE, seconds[name][1:]) for name in sides]


def _row(what: str, figures: Sequence[Figure], target: Target) -> Row:
    if len(figures) == 1:
        why = "the comparisons with E2B's envd need a binary of it, named with --envd."
        return Row(f"Daemon: {what}", figures[0], None, target, skipped=why)
    return Row(f"Daemon: {what}", figures[0], figures[1], target)


def measure(context: Context) -> Iterator[Row]:
    """berth-guest as a plain process, beside envd"""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=context.scratch)))
        running = [stack.enter_context(daemons.berth_guest(folder))]
        if context.envd:
            running.append(stack.enter_context(daemons.envd(folder, context.envd)))
        sides = {d.name: stack.enter_context(closing(d.connect(_REPLY_BYTES))) for d in running}
        for jobs in (_command_jobs, _file_jobs):
            for job in jobs(folder):
                context.quiet.wait()
                samples = max(job.samples // 10, 2) if context.quick else job.samples
                yield _row(job.what, _time(job, samples, sides), job.target)
        sizes = [Figure(d.name, daemons.ENGINE, "MiB", [host.resident_mib(d.pid)]) for d in running]
        yield _row("resident after that", sizes, Target("a quarter", at_most=0.25))
