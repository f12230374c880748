"""`berth mcp`, through the official client and on the wire."""

import asyncio
import base64
import json
import re
import signal
import subprocess
from contextlib import contextmanager

import httpx
import pytest
from harness.clock import allow, eventually
from harness.settings import BERTH
from mcp import Client, StdioServerParameters

TOOLS = {
    "run_command",
    "run_code",
    "read_file",
    "write_file",
    "expose_port",
    "snapshot",
    "rollback",
}


class Model:
    def __init__(self, client):
        self.client = client

    async def __call__(self, tool, *, fails=False, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error == fails, result.content
        return result.content[0].text

    async def sh(self, command, **more):
        return await self("run_command", command=command, **more)


def converse(server, script, *options, mode="auto"):
    async def run():
        started = StdioServerParameters(command=str(BERTH), args=["mcp", *options], env=server.env)
        async with Client(started, mode=mode, read_timeout_seconds=allow(90)) as client:
            await script(Model(client))

    asyncio.run(run())
    assert server.states() == {}
    assert server.api.get("/snapshots").json() == []


@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_a_sandbox_is_made_on_first_use_and_ends_with_the_client(server, mode, version):
    async def script(model):
        assert model.client.protocol_version == version
        assert {tool.name for tool in (await model.client.list_tools()).tools} == TOOLS
        assert "did you mean 'cwd'" in await model.sh("true", cdw="/", fails=True)
        assert server.states() == {}
        assert "/home/user/a/é" in await model("write_file", path="a/é", content="naïve\n")
        assert await model.sh("cat é", cwd="a") == "naïve\n"
        assert await model.sh("echo no >&2; exit 3", fails=True) == "no\n[exit status 3]"
        assert "absent" in await model("read_file", path="absent", fails=True)
        assert "use run_command" in await model("run_code", code="1", fails=True)
        assert len(server.states()) == 1

    converse(server, script, "--template", "base", mode=mode)


def test_long_output_is_cut_and_says_so(server):
    async def script(model):
        whole = "".join(f"é{n}\n" for n in range(1, 100_001))
        text = await model.sh("seq -f é%g 100000")
        head, missing, tail = re.fullmatch(
            r"(.*)\n\[... output cut: (\d+) .*]\n(.*)", text, re.S
        ).groups()
        assert whole.startswith(head)
        assert whole.endswith(tail)
        assert 990 < len((head + tail).encode()) == len(whole.encode()) - int(missing) < 1010

        content, read = "€" * 1000, ""
        await model("write_file", path="long", content=content)
        while "[cut" in (part := await model("read_file", path="long", offset=len(read.encode()))):
            read += part.partition("\n")[0]
            assert f"offset {len(read.encode())}]" in part
        assert read + part == content != part
        assert "ends before" in await model("read_file", path="long", offset=9999, fails=True)
        assert "not text" in await model("read_file", path="/bin/true", fails=True)

    converse(server, script, "--template", "base", "--max-output", "1000")


def test_a_server_stays_a_slow_command_stops_and_a_lost_sandbox_is_replaced(server):
    async def script(model):
        await model.sh("echo served >index.html; python -m http.server 8000 &")
        url = httpx.URL(await model("expose_port", port=8000))
        host = {"Host": url.netloc.decode()}
        eventually(lambda: httpx.get(server.url, headers=host).text == "served\n")

        slow = await model.sh("echo begun; sleep 4321", timeout_seconds=allow(1), fails=True)
        assert slow == "begun\n[the command timed out]"
        assert await model.sh("pgrep -cx sleep || true") == "0\n"
        server.kill_all()
        assert "call again" in await model.sh("true", fails=True)
        assert await model.sh("ls") == "[no output]"

    converse(server, script, "--template", "base")


def test_code_keeps_its_variables_draws_and_rolls_back(server):
    async def script(model):
        assert await model("run_code", code="x = 6; print('set'); x * 7") == "set\n42\n"
        assert "python" in await model("run_code", code="1", language="py", fails=True)
        assert "take one first" in await model("rollback", fails=True)
        saved = await model("snapshot")
        assert "ZeroDivisionError" in await model("run_code", code="x = 0; 1 / x", fails=True)
        assert saved in await model("rollback", snapshot_id="other", fails=True)
        await model("rollback", snapshot_id=saved)
        assert await model("run_code", code="x") == "6\n"
        draw = "from PIL import Image; Image.new('RGB', (4, 4))"
        drawn = await model.client.call_tool("run_code", {"code": draw})
        assert base64.b64decode(drawn.content[1].data).startswith(b"\x89PNG")

    converse(server, script)


class Wire:
    def __init__(self, process):
        self.process = process

    def send(self, method, id=None, **params):
        message = {"jsonrpc": "2.0", "method": method, "params": params}
        print(json.dumps(message | ({"id": id} if id else {})), file=self.process.stdin, flush=True)
        return self

    def run(self, id, command):
        return self.send("tools/call", id, name="run_command", arguments={"command": command})

    def reply(self):
        return json.loads(self.process.stdout.readline())


@contextmanager
def wire(server):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([BERTH, "mcp", "--template=base"], env=server.env, **pipes) as process:
        yield Wire(process)


def sleeping(server):
    for box in server.states():
        events = server.api.get(f"/berth/v1/sandboxes/{box}/history").json()
        return any("sleep" in event.get("command", "") for event in events)
    return False


def test_bad_messages_are_refused_and_a_call_can_be_cancelled(server):
    with wire(server) as client:
        print("{not json", file=client.process.stdin, flush=True)
        assert client.reply()["error"]["code"] == -32700
        assert client.send("absent", 1).reply()["error"]["code"] == -32601
        assert client.send("tools/call", 2, name="absent").reply()["error"]["code"] == -32602
        future = {"io.modelcontextprotocol/protocolVersion": "2099-01-01"}
        refusal = client.send("tools/list", 3, _meta=future).reply()["error"]
        assert refusal["data"] == {"supported": ["2026-07-28"], "requested": "2099-01-01"}

        client.run("slow", "sleep 4321")
        eventually(lambda: sleeping(server))
        assert client.send("ping", 4).reply() == {"jsonrpc": "2.0", "id": 4, "result": {}}
        client.send("notifications/cancelled", requestId="slow")
        reply = client.run(5, "pgrep -cx sleep || true").reply()
        assert (reply["id"], reply["result"]["content"][0]["text"]) == (5, "0\n")


@pytest.mark.parametrize("how", ["closes", signal.SIGTERM, signal.SIGHUP])
def test_a_client_that_goes_during_a_call_leaves_nothing(server, how):
    with wire(server) as client:
        client.run(1, "sleep 4321")
        eventually(lambda: sleeping(server))
        if how == "closes":
            client.process.stdin.close()
        else:
            client.process.send_signal(how)
        assert client.process.wait(allow(20)) == 0
    assert server.states() == {}
