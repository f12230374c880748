"""`berth mcp`, in a sandbox of its own, spoken to on the wire."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from bench.errors import BenchError
from bench.interfaces.base import Client, Place, client_of, conversing, load
from bench.programs import BUILD

_MOST_OUTPUT = 1 << 24


@contextmanager
def mcp(place: Place) -> Iterator[Client]:
    options = (f"--template={place.template}", f"--max-output={_MOST_OUTPUT}")
    numbers = itertools.count()
    with conversing(place, BUILD / "berth", "mcp", *options) as ask:

        def send(method: str, **fields: object) -> Any:
            reply = ask({"jsonrpc": "2.0", "id": next(numbers), "method": method, "params": fields})
            if "result" not in reply or reply["result"].get("isError"):
                raise BenchError(f"berth mcp answered {reply}")
            return reply["result"]

        def tool(name: str, **arguments: str) -> object:
            return send("tools/call", name=name, arguments=arguments)["content"][0]["text"]

        def write(path: str) -> object:
            return tool("write_file", path=path, content=load(place.inputs / path).decode())

        me = {"name": "bench", "version": "1"}
        send("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=me)
        tool("run_command", command="true")  # The first call makes the sandbox.
        yield client_of(
            {
                "snapshot": lambda _: tool("snapshot"),
                "rollback": lambda snapshot: tool("rollback", snapshot_id=snapshot),
                "run": lambda line: tool("run_command", command=line),
                "run_code": lambda code: tool("run_code", code=code),
                "write": write,
                "read": lambda path: tool("read_file", path=path),
            },
            concurrent=False,  # It takes one call at a time.
        )
