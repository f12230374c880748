"""Whether memory grows with the size of a transfer."""

import os
import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import PurePath

from bench import daemons, guest_protocol, host
from bench.client import Connection
from bench.context import Context
from bench.results import FLAT, Figure, Row
from bench.server import Sandbox, Server, serving
from bench.slow_reader import download_zeros

_SMALL_MB = 20


def _through_server(server: Server, megabytes: int) -> tuple[float, float]:
    """The peaks of the server, and of the daemon in a new sandbox."""
    path = PurePath("/home/user/sparse")
    guest_mib = []
    with closing(Connection(server.address)) as connection:
        sandbox = Sandbox.created_by(connection.call(server.create_request))

        def run(*command: str) -> bytes:
            reply = connection.call(guest_protocol.start(sandbox.headers, *command))
            return guest_protocol.output_of(reply)

        def sample_guest() -> None:  # gVisor's /proc keeps no peak.
            status = run("/bin/cat", "/proc/1/status")
            guest_mib.append(int(re.findall(rb"VmRSS:\s*(\d+)", status)[0]) / 1024)

        run("/usr/bin/truncate", f"--size={megabytes}MB", str(path))
        host.reset_peak_resident(server.pid)
        download_zeros(server.address, sandbox.headers, path, megabytes, sample_guest)
        server_mib = host.peak_resident_mib(server.pid)
    server.kill(sandbox.id)
    return server_mib, max(guest_mib)


def _from_daemon(context: Context, daemon: daemons.Daemon, megabytes: int) -> float:
    path = context.scratch / "sparse"
    path.touch()
    os.truncate(path, megabytes * 10**6)
    host.reset_peak_resident(daemon.pid)
    with daemon.network.entered():
        download_zeros(daemons.ADDRESS, {}, path, megabytes)
    return host.peak_resident_mib(daemon.pid)


def measure(context: Context) -> Iterator[Row]:
    """peak memory during a 2 GB download to a slow reader, beside a 20 MB one"""
    large_mb = 200 if context.quick else 2000
    # The small one goes first, or it would inherit whatever the large one made the programs keep.
    with (
        serving(context.engine, "--pool-size", "0") as server,
        daemons.berth_guest(context.scratch) as daemon,
    ):
        small, large = (
            (*_through_server(server, megabytes), _from_daemon(context, daemon, megabytes))
            for megabytes in (_SMALL_MB, large_mb)
        )
    programs = (
        ("the server", server.engine),
        ("berth-guest in a sandbox (sampled)", server.engine),
        ("berth-guest as a plain process", daemons.ENGINE),
    )
    for (program, engine), small_mib, large_mib in zip(programs, small, large, strict=True):
        yield Row(
            f"Slow reader: peak resident of {program}",
            Figure(f"{large_mb:,} MB", engine, "MiB", [large_mib]),
            Figure(f"{_SMALL_MB} MB", engine, "MiB", [small_mib]),
            FLAT,
        )
