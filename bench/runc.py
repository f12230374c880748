"""`runc run` of `true`: the least that starting a container costs."""

import json
import os
import re
import shutil
import tempfile
import time
from pathlib import Path

from bench.programs import run

_PROGRAM = "/bin/true"


class Runc:
    """The bundle is what `runc spec` writes, with a root of only `true` and its libraries."""

    def __init__(self, scratch: Path) -> None:
        self._bundle = Path(tempfile.mkdtemp(prefix="runc.", dir=scratch))
        for file in [_PROGRAM, *re.findall(r"/\S+", run("ldd", _PROGRAM))]:
            copy = self._bundle / "rootfs" / file.lstrip("/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy)
        run("runc", "spec", "--bundle", self._bundle)
        config = self._bundle / "config.json"
        spec = json.loads(config.read_text())
        spec["process"].update(args=[_PROGRAM], terminal=False)
        config.write_text(json.dumps(spec))

    def time_run(self) -> float:
        # Its state stays in the default folder, which is in memory. On disk runc would be slower.
        started = time.perf_counter()
        run("runc", "run", "--bundle", self._bundle, f"bench-{os.getpid()}")
        return time.perf_counter() - started
