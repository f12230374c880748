"""Sets everything up, runs the families and tidies up. src/cli/selftest.cc starts it."""

import argparse
import os
import shutil
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from selftest import api, clones, egress, exhaustion, host, neighbours, secrets
from selftest.check import Check, Outcome, describe, judge
from selftest.mocks import CLOSED_RANGE, OPEN_RANGE, RESOLVER, Mocks
from selftest.report import Report
from selftest.server import Server
from selftest.world import World

FAMILIES: dict[str, Callable[[World], Iterator[Check]]] = {
    "host": host.checks,
    "neighbours": neighbours.checks,
    "api": api.checks,
    "egress": egress.checks,
    "secrets": secrets.checks,
    "clones": clones.checks,
    "exhaustion": exhaustion.checks,
}
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="berth selftest")
    parser.add_argument("home", type=Path, help="a new folder, which is removed at the end")
    parser.add_argument("program", type=Path)
    parser.add_argument("--engine", default="auto")
    parser.add_argument("--only", choices=FAMILIES)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--unguarded", action="store_true")
    return parser.parse_args()


def ignore_signals() -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)


def interrupt(*_: object) -> None:
    ignore_signals()
    raise KeyboardInterrupt


def run(options: argparse.Namespace, server: Server, report: Report) -> None:
    mocks = Mocks(options.home)
    size = exhaustion.LOOSE_SIZE if options.unguarded else exhaustion.SIZE
    os.environ.pop("BERTH_EGRESS_PROXY", None)
    server.start(
        {
            "engine": options.engine,
            "preload": "none",
            "pool-size": 2,
            "start-seconds": 600,
            "egress-open": f"{OPEN_RANGE},{CLOSED_RANGE}" if options.unguarded else OPEN_RANGE,
            "egress-resolver": RESOLVER,
            "egress-ca": mocks.authority,
            **size,
        }
    )
    report.engine = server.engine
    for family in [options.only] if options.only else FAMILIES:
        try:
            with ExitStack() as cleanup:
                world = World(options.home, server, mocks, cleanup, options.unguarded)
                # A family is a generator: each check is judged before the next is set up.
                for check in FAMILIES[family](world):
                    report.add(judge(family, check))
        except Exception as error:
            report.add(Outcome(family, "the rest of this family", "error", describe(error)))


def main() -> int:
    started, options = time.monotonic(), parse()
    server, report = Server(options.program, options.home), Report(options.json)
    problems = []
    try:
        for number in STOP_SIGNALS:
            signal.signal(number, interrupt)
        run(options, server, report)
    except KeyboardInterrupt:
        problems.append(("running to the end", "it was interrupted"))
    except Exception as error:
        problems.append(("setting up", describe(error)))
    ignore_signals()
    try:
        server.stop()  # If this fails, the folder stays for another `berth prune`.
        shutil.rmtree(options.home)
    except Exception as error:
        problems.append(("tidying up", describe(error)))
    try:
        for name, detail in problems:
            report.add(Outcome("selftest", name, "error", detail))
        report.finish(time.monotonic() - started)
        sys.stdout.flush()
    except BrokenPipeError:
        os._exit(1)
    return 0 if report.passed else 1
