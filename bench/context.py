"""What every measurement is given."""

from dataclasses import dataclass
from pathlib import Path

from bench.quiet import Quiet


@dataclass(frozen=True)
class Context:
    scratch: Path  # On the file system of build/, so that the image can be hard-linked.
    engine: str
    envd: Path | None
    mitmproxy: Path | None
    quick: bool
    quiet: Quiet
    vcpu_hour_dollars: float
