"""Searching what a guest holds, from the host."""

import errno
import os
from array import array

from harness.host import links, read

PAGE = 4096
PRESENT = 1 << 63


def search_memory(engine, texts):
    """Which of the texts are in the guest's memory or on its disk."""
    return {text for part in _parts(engine) for text in texts if text.encode() in part}


def _parts(engine):
    for fd, target in links(f"/proc/{engine}/fd").items():
        if "runsc-memory" in target or "filestore" in target or target.endswith("/disk"):
            with open(f"/proc/{engine}/fd/{fd}", "rb", buffering=0) as file:
                yield from _extents(file)
    if "firecracker" in read(f"/proc/{engine}/comm"):
        yield from _mapped_pages(engine)


def _extents(file):
    """The parts of a sparse file that hold data."""
    end = 0
    while True:
        try:
            start = file.seek(end, os.SEEK_DATA)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            return
        end = file.seek(start, os.SEEK_HOLE)
        yield os.pread(file.fileno(), end - start, start)


def _mapped_pages(pid):
    """Every resident page that the process can write, its own or shared."""
    with open(f"/proc/{pid}/pagemap", "rb") as pagemap, open(f"/proc/{pid}/mem", "rb", 0) as memory:
        for line in read(f"/proc/{pid}/maps").splitlines():
            span, permissions, *_ = line.split()
            if permissions != "rw-p":
                continue
            start, end = (int(address, 16) // PAGE for address in span.split("-"))
            entries = array("Q", os.pread(pagemap.fileno(), (end - start) * 8, start * 8))
            pages = [page for page, entry in enumerate(entries, start) if entry & PRESENT]
            yield b"".join(os.pread(memory.fileno(), PAGE, page * PAGE) for page in pages)
