"""Pausing and resuming: on request, on timeout, on idleness and on traffic."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from e2b import (
    NotEnoughSpaceException,
    Sandbox,
    SandboxException,
    SandboxNotFoundException,
    SandboxNotRunningException,
    SandboxQuery,
    SandboxState,
)
from harness.clock import allow, eventually, within
from harness.guest import Reader, Terminal, attempt, count, mark, marks, sh, spawn
from harness.host import Host
from harness.native import Native
from harness.settings import MIB, sized
from harness.wire import Envd, refusal

BOOT_ID = "cat /proc/sys/kernel/random/boot_id"
AUTO_RESUME = {"on_timeout": "pause", "auto_resume": True}


def state(sandbox):
    return sandbox.get_info().state


def seconds_left(sandbox):
    return (sandbox.get_info().end_at - datetime.now(UTC)).total_seconds()


class TestOnRequest:
    def test_a_resume_keeps_all_that_a_sandbox_had(self, either_server):
        sandbox = either_server.create(envs={"A": "b"})
        mark(sandbox, "kept")
        listener = spawn(sandbox, "exec python -u -m http.server 8000")
        Reader(listener).until("Serving")
        terminal, boot_id = Terminal(sandbox), sh(sandbox, BOOT_ID)
        terminal.type("X=$((6 * 7)); echo set$X\n")
        terminal.until("set42")

        assert sandbox.pause() is True
        assert (sandbox.is_running(), state(sandbox), sandbox.pause()) == (False, "paused", False)
        for cut in (listener.wait, lambda: sh(sandbox, "true")):
            with pytest.raises(SandboxNotRunningException):
                cut()
        sandbox.connect()

        assert (marks(sandbox), sh(sandbox, BOOT_ID)) == (("kept", "kept"), boot_id)
        assert sh(sandbox, "echo $A $E2B_SANDBOX_ID") == f"b {sandbox.sandbox_id}"
        assert sh(sandbox, "curl -s localhost:8000/mark") == "kept"
        assert {p.pid for p in sandbox.commands.list()} == {listener.pid, terminal.pid}
        again = Reader(sandbox.pty.connect(terminal.pid))
        terminal.type("echo is$X\n")
        again.until("is42")

    def test_reattached_output_flows_after_every_resume(self, either_server):
        sandbox = either_server.create()
        pid = spawn(sandbox, "cat", stdin=True).pid
        for turn in range(6):
            sandbox.pause()
            sandbox.connect()
            reader = Reader(sandbox.commands.connect(pid, timeout=0))
            with within(3):
                sandbox.commands.send_stdin(pid, "x" * 65536)
                sandbox.commands.send_stdin(pid, f"line {turn}\n")
                assert reader.until(r"\n") == "x" * 65536 + f"line {turn}\n"

    def test_output_that_nobody_reads_after_a_resume_does_not_block(self, either_server):
        sandbox = either_server.create()
        pid = spawn(sandbox, "read; head -c 50M /dev/zero; touch done", stdin=True).pid
        sandbox.pause()
        sandbox.connect().commands.send_stdin(pid, "\n")
        eventually(lambda: sandbox.files.exists("done"))

    def test_the_clock_is_right_at_once_and_nothing_ran_meanwhile(self, either_server):
        sandbox = either_server.create()
        spawn(sandbox, "while date +%s.%N >>ticks; do sleep 0.1; done")
        sandbox.pause()
        paused = time.time()
        time.sleep(sized(3, 60))
        resumed = time.time()
        now = float(sh(sandbox.connect(), "date +%s.%N"))
        assert resumed - 1 < now < time.time() + 1
        ticks = map(float, sandbox.files.read("ticks").split())
        assert not [tick for tick in ticks if paused + 1 < tick < resumed - 1]

    @pytest.mark.parametrize(
        ("mode", "on_resume"),
        [("filesystem", "restore"), (None, "reboot")],
        ids=["pause", "resume"],
    )
    def test_without_memory_it_boots_from_its_disk(self, server, mode, on_resume):
        sandbox = server.create(envs={"A": "b"})
        mark(sandbox, "kept")
        script = "rm /etc/issue; mv /etc/apt /etc/moved; ln -s x /l; mkdir -m 700 /d; touch /d/f"
        sh(sandbox, f"{script}; ln /d/f /d/g; truncate -s 1G /d/sparse", user="root")
        sh(sandbox, "touch -h -d 2020-02-02 /l /d/* ~user/mark", user="root")
        sandbox.files.write("tagged", "x", metadata={"a": "b"})
        listing = "ls /etc /etc/moved; stat -c '%n %a %U %h %s %Y' /l /d/* ~user/mark"
        before, boot_id = sh(sandbox, listing, user="root"), sh(sandbox, BOOT_ID)
        spawn(sandbox, "sleep 901")
        sandbox.pause(mode=mode)
        sandbox.connect(on_resume=on_resume)
        assert (marks(sandbox), count(sandbox, "sleep 901")) == (("kept", ""), 0)
        assert sh(sandbox, listing, user="root") == before
        assert sandbox.files.get_info("tagged").metadata == {"a": "b"}
        assert sh(sandbox, BOOT_ID) != boot_id
        assert sh(sandbox, "echo $A") == "b"

    def test_a_guest_with_a_full_disk_resumes_and_can_be_emptied(self, new_server):
        server = new_server(disk_mib=64, linger_seconds=0).start()
        sandbox, neighbour = server.create(), server.create()
        sandbox.files.write("keep.txt", "old")
        assert "No space left" in attempt(sandbox, "cat /dev/zero >filler").stderr
        with pytest.raises(NotEnoughSpaceException):
            sandbox.files.write("keep.txt", b"x" * 50 * MIB)
        for on_resume in ("restore", "reboot"):
            sandbox.pause()
            assert sh(sandbox.connect(on_resume=on_resume), "cat keep.txt") == "old"
        assert sh(sandbox, "rm filler; echo new >keep.txt; cat keep.txt") == "new"
        assert sh(neighbour, "echo ok") == "ok"

    def test_statuses_tell_a_resume_from_a_connect(self, server, sandbox):
        def post(call, **body):
            return server.api.post(f"/sandboxes/{sandbox.sandbox_id}/{call}", json=body).status_code

        assert [post("resume"), post("pause"), post("pause")] == [409, 204, 409]
        assert [post("timeout", timeout=5), post("connect", timeout=900)] == [404, 201]
        assert 900 - allow(5) < seconds_left(sandbox) <= 900
        assert [post("connect"), post("pause"), post("resume", timeout=900)] == [200, 204, 201]

    def test_a_paused_sandbox_is_listed_and_can_be_killed(self, server, sandbox):
        other = server.create()
        sandbox.pause()
        for wanted, one in (("paused", sandbox), ("running", other)):
            listed = Sandbox.list(
                SandboxQuery(state=[SandboxState(wanted)]), **server.options
            ).next_items()
            assert [info.sandbox_id for info in listed] == [one.sandbox_id]
        assert sandbox.kill() is True
        with pytest.raises(SandboxNotFoundException):
            sandbox.connect()

    def test_a_paused_sandbox_gives_up_its_seat_and_in_time_its_slot(self, new_server):
        server = new_server(max_sandboxes=1, queue_seconds=1, linger_seconds=1).start()
        first = server.create()
        first.pause()
        second = server.create()
        eventually(lambda: len(Host(server).slots()) == 1)
        refusal(server.api.post(f"/sandboxes/{first.sandbox_id}/connect"), 429)
        second.kill()
        assert sh(first.connect(), "echo ok") == "ok"

    def test_retention_restarts_with_each_pause_and_each_change(self, server):
        sandbox = server.create(lifecycle={"on_timeout": "pause", "paused_retention": 3600})
        path = f"/sandboxes/{sandbox.sandbox_id}"

        def expiry():
            detail = server.api.get(path).json()
            at = detail["expiresAt"] and datetime.fromisoformat(detail["expiresAt"])
            return detail["pausedRetentionSeconds"], at and round((at - datetime.now(UTC)) / hour)

        hour = timedelta(hours=1)
        assert expiry() == (3600, None)
        sandbox.pause()
        assert expiry() == (3600, 1)
        sandbox.set_paused_retention(7200)
        assert expiry() == (7200, 2)
        sandbox.set_paused_retention(None)
        assert expiry() == (None, None)
        for body in ({}, {"pausedRetentionSeconds": 3599}, {"pausedRetentionSeconds": "1h"}):
            refusal(server.api.put(f"{path}/paused-retention", json=body), 400)


class TestOnTimeout:
    def test_every_setting_survives_and_it_pauses_again(self, server):
        settings = {
            "metadata": {"a": "b"},
            "envs": {"C": "d"},
            "lifecycle": {"on_timeout": "pause"},
        }
        sandbox = server.create(**settings)
        before = sandbox.get_info()
        for _ in range(2):
            sandbox.set_timeout(1)
            eventually(lambda: state(sandbox) == "paused", 4)
            with pytest.raises(SandboxNotRunningException):
                sh(sandbox, "true")
            (info,) = Sandbox.list(SandboxQuery(metadata={"a": "b"}), **server.options).next_items()
            assert (info.state, sandbox.get_info().lifecycle) == ("paused", before.lifecycle)
            assert sh(sandbox.connect(), "echo $C") == "d"

    def test_it_can_keep_the_disk_alone(self, server):
        sandbox = server.create(lifecycle={"on_timeout": {"action": "pause", "mode": "filesystem"}})
        mark(sandbox, "kept")
        sandbox.set_timeout(0)
        eventually(lambda: state(sandbox) == "paused")
        assert marks(sandbox.connect()) == ("kept", "")

    @pytest.mark.parametrize("extra", [{}, {"autoPause": True, "autoResume": {"enabled": True}}])
    def test_that_needs_a_pause_and_rules_out_resuming_on_traffic(self, server, extra):
        body = {"templateID": "base", "autoPauseMemory": False, **extra}
        assert "autoPauseMemory" in refusal(server.api.post("/v2/sandboxes", json=body), 400)

    def test_a_lifetime_may_be_a_year_or_endless(self, server, sandbox):
        native = Native(server, sandbox)
        native.set(timeoutSeconds=365 * 86_400)
        assert seconds_left(sandbox) > 364 * 86_400
        assert native.set(timeoutSeconds=None)["endAt"] is None
        sandbox.pause()
        assert sandbox.connect(timeout=1).get_info().end_at.year == 9999
        sandbox.set_timeout(0)
        eventually(lambda: native.get()["endReason"] == "timeout")


class TestOnTraffic:
    def test_requests_wait_while_it_resumes_once(self, either_server):
        sandbox = either_server.create(lifecycle=AUTO_RESUME, timeout=allow(20))
        mark(sandbox, "kept")
        sandbox.pause()
        with ThreadPoolExecutor(5) as pool:
            assert set(pool.map(marks, [sandbox] * 5)) == {("kept", "kept")}
        resumes = Native(either_server, sandbox).events("resumed")
        assert resumes == [{"kind": "resumed", "cause": "traffic", "memory": True}]
        assert 300 - allow(10) < seconds_left(sandbox) <= 300

    def test_only_an_authorised_request_wakes_it(self, server):
        sandbox = server.create(lifecycle=AUTO_RESUME)
        mark(sandbox, "kept")
        url = sandbox.download_url("mark")
        sandbox.pause()
        with Envd(server, sandbox.sandbox_id) as envd:
            refusal(envd.get("/envs", headers={"X-Access-Token": "wrong"}), 401)
        assert (sandbox.is_running(), state(sandbox)) == (False, "paused")
        assert httpx.get(url, timeout=allow(60)).text == "kept\n"


class TestOnIdleness:
    def test_it_follows_requests_and_wakes_on_the_next(self, server, sandbox):
        native, end_at = Native(server, sandbox), sandbox.get_info().end_at
        mark(sandbox, "kept")
        native.set(idleTimeoutSeconds=allow(1))
        sh(sandbox, f"sleep {allow(2)}")
        assert native.events("paused") == []
        eventually(lambda: native.state == "idle")
        assert (state(sandbox), sandbox.is_running()) == ("paused", False)
        assert marks(sandbox) == ("kept", "kept")
        assert sandbox.get_info().end_at == end_at

    def test_work_that_nobody_watches_is_activity(self, server, sandbox):
        native = Native(server, sandbox)
        work = "import time\nwhile 1: sum(range(500_000)); time.sleep(0.03)"  # Part of a processor.
        sh(sandbox, f"(timeout {allow(4)} python -c '{work}'; touch done) >/dev/null 2>&1 &")
        native.set(idleTimeoutSeconds=allow(1))
        eventually(lambda: native.state == "idle")
        assert sandbox.files.exists("done")

    def test_the_end_time_still_holds_until_it_is_paused_outright(self, server):
        ending, staying = (Native(server, server.create()) for _ in range(2))
        for native in (ending, staying):
            native.set(idleTimeoutSeconds=1)
        eventually(lambda: ending.state == staying.state == "idle")
        assert Sandbox.pause(staying.id, **server.options) is True
        for native in (staying, ending):
            native.set(timeoutSeconds=1)
        eventually(lambda: ending.get()["endReason"] == "timeout")
        assert staying.state == "paused"

    def test_it_can_kill_instead(self, server, sandbox):
        native = Native(server, sandbox)
        native.set(idleTimeoutSeconds=1, onIdle="kill")
        eventually(lambda: native.state == "ended")
        assert native.events("ended") == [{"kind": "ended", "reason": "timeout", "cause": "idle"}]

    def test_a_server_can_set_it_for_all_and_a_sandbox_opt_out(self, new_server):
        server = new_server(idle_seconds=allow(2)).start()
        exempt = Native(server, server.create())
        exempt.set(idleTimeoutSeconds=None)
        usual = Native(server, server.create())
        eventually(lambda: usual.state == "idle")
        assert exempt.state == "running"

    @pytest.mark.parametrize(
        "settings",
        [
            {"idleTimeoutSeconds": 0},
            {"idleTimeout": 5},
            {"onIdle": "sleep"},
            {"timeoutSeconds": 2**31},
            {"rollingSnapshots": {"intervalSeconds": 5}},
            {"rollingSnapshots": {"intervalSeconds": 5, "keep": 101}},
        ],
    )
    def test_a_bad_setting_changes_nothing(self, server, sandbox, settings):
        native = Native(server, sandbox)
        refusal(native.call("PATCH", json={"timeoutSeconds": 1, **settings}), 400)
        assert native.get()["timeoutSeconds"] == allow(3600)


class TestSizes:
    # Linux keeps some of the memory for itself, so it is rounded up.
    SIZE = "read _ kib _ </proc/meminfo; echo $(nproc) $(((kib / 1024 + 255) / 256 * 256))"

    def test_a_create_takes_another_size_from_a_snapshot_that_is_made_once(self, server):
        first = server.create(cpu_count=2, memory_mb=1024)
        made = server.artifacts()
        second = server.create(cpu_count=2, memory_mb=1024)
        assert server.artifacts() <= made
        for sandbox in (first, second):
            assert sh(sandbox, self.SIZE) == "2 1024"
            assert sandbox.get_info().memory_mb == 1024
        sh(second, """python -c 'b"x" * (700 << 20)'""")
        host, small = Host(server), server.create(cpu_count=1)
        cores = [host.limits(host.slot_of(s.sandbox_id))["cores"] for s in (first, small)]
        assert cores[0] - cores[1] == 1

    @pytest.mark.parametrize(
        "size",
        [
            {"cpuCount": 0},
            {"cpuCount": 9},
            {"memoryMB": 384},
            {"memoryMB": 600},
            {"memoryMB": 8320},
        ],
    )
    def test_a_size_out_of_range_is_refused(self, server, size):
        reply = server.api.post("/v2/sandboxes", json={"templateID": "base", **size})
        assert next(iter(size)) in refusal(reply, 400)

    def test_a_reboot_can_grow_it_and_nothing_shrinks_it(self, server, sandbox):
        sandbox.pause()
        sandbox.connect(on_resume={"action": "reboot", "memory_mb": 768})
        assert sh(sandbox, self.SIZE) == "2 768"
        sandbox.pause()
        with pytest.raises(SandboxException, match="memoryMB"):
            sandbox.connect(on_resume={"action": "reboot", "memory_mb": 512})

    @pytest.mark.gvisor
    def test_it_can_grow_with_its_memory_kept(self, sandbox):
        mark(sandbox, "kept")
        sandbox.pause()
        sandbox.connect(on_resume={"action": "restore", "memory_mb": 1024})
        assert (marks(sandbox), sh(sandbox, self.SIZE)) == (("kept", "kept"), "2 1024")

    @pytest.mark.firecracker
    def test_an_engine_that_cannot_do_so_says_it_and_loses_nothing(self, sandbox):
        mark(sandbox, "kept")
        sandbox.pause()
        with pytest.raises(SandboxException, match="only at the size"):
            sandbox.connect(on_resume={"action": "restore", "memory_mb": 1024})
        assert marks(sandbox.connect()) == ("kept", "kept")
