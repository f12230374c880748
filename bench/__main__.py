"""The command line."""

import argparse
import math
import os
import signal
import sys
import tempfile
from pathlib import Path

from bench import report
from bench.context import Context
from bench.errors import BenchError
from bench.namespaces import isolate
from bench.programs import BUILD
from bench.quiet import Quiet
from bench.results import Row
from bench.rows import GROUPS


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description="Measures Berth side by side with what it is to beat.",
        epilog="rows:\n" + "\n".join(f"  {name:12}{run.__doc__}" for name, run in GROUPS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("rows", nargs="*", help="which to measure (default: all)")
    parser.add_argument("--engine", choices=("auto", "gvisor", "firecracker"), default="auto")
    parser.add_argument("--envd", type=Path, metavar="PATH", help="your own binary of E2B's envd")
    parser.add_argument("--mitmproxy", type=Path, metavar="PATH", help="mitmproxy's mitmdump")
    parser.add_argument(
        "--vcpu-hour-price",
        type=float,
        default=0.05,
        metavar="DOLLARS",
        help="what this host costs, for the cost rows (default: %(default)s)",
    )
    parser.add_argument("--quick", action="store_true", help="few samples and small sizes")
    parser.add_argument("--json", action="store_true", help="print JSON, with every sample")
    parser.add_argument("--no-build", action="store_true", help="measure build/ as it is")
    arguments = parser.parse_args()
    for name in arguments.rows:
        if name not in GROUPS:
            parser.error(f"there are no rows named {name!r}; choose from {', '.join(GROUPS)}")
    for peer in (arguments.envd, arguments.mitmproxy):
        if peer and not (peer.is_file() and os.access(peer, os.X_OK)):
            parser.error(f"{peer} is not a program")
    if not 0 < arguments.vcpu_hour_price < math.inf:
        parser.error("--vcpu-hour-price must be a number above 0")
    return arguments


def main() -> None:
    arguments = _parse_arguments()
    for ending in (signal.SIGTERM, signal.SIGHUP):  # Unwind, so that no sandbox is left running.
        signal.signal(ending, signal.default_int_handler)
    isolate()
    with tempfile.TemporaryDirectory(prefix="bench.", dir=BUILD) as scratch:
        context = Context(
            scratch=Path(scratch),
            engine=arguments.engine,
            envd=arguments.envd and arguments.envd.resolve(),
            mitmproxy=arguments.mitmproxy and arguments.mitmproxy.resolve(),
            quick=arguments.quick,
            quiet=Quiet(patience_seconds=0 if arguments.quick else 2),
            vcpu_hour_dollars=arguments.vcpu_hour_price,
        )
        rows: list[Row] = []
        for name in arguments.rows or GROUPS:
            print(f"==> Measuring {name}", file=sys.stderr)
            rows += GROUPS[name](context)
    print((report.as_json if arguments.json else report.as_markdown)(context, rows))


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"scripts/bench: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
