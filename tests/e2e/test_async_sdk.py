"""The asynchronous Python SDK, which has its own transport and streaming code."""

import asyncio
import random

import pytest
from e2b import (
    AsyncSandbox,
    CommandExitException,
    FileNotFoundException,
    PtySize,
    SandboxNotRunningException,
    SandboxQuery,
    TimeoutException,
)
from harness.clock import allow, soon
from harness.settings import MIB


@pytest.fixture
async def sandbox(server):
    return await server.create_async()


async def test_a_sandbox_is_created_found_extended_and_killed(server):
    sandbox = await server.create_async(metadata={"a b": "c&d"}, timeout=1000)
    pages = AsyncSandbox.list(SandboxQuery(metadata={"a b": "c&d"}), **server.options)
    (listed,) = await pages.next_items()
    again = await AsyncSandbox.connect(listed.sandbox_id, **server.options)
    await again.set_timeout(2000)
    assert (await sandbox.get_info()).end_at > listed.end_at
    assert (await again.kill(), await sandbox.is_running()) == (True, False)


async def test_concurrent_commands_each_get_their_own_output(sandbox):
    commands = (f"seq {n} 9999; echo {n} >&2" for n in range(20))
    results = await asyncio.gather(*(sandbox.commands.run(c, timeout=allow(60)) for c in commands))
    for n, result in enumerate(results):
        assert result.stdout.split() == [str(i) for i in range(n, 10_000)]
        assert result.stderr == f"{n}\n"


async def test_a_command_fails_times_out_or_is_killed(sandbox):
    with pytest.raises(CommandExitException, match="code 5"):
        await sandbox.commands.run("exit 5", timeout=allow(60))
    with pytest.raises(TimeoutException):
        await sandbox.commands.run("sleep infinity", timeout=allow(1))
    handle = await sandbox.commands.run("sleep infinity", background=True, timeout=0)
    assert await handle.kill() is True
    with pytest.raises(CommandExitException, match="code -1"):
        await handle.wait()


async def test_streamed_input_is_answered_while_the_stream_is_open(sandbox):
    handle = await sandbox.commands.run("cat", background=True, stdin=True, timeout=allow(60))
    async with sandbox.commands.stream_input(handle.pid, timeout=allow(60)) as stream:
        await stream.send("one\n")
        await soon(lambda: handle.stdout == "one\n")
        await stream.send(b"two\n")
    await handle.send_stdin("three\n")
    await handle.close_stdin()
    assert (await handle.wait()).stdout == "one\ntwo\nthree\n"


async def test_a_terminal_is_resized_and_typed_into(sandbox):
    screen = bytearray()
    size = PtySize(rows=24, cols=80)
    terminal = await sandbox.pty.create(size, screen.extend, timeout=allow(60))
    await soon(lambda: screen.endswith(b"$ "))
    await sandbox.pty.resize(terminal.pid, PtySize(rows=40, cols=120))
    await sandbox.pty.send_stdin(terminal.pid, b"stty size; exit\n")
    assert (await terminal.wait()).exit_code == 0
    assert b"40 120" in screen


@pytest.mark.parametrize("form", [{}, {"gzip": True}], ids=["plain", "gzip"])
async def test_a_stream_is_uploaded_and_downloaded(sandbox, form):
    pieces = [random.randbytes(MIB) for _ in range(4)]

    async def source():
        for piece in pieces:
            yield piece

    await sandbox.files.write("f", source(), **form)
    stream = await sandbox.files.read("f", format="stream")
    assert b"".join([piece async for piece in stream]) == b"".join(pieces)


async def test_files_are_written_listed_moved_and_removed(sandbox):
    await sandbox.files.write_files([{"path": f"d/{name}", "data": name} for name in "ab"])
    await sandbox.files.rename("d/a", "d/c")
    await sandbox.files.remove("d/b")
    assert [entry.name for entry in await sandbox.files.list("d")] == ["c"]
    assert await sandbox.files.read("d/c") == "a"
    with pytest.raises(FileNotFoundException):
        await sandbox.files.get_info("d/b")


async def test_a_command_and_a_watcher_learn_that_their_sandbox_was_killed(sandbox):
    exits = []
    await sandbox.files.watch_dir("/tmp", print, on_exit=exits.append, timeout=0)
    handle = await sandbox.commands.run("sleep infinity", background=True, timeout=0)
    await sandbox.kill()
    with pytest.raises(SandboxNotRunningException):
        await handle.wait()
    await soon(lambda: bool(exits))
    assert isinstance(exits[0], SandboxNotRunningException)
