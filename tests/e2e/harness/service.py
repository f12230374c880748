"""What the tests' own PostgreSQL and S3 servers share."""

import shutil
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Self


class Service(ABC):
    """`with` starts it, and afterwards ends it and removes its files."""

    home: Path

    @abstractmethod
    def start(self) -> Self: ...

    @abstractmethod
    def kill(self) -> None: ...

    def close(self) -> None:
        self.kill()
        shutil.rmtree(self.home)

    def log(self) -> str:
        return (self.home / "log").read_text(errors="replace")

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()
