"""The code interpreter, through E2B's Python SDK."""

import inspect
import json
import os
import time
from collections.abc import Iterator

from e2b_code_interpreter import Sandbox
from jupyter_client.manager import start_new_kernel

from bench.context import Context
from bench.errors import require
from bench.results import Figure, Row, Target, faster
from bench.server import serving

_TEMPLATE = "code-interpreter-v1"
_WARM_UP_RUNS = 10


def _time_jupyter(runs: int) -> tuple[float, list[float]]:
    """Seconds until a new kernel's first result, and for each further run. Also runs in guests."""
    started = time.perf_counter()
    manager, client = start_new_kernel()
    try:
        marks = []
        for _ in range(1 + runs):
            reply = client.execute_interactive("1+1", output_hook=lambda _: None, timeout=60)
            marks.append(time.perf_counter())
            assert reply["content"]["status"] == "ok"
        return marks[0] - started, [marks[n + 1] - marks[n] for n in range(runs)]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def _time_jupyter_in(sandbox: Sandbox, runs: int) -> list[float]:
    program = (
        "import time\nfrom jupyter_client.manager import start_new_kernel\n"
        f"{inspect.getsource(_time_jupyter)}\nprint(_time_jupyter({runs})[1])"
    )
    sandbox.files.write("/tmp/jupyter.py", program)
    return list(json.loads(sandbox.commands.run("python -P /tmp/jupyter.py", timeout=0).stdout))


def _time_run(sandbox: Sandbox) -> float:
    started = time.perf_counter()
    execution = sandbox.run_code("1+1")
    seconds = time.perf_counter() - started
    require(execution.text == "2", f"run_code gave {execution}")
    return seconds


def measure(context: Context) -> Iterator[Row]:
    """run_code("1+1") from the Python SDK, first and warm, beside jupyter_client"""
    os.environ["IPYTHONDIR"] = os.environ["JUPYTER_RUNTIME_DIR"] = str(context.scratch)
    firsts, kernels, warm, direct = [], [], [], []
    # A larger pool would grow with demand, and so never settle at its first size.
    with serving(context.engine, "--preload", _TEMPLATE, "--pool-size", "2") as server:
        os.environ.update(server.env)
        for _ in range(1 + (3 if context.quick else 15)):
            server.settle()
            context.quiet.wait()
            kernels.append(_time_jupyter(0)[0])
            context.quiet.wait()
            started = time.perf_counter()
            sandbox = Sandbox.create(_TEMPLATE)
            _time_run(sandbox)
            firsts.append(time.perf_counter() - started)
            sandbox.kill()

        sandbox = Sandbox.create(_TEMPLATE)
        server.settle(in_use=1)
        runs = _WARM_UP_RUNS + (20 if context.quick else 100)
        for _ in range(1 if context.quick else 3):
            context.quiet.wait()
            direct += _time_jupyter_in(sandbox, runs)[_WARM_UP_RUNS:]
            context.quiet.wait()
            warm += [_time_run(sandbox) for _ in range(runs)][_WARM_UP_RUNS:]
        sandbox.kill()

    # Each side's first sample only warms the caches, and opens the SDK's connections.
    yield Row(
        'Create from the pool and the first `run_code("1+1")`',
        Figure.of_seconds("Berth", server.engine, firsts[1:]),
        Figure.of_seconds("a new IPython kernel on the host", None, kernels[1:]),
        faster(10),
    )
    yield Row(
        'A warm `run_code("1+1")`',
        Figure.of_seconds("Berth", server.engine, warm),
        Figure.of_seconds("jupyter_client in the guest", server.engine, direct),
        Target("at most 1.5x", at_most=1.5),
    )
