"""A download that keeps its sender waiting."""

import time
from collections.abc import Callable, Mapping
from contextlib import closing
from http.client import HTTPConnection
from pathlib import PurePath

from bench import guest_protocol
from bench.errors import require

_BLOCK = bytes(10**6)
_PAUSE_SECONDS = 0.005  # After each block, so at most 200 MB/s.
_STALLS = 10
_STALL_SECONDS = 0.1


def download_zeros(
    address: tuple[str, int],
    headers: Mapping[str, str],
    path: PurePath,
    megabytes: int,
    when_stalled: Callable[[], None] = lambda: None,
) -> None:
    """Stalls equally often whatever the size, so that every buffer on the way gets to fill."""
    with closing(HTTPConnection(*address, timeout=60)) as connection:
        connection.request("GET", guest_protocol.file_target(path), headers=dict(headers))
        reply = connection.getresponse()
        require(reply.status == 200, f"the download got HTTP {reply.status}")
        for block in range(megabytes):
            if block % (megabytes // _STALLS) == 0:
                time.sleep(_STALL_SECONDS)
                when_stalled()
            require(reply.read(len(_BLOCK)) == _BLOCK, "the download is wrong or cut short")
            time.sleep(_PAUSE_SECONDS)
        require(not reply.read(1), "the download is too long")
