"""Reading tar files that may be compressed, and may be hostile."""

import hashlib
import subprocess
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

BLOCK = 1 << 20
MAX_NAMES = 1_000_000
# Past this size, nothing real is a hundred times its compressed size.
BOMB_BYTES = 8 << 30


class BadImage(Exception):
    """Its text is for the user."""


class Budget:
    def __init__(self, max_bytes: int, compressed_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.plausible_bytes = max(BOMB_BYTES, 100 * compressed_bytes)
        self.spent = 0
        self.names = 0

    def check(self, more: int) -> None:
        if self.spent + more > self.max_bytes:
            raise BadImage(f"it unpacks to more than {self.max_bytes >> 20} MiB (--max-image-mib)")
        if self.spent + more > self.plausible_bytes:
            raise BadImage("it unpacks to over 8 GiB and 100 times its size: a decompression bomb")
        if self.names > MAX_NAMES:
            raise BadImage(f"it has more than {MAX_NAMES:,} files")


class Reader:
    """Goes forward only. With a budget, it also counts and hashes all that it passes."""

    def __init__(self, pipe: IO[bytes], budget: Budget | None) -> None:
        self.pipe = pipe
        self.budget = budget
        self.position = 0
        self.hash = hashlib.sha256()

    def tell(self) -> int:
        return self.position

    def read(self, size: int) -> bytes:
        if size > BLOCK:
            raise BadImage("a header in it is larger than 1 MiB")
        data = self.pipe.read(size)
        self.position += len(data)
        if self.budget is not None:
            self.hash.update(data)
            self.budget.spent += len(data)
            self.budget.check(0)
        return data

    def blocks(self, size: int) -> Iterator[bytes]:
        while size > 0:
            if not (data := self.read(min(size, BLOCK))):
                raise tarfile.ReadError("it ends in the middle of a file")
            size -= len(data)
            yield data

    def seek(self, position: int) -> None:
        for _ in self.blocks(position - self.position):
            pass

    def members(self, budget: Budget) -> Iterator[tarfile.TarInfo]:
        """When each is given, the reader stands at its data."""
        tar = tarfile.TarFile(fileobj=cast(IO[bytes], self), encoding="utf-8")
        while member := tar.next():
            tar.members.clear()  # type: ignore[attr-defined]
            if member.issparse() or member.size < 0:
                raise BadImage(
                    f"{member.name!r} is stored as a sparse file, which is not supported"
                )
            budget.names += 1
            budget.check(member.size)
            yield member
        while rest := self.read(BLOCK):
            if rest.count(0) != len(rest):
                raise tarfile.ReadError("it has a damaged header")


@contextmanager
def decompressed(file: Path, budget: Budget | None = None) -> Iterator[Reader]:
    # This also reads gzip and xz, and passes on what is not compressed.
    command = ["zstd", "--decompress", "--stdout", "--force", "--quiet", "--quiet", str(file)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=BLOCK, pipesize=BLOCK) as zstd:
        assert zstd.stdout is not None
        try:
            yield Reader(zstd.stdout, budget)
        finally:
            zstd.kill()


def parts_of(name: str) -> list[str]:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if ".." in parts:
        raise BadImage(f"{name!r} leads outside the archive")
    return parts
