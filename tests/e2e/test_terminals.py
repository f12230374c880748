"""Pseudo-terminals."""

import pytest
from e2b import CommandExitException, PtySize, SandboxException
from harness.clock import allow, eventually
from harness.guest import Reader, Terminal, count


def test_a_terminal_resizes_interrupts_and_delivers_everything_before_it_exits(sandbox):
    terminal = Terminal(sandbox)
    terminal.type("stty size\n")
    terminal.until("24 80\r\n")
    sandbox.pty.resize(terminal.pid, PtySize(rows=40, cols=120))
    terminal.type("stty size\n")
    terminal.until("40 120\r\n")

    terminal.type("sleep 99000\n")
    eventually(lambda: count(sandbox, "sleep 99000") == 1)
    terminal.type("\x03")
    eventually(lambda: count(sandbox, "sleep 99000") == 0)

    terminal.type("seq 9999; exit 3\n")
    assert "".join(f"{n}\r\n" for n in range(1, 10_000)) in terminal.rest()
    with pytest.raises(CommandExitException) as raised:
        terminal.handle.wait()
    assert raised.value.exit_code == 3


def test_a_terminal_takes_a_user_a_directory_and_variables(sandbox):
    terminal = Terminal(sandbox, user="root", cwd="/tmp", envs={"GREETING": "hé"})
    terminal.type('echo "<$(id -un) $PWD $GREETING $TERM $(tput cols)>"; exit\n')
    assert "<root /tmp hé xterm-256color 80>" in terminal.rest()


def test_a_terminal_belongs_to_its_user_and_controls_its_session(sandbox):
    terminal = Terminal(sandbox)
    terminal.type('echo "<$(stat -c %U $(tty))>" >/dev/tty; exit\n')
    assert "<user>" in terminal.rest()


def test_a_terminal_survives_a_disconnect(sandbox):
    terminal = Terminal(sandbox)
    terminal.type("kept=$((6 * 7))\n")
    terminal.handle.disconnect()
    again = Reader(sandbox.pty.connect(terminal.pid, timeout=allow(60)))
    terminal.type('echo "<$kept>"; exit\n')
    assert "<42>" in again.rest()


def test_keys_can_be_streamed(sandbox):
    terminal = Terminal(sandbox)
    keys = [bytes([key]) for key in b"echo [$((6 * 7))]; exit\n"]
    sandbox.pty.stream_input(terminal.pid, keys, timeout=allow(60))
    assert "[42]" in terminal.rest()


def test_killing_a_terminal_ends_its_jobs(sandbox):
    terminal = Terminal(sandbox)
    terminal.type("sleep 99000 & sleep 99000\n")
    eventually(lambda: count(sandbox, "sleep 99000") == 2)
    assert sandbox.pty.kill(terminal.pid) is True
    assert count(sandbox, "sleep 99000") == 0
    assert sandbox.pty.kill(terminal.pid) is False


def test_a_terminal_refuses_the_calls_that_are_for_pipes(sandbox):
    pid = Terminal(sandbox).pid
    with pytest.raises(SandboxException, match="pty"):
        sandbox.commands.send_stdin(pid, "x")
    with pytest.raises(SandboxException, match="terminal"):
        sandbox.commands.close_stdin(pid)
