"""Warms the Python kernel, then serves until it is killed."""

import asyncio
import gc
import signal

from aiohttp import web

from berth_interpreter.api import Api
from berth_interpreter.registry import Registry

PORT = 49999


async def main() -> None:
    registry = Registry()
    await registry.default("python").warm()
    registry.default("javascript")

    runner = web.AppRunner(Api(registry).application(), access_log=None, handler_cancellation=True)
    await runner.setup()
    # A full collection would touch every page of a restored sandbox.
    gc.collect()
    gc.freeze()
    await web.TCPSite(runner, "0.0.0.0", PORT).start()
    await asyncio.Event().wait()


# A shell starts its background jobs with SIGINT ignored, and the kernels would inherit that.
signal.signal(signal.SIGINT, signal.SIG_DFL)
asyncio.run(main())
