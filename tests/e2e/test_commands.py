"""Running commands: output, exit, environment, input, timeouts and signals."""

import base64
import hashlib
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from e2b import (
    AuthenticationException,
    CommandExitException,
    InvalidArgumentException,
    NotFoundException,
    SandboxException,
    TimeoutException,
)
from harness.clock import allow, eventually, within
from harness.guest import Reader, Terminal, attempt, count, sh, spawn
from harness.settings import MIB, sized
from harness.wire import LAST, STREAM, bash, frame, frames, output

NUMBERS = "".join(f"{n}\n" for n in range(1, 50_001))


def test_stdout_and_stderr_stay_separate(sandbox):
    result = attempt(sandbox, "echo o; echo e >&2")
    assert (result.stdout, result.stderr, result.exit_code) == ("o\n", "e\n", 0)
    assert result.error is None


def test_a_failure_carries_its_exit_code_and_output(sandbox):
    with pytest.raises(CommandExitException) as raised:
        sh(sandbox, "echo partial; exit 7")
    failure = raised.value
    assert (failure.exit_code, failure.error, failure.stdout) == (7, "exit status 7", "partial\n")


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("seq 1 50000; echo end >&2", (0, NUMBERS, "end\n")),
        ("echo x", (0, "x\n", "")),
        ("no-such-tool", (127, "", "/bin/bash: line 1: no-such-tool: command not found\n")),
    ],
    ids=["long", "short", "missing"],
)
def test_no_output_is_lost_with_twenty_commands_at_once(sandbox, command, expected):
    def run(_):
        result = attempt(sandbox, command)
        return (result.exit_code, result.stdout, result.stderr) == expected

    runs = sized(60, 500)
    with ThreadPoolExecutor(20) as pool:
        assert sum(pool.map(run, range(runs))) == runs


def test_the_start_event_is_first_and_the_end_event_last(envd):
    start, *data, end = envd.events("Start", bash("seq 1 50000; echo end >&2"))
    assert start["start"]["pid"] > 1
    assert all("data" in event for event in data)
    assert (output(data), output(data, "stderr")) == (NUMBERS.encode(), b"end\n")
    assert (end["end"]["exited"], end["end"]["status"]) == (True, "exit status 0")


def test_output_is_raw_bytes(envd):
    escapes = "".join(f"\\x{byte:02x}" for byte in range(256))
    assert output(envd.events("Start", bash(f"printf '{escapes}'"))) == bytes(range(256))


def test_output_arrives_while_the_command_runs_and_a_quiet_stream_stays_open(sandbox):
    quiet = sized(2, 130)
    with within(10):
        reader = Reader(spawn(sandbox, f"echo a; read -r; sleep {quiet}; echo b", stdin=True))
        assert reader.until("\n") == "a\n"
    reader.handle.send_stdin("\n")
    assert reader.rest() == "b\n"


def test_a_quiet_stream_gets_keepalives(envd):
    headers = {"Keepalive-Ping-Interval": "1"}
    with envd.open("/process.Process/Start", bash("sleep infinity"), headers) as reply:
        kinds = [list(next(reply)[1]["event"]) for _ in range(3)]
    assert kinds == [["start"], ["keepalive"], ["keepalive"]]


def test_a_command_runs_as_user_at_home_by_default(sandbox):
    report = "echo $(id -un) $(id -gn) $USER $LOGNAME $HOME $PWD"
    assert sh(sandbox, report) == "user user user user /home/user /home/user"
    assert sh(sandbox, report, user="root") == "root root root root /root /root"


def test_the_working_directory_can_be_chosen(sandbox):
    sandbox.files.make_dir("project")
    assert sh(sandbox, "pwd", cwd="/etc") == "/etc"
    assert sh(sandbox, "pwd", cwd="~/project") == "/home/user/project"
    with pytest.raises(InvalidArgumentException, match="/nowhere"):
        sh(sandbox, "pwd", cwd="/nowhere")


def test_an_unknown_user_is_refused(sandbox):
    with pytest.raises(AuthenticationException, match="invalid username: 'nobody-here'"):
        sh(sandbox, "true", user="nobody-here")


def test_command_variables_beat_sandbox_variables_and_do_not_stay(server):
    sandbox = server.create(envs={"A": "sandbox", "B": "é 'x'\n$y"})
    assert sh(sandbox, "echo $A $C", envs={"A": "command", "C": "once"}) == "command once"
    assert sh(sandbox, 'echo "$A|$B|$C"') == "sandbox|é 'x'\n$y|"


def test_a_sandbox_knows_what_it_is(sandbox, envd):
    identity = {
        "E2B_SANDBOX": "true",
        "E2B_SANDBOX_ID": sandbox.sandbox_id,
        "E2B_TEMPLATE_ID": "base",
    }
    assert sh(sandbox, f"printenv {' '.join(identity)}").split() == list(identity.values())
    assert envd.get("/envs").json() == identity


def test_another_shell_can_be_named(sandbox):
    assert sh(sandbox, "echo $0", shell=["sh", "-c"]) == "sh"


def test_a_heredoc_works(sandbox):
    assert sh(sandbox, "cat <<'END'\none $two\n\"three\"\nEND") == 'one $two\n"three"'


def test_supplementary_groups_apply_to_commands_and_terminals(sandbox):
    sh(
        sandbox,
        "sudo groupadd crew && echo members only | sudo tee /opt/notice"
        " && sudo chown root:crew /opt/notice && sudo chmod 640 /opt/notice",
    )
    assert "Permission denied" in attempt(sandbox, "cat /opt/notice").stderr
    sh(sandbox, "sudo usermod -aG crew user")
    assert "crew" in sh(sandbox, "id -Gn").split()
    assert sh(sandbox, "cat /opt/notice") == "members only"
    terminal = Terminal(sandbox)
    terminal.type("id; cat /opt/notice\n")
    assert "(crew)" in terminal.until("members only")


class TestChildren:
    def test_a_command_ends_when_its_pipes_close(self, sandbox):
        assert sh(sandbox, f"(sleep {allow(1)}; echo late) & echo early") == "early\nlate"

    def test_a_redirected_child_does_not_hold_the_command_open(self, sandbox):
        with within(10):
            assert sh(sandbox, "nohup sleep 30000 >/dev/null 2>&1 & echo started") == "started"
        eventually(lambda: count(sandbox, "sleep 30000") == 1)

    def test_a_child_outlives_the_timeout_of_a_shell_that_had_exited(self, sandbox):
        child = "(until [ -e go ]; do sleep 0.1; done; echo more && touch survived) &"
        with pytest.raises(TimeoutException):
            sh(sandbox, f"{child} echo started", timeout=allow(2))
        sandbox.files.write("go", "")
        eventually(lambda: sandbox.files.exists("survived"))

    def test_orphans_are_reaped(self, sandbox):
        sh(sandbox, "for i in {1..20}; do (true &) ; done")
        eventually(lambda: "Z" not in sh(sandbox, "ps -e -o state="))


class TestTimeouts:
    def test_a_timeout_kills_the_children_too_and_frees_their_port(self, sandbox):
        def listening():
            return attempt(sandbox, ": </dev/tcp/127.0.0.1/8000").exit_code == 0

        limit = allow(5)
        start = time.monotonic()
        with within(5 + 3):
            handle = spawn(sandbox, "python3 -m http.server -b 127.0.0.1 & wait", timeout=limit)
            eventually(listening, 5)
            with pytest.raises(TimeoutException):
                handle.wait()
        assert time.monotonic() - start > limit - 0.5
        eventually(lambda: not listening(), 2)
        assert sandbox.commands.list() == []

    def test_the_stream_ends_with_deadline_exceeded(self, envd):
        headers = {"Connect-Timeout-Ms": str(allow(1) * 1000)}
        with envd.open("/process.Process/Start", bash("sleep infinity"), headers) as reply:
            *_, (flag, last) = reply
        assert (flag, last["error"]["code"]) == (LAST, "deadline_exceeded")

    def test_without_one_a_command_outlives_its_client_and_can_be_reattached(self, sandbox):
        handle = spawn(sandbox, "cat", stdin=True)
        handle.disconnect()
        time.sleep(sized(1, 130))
        again = sandbox.commands.connect(handle.pid, timeout=allow(60))
        again.send_stdin("still here")
        again.close_stdin()
        assert again.wait().stdout == "still here"


class TestSignals:
    def test_kill_takes_the_children_and_settles_the_handle(self, sandbox):
        handle = spawn(sandbox, "sleep 90100 & sleep 90100 & wait")
        eventually(lambda: count(sandbox, "sleep 90100") == 2)
        assert handle.kill() is True
        assert count(sandbox, "sleep 90100") == 0
        with pytest.raises(CommandExitException) as raised:
            handle.wait()
        assert (raised.value.exit_code, raised.value.error) == (-1, "signal: killed")
        assert sandbox.commands.kill(handle.pid) is False

    def test_pids_are_the_guests_own_and_are_gone_straight_after_kill(self, sandbox):
        reader = Reader(spawn(sandbox, "echo $$; sleep infinity"))
        assert int(reader.until("\n")) == reader.handle.pid
        reader.handle.kill()
        assert "No such process" in attempt(sandbox, f"kill -0 {reader.handle.pid}").stderr

    def test_sigterm_can_be_caught(self, sandbox, envd):
        reader = Reader(spawn(sandbox, "trap 'echo bye; exit' TERM; echo up; read -r", stdin=True))
        reader.until("up\n")
        request = {"process": {"pid": reader.handle.pid}, "signal": "SIGNAL_SIGTERM"}
        assert envd.post("/process.Process/SendSignal", json=request).json() == {}
        assert reader.rest() == "bye\n"

    def test_a_command_starts_with_default_signal_handling(self, sandbox):
        assert sh(sandbox, "yes | head -1; echo ${PIPESTATUS[0]}") == "y\n141"
        assert attempt(sandbox, "kill -TERM $$; sleep 5").error == "signal: terminated"

    def test_a_stray_signal_to_init_does_not_end_the_sandbox(self, sandbox):
        sh(sandbox, "for name in TERM INT HUP QUIT USR1; do kill -$name 1; done", user="root")
        assert sh(sandbox, "echo ok") == "ok"


class TestInput:
    def test_stdin_is_empty_unless_asked_for(self, sandbox):
        assert sh(sandbox, "wc -c") == "0"
        with pytest.raises(SandboxException):
            sandbox.commands.send_stdin(spawn(sandbox, "sleep infinity").pid, "x")

    def test_binary_input_larger_than_a_pipe_arrives_whole(self, sandbox):
        data = random.randbytes(3 * MIB)
        handle = spawn(sandbox, "sha256sum", stdin=True)
        handle.send_stdin(data)
        handle.close_stdin()
        assert handle.wait().stdout.split()[0] == hashlib.sha256(data).hexdigest()

    def test_closing_stdin_twice_is_harmless_but_writing_then_fails(self, sandbox):
        reader = Reader(spawn(sandbox, "cat; echo closed; sleep infinity", stdin=True))
        reader.handle.close_stdin()
        reader.handle.close_stdin()
        assert reader.until("\n") == "closed\n"
        with pytest.raises(SandboxException, match="closed"):
            reader.handle.send_stdin("late")

    def test_streamed_input_keeps_its_order_and_leaves_stdin_open(self, sandbox):
        lines = [f"{n}\n" for n in range(500)]
        handle = spawn(sandbox, "cat", stdin=True)
        sandbox.commands.stream_input(handle.pid, lines, timeout=allow(60))
        handle.send_stdin("after")
        handle.close_stdin()
        assert handle.wait().stdout == "".join(lines) + "after"

    def test_each_streamed_frame_is_applied_as_it_arrives(self, sandbox, envd):
        reader = Reader(spawn(sandbox, "cat", stdin=True, timeout=allow(30)))

        def conversation():
            yield frame({"start": {"process": {"pid": reader.handle.pid}}})
            for line in (b"one\n", b"two\n"):
                yield frame({"keepalive": {}})
                yield frame({"data": {"input": {"stdin": base64.b64encode(line).decode()}}})
                assert reader.until("\n") == line.decode()

        reply = envd.post("/process.Process/StreamInput", content=conversation(), headers=STREAM)
        assert list(frames(reply)) == [(0, {}), (LAST, {})]

    def test_input_for_an_unknown_process_is_not_found(self, sandbox):
        with pytest.raises(NotFoundException):
            sandbox.commands.send_stdin(99_999, "x")
        with pytest.raises(NotFoundException):
            sandbox.commands.stream_input(99_999, ["x"])


class TestAttaching:
    def test_the_list_describes_live_commands_only(self, sandbox):
        sh(sandbox, "true")
        handle = spawn(sandbox, "sleep infinity", envs={"A": "b"}, cwd="/tmp")
        (listed,) = sandbox.commands.list()
        assert (listed.pid, listed.cmd, listed.cwd) == (handle.pid, "/bin/bash", "/tmp")
        assert (listed.args, listed.envs) == (["-l", "-c", "sleep infinity"], {"A": "b"})

    def test_a_second_subscriber_gets_only_new_output(self, sandbox):
        first = Reader(spawn(sandbox, "echo old; cat", stdin=True))
        first.until("old\n")
        second = sandbox.commands.connect(first.handle.pid, timeout=allow(60))
        second.send_stdin("new")
        second.close_stdin()
        assert (first.rest(), second.wait().stdout) == ("new", "new")

    def test_a_command_that_has_just_ended_still_reports_its_exit(self, envd):
        start, end = envd.events("Start", bash("exit 4"))
        assert envd.events("Connect", {"process": start["start"]}) == [start, end]
        assert end["end"]["exitCode"] == 4

    def test_an_unknown_process_is_not_found(self, sandbox):
        with pytest.raises(NotFoundException):
            sandbox.commands.connect(99_999)

    def test_output_that_nobody_reads_does_not_block_the_command(self, sandbox):
        handle = spawn(sandbox, "read -r; head -c 50M /dev/zero; touch finished", stdin=True)
        handle.disconnect()
        sandbox.commands.send_stdin(handle.pid, "\n")
        eventually(lambda: sandbox.files.exists("finished"))

    def test_a_stalled_reader_loses_nothing_and_holds_up_no_other_command(self, sandbox, envd):
        with envd.open("/process.Process/Start", bash("head -c 30M /dev/zero")) as reply:
            next(reply)
            time.sleep(allow(1))
            assert sh(sandbox, "echo ok") == "ok"
            events = [message["event"] for flag, message in reply if flag != LAST]
        assert len(output(events)) == 30 * MIB
