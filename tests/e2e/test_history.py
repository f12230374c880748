"""History, logs, metrics and usage."""

import json
import os
import signal
import subprocess
import time
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from harness.clock import allow, eventually
from harness.guest import attempt, hold_memory, sh, spawn
from harness.host import CGROUP_V2, Host
from harness.native import SPEC, Native, call
from harness.settings import MIB
from harness.wire import refusal


class TestHistory:
    def test_it_tells_a_sandboxs_life_after_its_death(self, server, sandbox):
        pid = spawn(sandbox, "exit 3", user="root", envs={"TOKEN": "private"}).pid
        native = Native(server, sandbox)
        eventually(lambda: native.events("exit"))
        sandbox.files.write_files(
            [{"path": "a", "data": "private"}, {"path": "/tmp/b", "data": ""}]
        )
        sandbox.files.make_dir("d")
        sandbox.files.rename("a", "d/a")
        sandbox.files.remove("d")
        sandbox.pause()
        (child,) = sandbox.connect().fork()
        sandbox.kill()

        def file(action, path, **more):
            return {"kind": "file", "action": action, "path": path, "user": "user", **more}

        assert native.events() == [
            {"kind": "created", "template": "base"},
            {"kind": "command", "command": "exit 3", "user": "root", "pid": pid},
            {"kind": "exit", "pid": pid, "exitCode": 3, "status": "exit status 3"},
            *(file("write", path) for path in ("/home/user/a", "/tmp/b")),
            *(file("mkdir", "d"), file("move", "a", destination="d/a"), file("remove", "d")),
            {"kind": "paused", "cause": "request", "memory": True},
            {"kind": "resumed", "cause": "request", "memory": True},
            {"kind": "forked", "child": child.sandbox_id},
            {"kind": "ended", "reason": "killed"},
        ]
        assert Native(server, child).events()[0]["parent"] == sandbox.sandbox_id
        assert [event["sequence"] for event in native.get("/history", after=2, limit=2)] == [3, 4]
        assert "(killed)" in refusal(server.api.get(f"/sandboxes/{sandbox.sandbox_id}"), 404)

    def test_each_end_is_noted_once_however_many_listen(self, server, sandbox):
        native = Native(server, sandbox)
        unheard, shared = (spawn(sandbox, f"read; exit {code}", stdin=True) for code in (4, 5))
        unheard.disconnect()
        second = sandbox.commands.connect(shared.pid)
        for handle in (unheard, shared):
            sandbox.commands.send_stdin(handle.pid, "\n")
        with pytest.raises(Exception, match="code 5"):
            second.wait()
        eventually(lambda: sorted(e["exitCode"] for e in native.events("exit")) == [4, 5])

    def test_odd_long_and_failed_commands_are_noted_as_text(self, server, sandbox):
        odd, long = "echo '\x1b[2J\"; é\n'", "echo " + "x" * 10_000
        sh(sandbox, odd)
        sh(sandbox, long)
        with pytest.raises(Exception, match="nobody-at-all"):
            sh(sandbox, "id", user="nobody-at-all")
        first, second, third = Native(server, sandbox).events("command")
        assert first["command"] == odd
        assert (second["command"], second["truncated"]) == (long[:4096], True)
        assert (third["command"], third["pid"]) == ("id", None)

    def test_ended_sandboxes_are_listed_with_their_reasons(self, server):
        host, sandboxes = Host(server), [server.create() for _ in range(3)]
        sandboxes[0].kill()
        sandboxes[1].set_timeout(0)
        os.kill(host.engine_of(sandboxes[2].sandbox_id), signal.SIGKILL)
        eventually(lambda: server.running() == set())
        first = call(server, "GET", "/sandboxes", params={"state": "ended", "limit": 2})
        rest = {"state": "ended", "limit": 1, "nextToken": first.headers["X-Next-Token"]}
        listed = first.json() + call(server, "GET", "/sandboxes", params=rest).json()
        assert [s["endReason"] for s in listed] == ["engine fault", "timeout", "killed"]
        assert call(server, "GET", "/sandboxes", params={"state": "running"}).json() == []

    def test_an_engine_that_the_host_starves_is_out_of_memory(self, server, sandbox):
        host = Host(server)
        limit = "memory.max" if CGROUP_V2 else "memory.limit_in_bytes"
        (host.cgroup(host.slot_of(sandbox.sandbox_id), "memory") / limit).write_text("64M")
        with pytest.raises(Exception, match=r"(?i)sandbox"):
            attempt(sandbox, "head -c 200M /dev/zero >/dev/shm/f; sleep 9")
        assert Native(server, sandbox).get()["endReason"] == "out of memory"

    def test_it_is_forgotten_after_the_retention(self, new_server):
        server = new_server(history_hours=0).start()
        ended, alive = server.create(), server.create()
        ended.kill()
        server.stop()
        server.start()
        eventually(lambda: Native(server, ended).call("GET", "/history").status_code == 404)
        assert [tuple(row) for row in server.query("SELECT sandbox_id FROM events")] == [
            (alive.sandbox_id,)
        ]

    def test_logs_are_the_history_in_e2bs_form(self, server, sandbox):
        sh(sandbox, "echo '\x1b[2J'")
        sandbox.kill()
        path = f"/sandboxes/{sandbox.sandbox_id}/logs"
        lines = [json.loads(log["line"]) for log in server.api.get(path).json()["logs"]]
        assert [line["message"].split()[0] for line in lines] == [
            "created",
            "command",
            "exit",
            "ended",
        ]
        assert all(line["level"] == "info" and line["message"].isprintable() for line in lines)
        assert (
            server.api.get(path, params={"start": int(time.time() + 9) * 1000}).json()["logs"] == []
        )
        query = {"direction": "backward", "search": "pid", "limit": 1}
        (entry,) = server.api.get(f"/v2{path}", params=query).json()["logs"]
        assert entry["fields"]["exitCode"] == "0"
        assert server.api.get(f"/v2{path}", params={"level": "error"}).json() == {"logs": []}

    def test_every_described_route_exists_and_needs_the_key(self, server):
        for route, methods in SPEC["paths"].items():
            for method in methods.keys() - {"parameters"}:
                path = route.replace("{id}", "absent")
                assert "API has no" not in call(server, method.upper(), path).text
                refusal(call(server, method.upper(), path, headers={"X-API-Key": "wrong"}), 401)


class TestErasing:
    def test_killing_leaves_none_of_its_memory_files_or_variables(self, new_server):
        server, canary = new_server().start(), uuid.uuid4().hex
        sandbox = server.create(envs={"CANARY": canary})
        sandbox.files.write("f", canary)
        Native(server, sandbox).set(rollingSnapshots={"intervalSeconds": 1, "keep": 2})
        eventually(lambda: Native(server, sandbox).get("/snapshots"))
        sandbox.pause()

        def holders():
            skipped = ["--exclude-dir=kit-*", "--exclude-dir=image-*", "--exclude-dir=slots"]
            search = ["grep", "-rlF", *skipped, canary, server.data]
            return subprocess.run(search, capture_output=True, text=True).stdout

        assert "/snapshot-" in holders()
        assert "/records.db" in holders()
        sandbox.kill()
        eventually(lambda: (holders(), Host(server).slots()) == ("", set()))


class TestMetering:
    def test_metrics_follow_the_guest(self, server, sandbox):
        (first,) = sandbox.get_metrics()
        assert (first.cpu_count, first.mem_total) == (2, 512 * MIB)
        hold_memory(sandbox, 100)
        sh(sandbox, "head -c 50M /dev/zero >f")
        spawn(sandbox, "yes >/dev/null")

        def caught_up():
            last = sandbox.get_metrics()[-1]
            assert 100 * MIB < last.mem_used - first.mem_used < 150 * MIB
            assert 50 * MIB <= last.disk_used - first.disk_used < 60 * MIB
            assert 5 < last.cpu_used_pct <= 100

        eventually(caught_up)
        assert sandbox.get_metrics(end=datetime.now(UTC) - timedelta(hours=1)) == []
        latest = server.api.get(
            "/sandboxes/metrics", params={"sandbox_ids": f"{sandbox.sandbox_id},x"}
        )
        assert list(latest.json()["sandboxes"]) == [sandbox.sandbox_id]

    @pytest.mark.gvisor  # Under emulation the host's counters measure the emulator.
    def test_usage_counts_work_and_memory_and_stops_with_a_pause(self, server, sandbox):
        native = Native(server, sandbox)
        hold_memory(sandbox, 256)
        sh(sandbox, "head -c 20M /dev/urandom >f")
        started, before = time.monotonic(), native.get()["usage"]
        sh(sandbox, "python -c 'import time\nwhile time.process_time() < 1: sum(range(99999))'")
        time.sleep(1)
        busy, elapsed = native.get()["usage"], time.monotonic() - started
        assert 0.3 < busy["cpuSeconds"] - before["cpuSeconds"] < elapsed
        assert 0.24 < (busy["residentGiBSeconds"] - before["residentGiBSeconds"]) / elapsed < 0.35
        assert 20 * MIB <= busy["storedBytes"] < 30 * MIB

        sandbox.pause()
        paused = native.get()["usage"]
        assert (paused["residentBytes"], paused["storedBytes"] > 276 * MIB) == (0, True)
        time.sleep(allow(0.5))
        sandbox.kill()
        assert native.get()["usage"] == {**paused, "storedBytes": 0}
