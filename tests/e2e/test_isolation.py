"""The trust zones, seen from the host and from inside a guest."""

import hashlib
import os
import socket
import time
import uuid
from pathlib import Path

import httpx
import pytest
from harness.clock import eventually, within
from harness.guest import attempt, count, sh, spawn
from harness.host import Host, links, status
from harness.memory import search_memory
from harness.settings import ENGINE, MIB

GATEWAY = "10.200.0.1"
GUEST = "10.200.0.2"
NO_CAPABILITIES = "0" * 16


class TestOnTheHost:
    def test_the_server_has_no_privilege_and_sees_only_its_own_folder(self, server):
        pid = server.process.pid
        fields = status(pid)
        assert {int(n) for n in (fields["Uid"] + " " + fields["Gid"]).split()} == {
            Host(server).uids[0]
        }
        assert (fields["CapEff"], fields["CapPrm"]) == (NO_CAPABILITIES, NO_CAPABILITIES)
        assert (fields["Groups"], fields["NoNewPrivs"]) == ("", "1")
        assert Path(f"/proc/{pid}/root").samefile(server.data / "server")

    def test_the_root_helper_is_off_the_servers_network(self, server):
        helper = Host(server).helper()
        assert (status(helper)["Name"], status(helper)["Uid"].split()[0]) == ("berth-helper", "0")
        assert links(f"/proc/{helper}/ns")["net"] != links("/proc/self/ns")["net"]

    def test_the_server_has_no_capability_and_each_thread_a_filter(self, server):
        def status(path):
            return dict(line.split(":\t", 1) for line in Path(path).read_text().splitlines())

        server.create().pause()  # That starts its other threads.
        inherited = int(status("/proc/self/status")["Seccomp_filters"])
        threads = [status(p) for p in Path(f"/proc/{server.process.pid}/task").glob("*/status")]
        assert len(threads) > 1
        for thread in threads:
            assert {int(thread[f"Cap{s}"], 16) for s in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {0}
            assert (thread["NoNewPrivs"], int(thread["Seccomp_filters"])) == ("1", inherited + 1)

    def test_the_api_key_is_stored_only_as_a_hash(self, server):
        digest = hashlib.sha256(server.key.encode()).hexdigest()
        assert [row["sha256"] for row in server.query("SELECT sha256 FROM api_keys")] == [digest]
        for file in (*(server.data / "server").rglob("*"), server.home / "log"):
            assert file.is_dir() or server.key[4:].encode() not in file.read_bytes()

    def test_the_records_have_a_schema_version(self, server):
        assert server.query("PRAGMA user_version")[0][0] >= 1

    def test_each_engine_has_its_own_uid_namespaces_and_root(self, server):
        host = Host(server)
        slots = [host.slot_of(server.create().sandbox_id) for _ in range(2)]
        engines = [host.engine_in(slot) for slot in slots]
        for slot, engine in zip(slots, engines, strict=True):
            assert set(status(engine)["Uid"].split()) == {str(host.uids[slot])}
            assert status(engine)["Seccomp"] == "2"
            assert not {"usr", "home", "root"} & set(os.listdir(f"/proc/{engine}/root"))
        for kind in ("net", "mnt"):
            pids = (*engines, host.helper(), server.process.pid)
            assert len({links(f"/proc/{pid}/ns")[kind] for pid in pids}) == len(pids)

    @pytest.mark.gvisor
    def test_gvisor_has_no_gofer_and_no_view_of_the_hosts_processes(self, server, sandbox):
        host = Host(server)
        slot = host.slot_of(sandbox.sandbox_id)
        commands = b"".join(Path(f"/proc/{pid}/cmdline").read_bytes() for pid in host.members(slot))
        assert b"runsc-sandbox" in commands
        assert b"runsc-gofer" not in commands
        assert " - proc " not in Path(f"/proc/{host.engine_in(slot)}/mountinfo").read_text()

    def test_no_process_of_a_slot_is_root(self, server, sandbox):
        host = Host(server)
        slot = host.slot_of(sandbox.sandbox_id)
        spawn(sandbox, "sleep infinity", user="root")
        uids = {fields["Uid"].split()[0] for p in host.members(slot) if (fields := status(p))}
        assert uids == {str(host.uids[slot])}

    def test_a_sandbox_has_limits_on_processors_memory_and_tasks(self, server, sandbox):
        host = Host(server)
        limits = host.limits(host.slot_of(sandbox.sandbox_id))
        assert limits["cores"] == {"gvisor": 2, "firecracker": 3}[ENGINE]
        assert 512 * MIB <= limits["memory"] <= 1024 * MIB
        assert limits["tasks"] <= 8192


class TestInTheGuest:
    def test_the_kernel_and_the_files_are_not_the_hosts(self, server, sandbox):
        host_boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        assert attempt(sandbox, "cat /proc/sys/kernel/random/boot_id").stdout.strip() != host_boot
        assert not sandbox.files.exists(str(server.data))
        assert "berth-guest" in sh(sandbox, "ps -p 1 -o args=")

    def test_two_sandboxes_share_no_files_processes_or_ports(self, server):
        one, two = server.create(), server.create()
        paths = ["/home/user/f", "/tmp/f", "/dev/shm/f", "/usr/bin/f", "/run/f"]
        one.files.write_files([{"path": path, "data": "x"} for path in paths])
        spawn(one, "exec python3 -m http.server -b 127.0.0.1")
        eventually(lambda: attempt(one, ": </dev/tcp/127.0.0.1/8000").exit_code == 0)
        assert [path for path in paths if two.files.exists(path)] == []
        assert count(two, "python3 -m http.server -b 127.0.0.1") == 0
        assert "refused" in attempt(two, ": </dev/tcp/127.0.0.1/8000").stderr

    def test_root_can_mount_in_a_user_namespace(self, sandbox):
        mount = "sudo unshare -rm sh -c 'mount -t tmpfs none /mnt && stat -fc %T /mnt'"
        assert sh(sandbox, mount) == "tmpfs"

    def test_a_sandbox_is_never_reused(self, new_server):
        server = new_server(pool_size=1, max_sandboxes=1).start()
        first = server.create(envs={"PRIVATE": "x"})
        first.files.write("f", "x")
        first.kill()
        assert sh(server.create(), 'ls; echo "<$PRIVATE>"') == "<>"

    def test_clones_have_their_own_entropy_and_the_right_time(self, server):
        draws = set()
        for _ in range(3):
            sandbox = server.create()
            before = time.time()
            now, draw = sh(sandbox, "date +%s.%N; head -c 18 /dev/urandom | base64").split()
            assert before - 1 < float(now) < time.time() + 1
            draws.add(draw)
        assert len(draws) == 3

    def test_no_key_or_token_enters_its_memory(self, server, sandbox, envd):
        marker = uuid.uuid4().hex  # Sent on purpose, to prove the search.
        sandbox.files.write("f", "x")
        url = httpx.URL(sandbox.download_url("f"))
        credentials = {"X-API-Key": server.key, "Authorization": f"Bearer {server.key}"}
        assert envd.get(url, headers=credentials).text == "x"
        spawn(sandbox, "sleep infinity", envs={"MARKER": marker})
        secrets = [server.key, envd.token, url.params["signature"]]
        found = search_memory(Host(server).engine_of(sandbox.sandbox_id), [marker, *secrets])
        assert found == {marker}

    @pytest.mark.parametrize("user", ["user", "root"])
    @pytest.mark.parametrize("address", ["127.0.0.1", GUEST, GATEWAY])
    def test_its_own_code_is_refused_at_the_daemons_port(self, sandbox, address, user):
        result = attempt(sandbox, f"curl -s http://{address}:49983/health", user=user)
        # curl's codes for a refused, a silently closed and a reset connection.
        assert result.exit_code in (7, 52, 55, 56)

    def test_the_hosts_ports_are_not_at_its_gateway_or_its_loopback(self, server, sandbox):
        assert f"default via {GATEWAY}" in sh(sandbox, "ip route")
        with socket.create_server(("127.0.0.1", 0)) as listener:
            listener.setblocking(False)
            for address in ("127.0.0.1", GATEWAY):
                for port in (listener.getsockname()[1], server.port):
                    with within(5):
                        result = attempt(sandbox, f": </dev/tcp/{address}/{port}", user="root")
                    assert "Connection refused" in result.stderr
            with pytest.raises(BlockingIOError):
                listener.accept()
