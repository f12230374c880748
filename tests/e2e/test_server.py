"""Starting, stopping and restarting a server, and faults beneath it."""

import os
import re
import signal
import socket
import stat
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from e2b import Sandbox, SandboxNotRunningException
from harness.clock import allow, eventually
from harness.guest import sh, spawn
from harness.host import Footprint, Host, read
from harness.server import berth
from harness.settings import BERTH, BUILD, MIB
from harness.wire import refusal

HAS_VIRTUALIZATION = bool({"vmx", "svm"} & set(read("/proc/cpuinfo").split()))


def refused_start(server):
    """The one line with which the server declines to start."""
    result = berth(*server.arguments)
    assert result.returncode == 1
    (sentence,) = result.stderr.splitlines()
    return sentence


class TestStarting:
    def test_the_env_file_is_private_and_complete(self, server):
        env = (server.data / "env").stat()
        assert (env.st_uid, stat.S_IMODE(env.st_mode)) == (0, 0o600)
        assert re.fullmatch("e2b_[0-9a-f]{40}", server.key)
        assert server.env == {
            "E2B_API_URL": server.url,
            "E2B_SANDBOX_URL": server.url,
            "E2B_VOLUME_API_URL": server.url,
            "E2B_DOMAIN": f"localhost:{server.port}",
            "E2B_API_KEY": server.key,
        }

    def test_a_port_in_use_is_refused(self, new_server):
        with socket.create_server(("127.0.0.1", 0)) as holder:
            port = holder.getsockname()[1]
            server = new_server(listen=f"127.0.0.1:{port}")
            assert re.search(f"port {port} .*in use", refused_start(server))
        assert not (server.data / "env").exists()

    def test_a_folder_in_use_is_refused_and_its_server_unharmed(self, server, sandbox, new_server):
        env = (server.data / "env").read_text()
        assert f"process {server.process.pid}" in refused_start(new_server(data_dir=server.data))
        pruned = server.prune()
        assert pruned.returncode == 1
        assert str(server.data) in pruned.stderr
        assert (server.data / "env").read_text() == env
        assert sh(sandbox, "echo ok") == "ok"

    def test_a_folder_with_somebody_elses_files_is_left_alone(self, new_server):
        server = new_server()
        server.data.mkdir()
        (server.data / "env").write_text("precious")
        assert "has its own 'env'" in refused_start(server)
        assert {f.name: f.read_text() for f in server.data.iterdir()} == {"env": "precious"}

    @pytest.mark.parametrize(("owner", "mode"), [(0, 0o1777), (12345, 0o700), (0, 0o770)])
    def test_a_folder_that_others_may_write_is_refused(self, new_server, owner, mode):
        server = new_server()
        server.data.mkdir()
        os.chown(server.data, owner, 12345)
        server.data.chmod(mode)
        assert "writable only by root or you" in refused_start(server)

    @pytest.mark.gvisor
    def test_a_missing_cgroup_controller_is_named(self, new_server):
        hide = 'mount -t tmpfs none /sys/fs/cgroup && mkdir /sys/fs/cgroup/cpu && exec "$@"'
        command = ["unshare", "--mount", "sh", "-c", hide, "sh", BERTH, *new_server().arguments]
        result = subprocess.run(command, capture_output=True, text=True, timeout=allow(60))
        assert result.returncode == 1
        assert re.fullmatch("berth: the cgroup controller 'memory' is missing.*\n", result.stderr)

    @pytest.mark.gvisor
    def test_it_finds_cgroups_that_a_fresh_sys_hides(self, new_server):
        server = new_server()
        hide = (
            'umount --lazy /sys && mount -t sysfs sys /sys && exec "$@"'  # As `ip netns exec` does.
        )
        server.start(["unshare", "--mount", "sh", "-c", hide, "sh"])
        sandbox, host = server.create(), Host(server)
        assert host.limits(host.slot_of(sandbox.sandbox_id))["cores"] == 2

    @pytest.mark.skipif(HAS_VIRTUALIZATION, reason="needs a processor that cannot run a VM")
    def test_without_kvm_firecracker_is_refused_and_gvisor_is_chosen(self, new_server):
        assert "KVM cannot boot a guest" in refused_start(new_server(engine="firecracker"))
        log = new_server(engine="auto").start().log()
        assert "engine: gvisor, because Firecracker cannot run: the processor has neither" in log

    def test_a_malformed_address_is_refused(self, new_server):
        assert "'nowhere' is not an address" in refused_start(new_server(listen="nowhere"))

    @pytest.mark.gvisor
    def test_a_missing_engine_is_refused(self, new_server):
        assert "/no/such/runsc" in refused_start(new_server(runsc="/no/such/runsc"))

    def test_prune_refuses_what_is_no_data_folder(self, tmp_path):
        result = berth("prune", "--data-dir", tmp_path, "--all")
        assert "not a Berth data folder" in result.stderr
        assert (result.returncode, list(tmp_path.iterdir())) == (1, [])

    def test_two_servers_share_a_machine_and_nothing_else(self, server, sandbox, new_server):
        other = new_server().start()
        assert sh(other.create(), "echo ok") == "ok"
        refusal(other.api.get("/sandboxes", headers={"X-API-Key": server.key}), 401)
        refusal(other.api.get(f"/sandboxes/{sandbox.sandbox_id}"), 404)
        other.stop()
        assert other.prune().returncode == 0
        assert sh(sandbox, "echo ok") == "ok"


class TestRestarting:
    @pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
    def test_a_sandbox_is_adopted_with_all_that_it_had(self, new_server, how):
        server = new_server(pool_size=1).start()
        host, key = Host(server), server.key
        request = {"metadata": {"a": "b"}, "envs": {"C": "d"}, "idempotency_key": "once"}
        sandbox = server.create(**request)
        sandbox.set_timeout(allow(2000))
        sandbox.files.write("f", "kept")
        command = spawn(sandbox, "cat", stdin=True)
        info, old_slots = sandbox.get_info(), host.slots()
        killed = server.create()
        killed.kill()

        assert server.stop(how) == (0 if how == signal.SIGTERM else -how)
        server.start()

        assert (server.key, server.running()) == (key, {sandbox.sandbox_id})
        assert sandbox.get_info() == info
        assert sh(sandbox, "echo $C $(cat f)") == "d kept"
        again = sandbox.commands.connect(command.pid, timeout=allow(60))
        again.send_stdin("still here")
        again.close_stdin()
        assert again.wait().stdout == "still here"
        assert server.create(**request).sandbox_id == sandbox.sandbox_id
        eventually(lambda: len(host.slots()) == 2)  # The sandbox's, and a new pool's.
        assert host.slot_of(sandbox.sandbox_id) in old_slots & host.slots()
        assert sandbox.kill() is True
        eventually(lambda: host.slot_of(sandbox.sandbox_id) not in host.slots())

    def test_sandboxes_that_ended_while_it_was_down_are_recorded_so(self, new_server):
        server = new_server().start()
        host = Host(server)
        dead, overdue = server.create().sandbox_id, server.create()
        overdue.set_timeout(allow(2))
        server.stop(signal.SIGKILL)
        os.kill(host.engine_of(dead), signal.SIGKILL)
        time.sleep(allow(2))
        server.start()
        assert server.running() == set()
        assert server.record(dead)["end_reason"] == "engine fault"
        assert server.record(overdue.sandbox_id)["end_reason"] == "timeout"
        eventually(lambda: host.slots() == set())

    def test_the_key_outlasts_a_failed_start_and_is_replaced_by_deleting_env(self, new_server):
        server = new_server().start()
        key, env = server.key, (server.data / "env").read_text()
        server.stop()
        assert (server.data / "lock").read_text() == ""
        refused_start(new_server(data_dir=server.data, runsc="/absent", firecracker="/absent"))
        assert (server.data / "env").read_text() == env
        (server.data / "env").unlink()
        server.start()
        assert server.running() == set()
        refusal(server.api.get("/sandboxes", headers={"X-API-Key": key}), 401)

    def test_a_data_folder_can_be_moved_while_its_sandboxes_run(self, new_server):
        server = new_server().start()
        sandbox = server.create()
        server.stop()
        server.data = server.flags["data_dir"] = server.data.rename(server.home / "moved")
        server.start()
        assert sh(sandbox, "echo ok") == "ok"

    def test_an_adopted_sandbox_counts_against_the_limit(self, new_server):
        server = new_server(max_sandboxes=1, pool_size=1, queue_seconds=1).start()
        server.create()
        server.stop()
        server.start()
        assert "(1)" in refusal(server.api.post("/sandboxes", json={"templateID": "base"}), 429)

    @pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
    def test_prune_leaves_nothing_on_the_host(self, new_server, how):
        server = new_server(pool_size=2).start()
        host = Host(server)
        sandbox = server.create()
        server.stop(how)
        assert host.members(host.slot_of(sandbox.sandbox_id))
        pruned = server.prune()
        assert (pruned.returncode, pruned.stdout) == (0, "Ended 1 sandboxes.\n")
        eventually(lambda: host.footprint() == Footprint())
        assert (host.disk_bytes("host"), host.claim.is_symlink()) == (0, False)
        assert server.record(sandbox.sandbox_id)["end_reason"] == "killed"


class TestFaults:
    def test_a_sandbox_whose_engine_dies_is_reported_gone_and_cleared_away(self, server, sandbox):
        host, neighbour = Host(server), server.create()
        handle = spawn(sandbox, "sleep infinity")
        os.kill(host.engine_of(sandbox.sandbox_id), signal.SIGKILL)
        with pytest.raises(SandboxNotRunningException):
            handle.wait()
        assert server.running() == {neighbour.sandbox_id}
        assert server.record(sandbox.sandbox_id)["end_reason"] == "engine fault"
        eventually(lambda: host.slot_of(sandbox.sandbox_id) not in host.slots())
        assert sh(neighbour, "echo ok") == "ok"

    @pytest.mark.gvisor  # Linux does not let a guest kill its init.
    def test_a_sandbox_that_kills_its_own_init_is_reported_gone(self, server, sandbox):
        with pytest.raises(SandboxNotRunningException):
            sh(sandbox, "kill -KILL 1; sleep infinity", user="root")
        assert server.running() == set()

    def test_killing_a_hung_sandbox_answers_the_calls_that_wait_on_it(self, server, sandbox, envd):
        os.kill(Host(server).engine_of(sandbox.sandbox_id), signal.SIGSTOP)
        # More calls than the server has connections to the guest, so that some are still dialling.
        with ThreadPoolExecutor(4) as pool:
            calls = [pool.submit(envd.get, "/health", timeout=allow(10)) for _ in range(4)]
            assert not wait(calls, allow(1)).done
            assert sandbox.kill() is True
            for call in calls:
                assert "was not found" in refusal(call.result(), 502)

    @pytest.mark.parametrize("option", ["pool_size", "spare_slots"])
    def test_an_engine_that_died_waiting_is_never_handed_out(self, new_server, option):
        server = new_server(**{option: 1}).start()
        host = Host(server)
        host.settled_footprint(slots=1)
        (slot,) = host.slots()
        os.kill(host.engine_in(slot), signal.SIGKILL)
        eventually(lambda: not host.members(slot))
        assert sh(server.create(retries=0), "echo ok") == "ok"

    def test_the_server_stops_if_its_helper_dies_and_loses_no_sandbox(self, new_server):
        server = new_server().start()
        sandbox = server.create()
        os.kill(Host(server).helper(), signal.SIGKILL)
        assert server.process.wait(allow(30)) == 1
        assert "berth-helper has died" in server.log()
        server.start()
        assert sh(Sandbox.connect(sandbox.sandbox_id, **server.options), "echo ok") == "ok"

    def check_a_failed_create(self, server, break_it, mend_it):
        host = Host(server)
        server.running()  # Opens the connection that the count of descriptors includes.
        before = host.settled_footprint(slots=0)
        break_it()
        message = refusal(server.api.post("/v2/sandboxes", json={"templateID": "base"}), 500)
        assert str(server.data) not in message
        assert f'"requestID":"{re.search(r"\[(\w+)\]", message)[1]}"' in server.log()
        eventually(lambda: host.assert_footprint(before))
        assert server.query("SELECT id FROM sandboxes") == []
        mend_it()
        assert sh(server.create(), "echo ok") == "ok"

    @pytest.mark.gvisor
    def test_a_create_whose_engine_fails_leaves_nothing(self, new_server):
        server = new_server(max_sandboxes=1)
        switch, wrapper = server.home / "fail", server.home / "runsc"
        # It fails after doing its work, which leaves the most to clear away.
        wrapper.write_text(f"#!/bin/sh\n'{BUILD}/runsc' \"$@\" || exit\n[ ! -e '{switch}' ]\n")
        server.flags["runsc"] = wrapper
        self.check_a_failed_create(server.start(), switch.touch, switch.unlink)

    def test_a_create_from_a_damaged_snapshot_leaves_nothing(self, new_server):
        server = new_server(max_sandboxes=1).start()
        files = server.data.glob("host/artifacts/snapshot-*/memory/*")
        saved = {file: file.read_bytes() for file in files if file.stat().st_size < 64 * MIB}
        self.check_a_failed_create(
            server,
            lambda: [file.write_bytes(data[: len(data) // 2]) for file, data in saved.items()],
            lambda: [file.write_bytes(data) for file, data in saved.items()],
        )
