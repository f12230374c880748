"""Restarts, upgrades, reboots, full disks and damaged snapshots lose nothing."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import uuid
from contextlib import closing

import pytest
from e2b import Sandbox, SandboxException
from harness.clock import allow, eventually
from harness.guest import Reader, mark, marks, sh, spawn
from harness.host import Host
from harness.native import Native
from harness.settings import BUILD, MIB, sized
from harness.wire import refusal

KEPT = ("kept", "kept")


def marked(server, **options):
    sandbox = server.create(**options)
    mark(sandbox, "kept")
    return sandbox


def after(commands):
    """A wrapper that runs the server in a mount namespace of its own, set up by these commands."""
    return ["unshare", "--mount", "sh", "-c", f'{commands} && exec "$@"', "sh"]


def reboot(server):
    """Kills what a stopped server left, and starts one that sees another boot id."""
    host = Host(server)
    for slot in host.slots():
        for pid in host.members(slot):
            os.kill(pid, signal.SIGKILL)
    (server.home / "boot_id").write_text(str(uuid.uuid4()))
    server.start(after(f"mount --bind {server.home}/boot_id /proc/sys/kernel/random/boot_id"))


class TestRestarts:
    def test_running_and_paused_sandboxes_survive_a_restart_and_a_crash(self, new_server):
        server = new_server().start()
        running, paused = marked(server), marked(server)
        snapshot = running.create_snapshot().snapshot_id
        for how in (signal.SIGTERM, signal.SIGKILL):
            paused.pause()
            before = Native(server, running).get()["usage"]["cpuSeconds"]
            server.stop(how)
            server.start()
            assert server.states() == {running.sandbox_id: "running", paused.sandbox_id: "paused"}
            assert Native(server, running).get()["usage"]["cpuSeconds"] >= before
            assert marks(running) == marks(paused.connect()) == KEPT
        running.pause()
        assert marks(running.connect()) == marks(server.create(template=snapshot)) == KEPT

    def test_a_reboot_ends_running_ones_and_keeps_paused_ones_and_snapshots(self, new_server):
        server = new_server().start()
        running, paused = Native(server, marked(server)), marked(server)
        paused.pause()
        running.set(rollingSnapshots={"intervalSeconds": 1, "keep": 1})
        eventually(lambda: running.get("/snapshots"))
        server.stop(signal.SIGKILL)
        reboot(server)
        assert running.get()["endReason"] == "host restart"
        rescued = server.create(template=running.get("/snapshots")[0]["snapshotID"])
        assert marks(paused.connect()) == marks(rescued) == KEPT

    @pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGPWR], ids=lambda how: how.name)
    def test_a_shutdown_pauses_every_running_one(self, new_server, how):
        server = new_server()
        system = "stopping" if how == signal.SIGTERM else "running"
        (server.home / "bin").mkdir()
        (server.home / "bin/systemctl").write_text(f"#!/bin/sh\necho {system}\n")
        (server.home / "bin/systemctl").chmod(0o755)
        server.start(after(f"mount --bind {server.home}/bin /usr/local/sbin"))
        sandboxes = [marked(server) for _ in range(3)]
        stream = spawn(sandboxes[0], "sleep infinity")
        server.process.send_signal(signal.SIGHUP)
        assert server.stop(how) == 0
        assert os.listdir(server.data / "host/slots") == []
        server.start()
        assert set(server.states().values()) == {"paused"}
        assert [marks(sandbox.connect()) for sandbox in sandboxes] == [KEPT] * 3
        assert [process.pid for process in sandboxes[0].commands.list()] == [stream.pid]

    def test_a_paused_sandbox_expires_with_its_retention(self, new_server):
        server = new_server().start()
        expired, kept = server.create(), server.create()
        for sandbox, hours in ((expired, 1), (kept, 2)):
            sandbox.set_paused_retention(hours * 3600)
            sandbox.pause()
        saved = server.saved_state(expired.sandbox_id)
        server.stop()
        with closing(sqlite3.connect(server.data / "server/records.db")) as records, records:
            records.execute("UPDATE sandboxes SET retained_from_ms = retained_from_ms - 3600000")
        server.start()
        eventually(lambda: server.states() == {kept.sandbox_id: "paused"} and not saved.exists())
        assert Native(server, expired).events("ended")[0]["cause"] == "paused retention"

    def test_prune_ends_paused_sandboxes_and_keeps_snapshots(self, new_server):
        server = new_server().start()
        sandbox = marked(server)
        sandbox.create_snapshot("work")
        sandbox.pause()
        server.stop()
        kept = "Snapshots and templates are kept, in the data folder."
        assert server.prune().stdout == f"Ended 1 sandboxes.\n{kept}\n"
        assert len(server.artifacts()) == 1
        assert marks(server.start().create(template="work")) == KEPT


class TestUpgrades:
    @pytest.fixture
    def upgraded(self, new_server):
        """A server with another build than its two sandboxes', one running and one paused."""
        server = new_server(linger_seconds=0).start()
        running, paused = marked(server), marked(server)
        paused.pause()
        (old_kit,) = server.artifacts("kit")
        return server.upgrade(), old_kit, running, paused

    def test_the_old_build_is_kept_for_as_long_as_it_is_needed(self, upgraded):
        server, old_kit, running, paused = upgraded
        assert len(server.artifacts("kit")) == 2
        running.pause()
        assert marks(running.connect()) == marks(paused.connect()) == KEPT
        assert marks(paused.fork()[0]) == KEPT
        running.pause()
        running.connect(on_resume="reboot")
        for other in server.states().keys() - {running.sandbox_id}:
            Sandbox.kill(other, **server.options)
        server.stop()
        server.start()
        eventually(lambda: not old_kit.exists())
        assert marks(running) == ("kept", "")

    def test_without_it_memory_is_refused_and_the_disk_still_boots(self, upgraded):
        _, old_kit, _, paused = upgraded
        shutil.rmtree(old_kit)
        with pytest.raises(SandboxException, match=r"another engine build.*memory:false"):
            paused.connect()
        assert marks(paused.connect(on_resume="reboot")) == ("kept", "")


def cut(file):
    os.truncate(file, file.stat().st_size // 2)


def flip(file):
    with file.open("r+b") as stream:
        stream.seek(file.stat().st_size // 2)
        byte = stream.read(1)[0]
        stream.seek(-1, os.SEEK_CUR)
        stream.write(bytes([byte ^ 1]))


class TestDamage:
    @pytest.mark.parametrize("damage", [cut, flip, os.unlink])
    def test_any_damaged_file_is_named_and_mending_it_mends_all(self, cold_server, damage):
        sandbox = marked(cold_server)
        sandbox.pause()
        saved, spare = cold_server.saved_state(sandbox.sandbox_id), cold_server.home / "spare"
        files = [file for file in saved.rglob("*") if file.is_file() and file.suffix != ".json"]
        assert len(files) >= 3
        for file in files:
            subprocess.run(["cp", "-p", file, spare], check=True)
            damage(file)
            body = {"memory": file.parent.name != "boot"}
            reply = cold_server.api.post(f"/sandboxes/{sandbox.sandbox_id}/connect", json=body)
            assert f"damaged: its file {file.relative_to(saved)}" in refusal(reply, 409)
            spare.rename(file)
        assert marks(sandbox.connect()) == KEPT

    def test_with_damaged_memory_nothing_starts_but_the_disk_boots(self, cold_server):
        sandbox, other = marked(cold_server), marked(cold_server)
        sandbox.pause()
        snapshot = sandbox.create_snapshot().snapshot_id
        cut(next((cold_server.saved_state(sandbox.sandbox_id) / "memory").iterdir()))
        for start in (sandbox.connect, sandbox.fork, lambda: cold_server.create(template=snapshot)):
            with pytest.raises(SandboxException, match="snapshot is damaged"):
                start()
        assert "damaged" in refusal(Native(cold_server, other).roll_back(snapshot), 409)
        assert marks(other) == KEPT
        assert marks(sandbox.connect(on_resume="reboot")) == ("kept", "")

    @pytest.mark.parametrize(
        ("change", "complaint"),
        [
            ({"cpuFeatures": ["warp-drive"]}, "needs a processor with warp-drive"),
            ({"format": 2}, "later release"),
            ({"checksums": None}, "manifest cannot be read"),
        ],
    )
    def test_a_snapshot_that_this_host_cannot_use_says_why(self, cold_server, change, complaint):
        sandbox = cold_server.create()
        sandbox.pause()
        manifest = cold_server.saved_state(sandbox.sandbox_id) / "manifest.json"
        manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
        with pytest.raises(SandboxException, match=complaint):
            sandbox.connect()

    @pytest.mark.gvisor
    @pytest.mark.parametrize(("step", "mib"), [("restore", 0), ("create", 150)])
    def test_an_engine_that_fails_to_resume_leaves_the_snapshot_whole(self, new_server, step, mib):
        """Only a large sandbox is created first, and restored in a second step."""
        server = new_server(linger_seconds=0)
        switch, server.flags["runsc"] = server.home / "fail", server.home / "runsc"
        (server.home / "runsc").write_text(
            f"#!/bin/sh\n'{BUILD}/runsc' \"$@\" || exit\n"
            f"case \"$*\" in *' {step} '*) [ ! -e '{switch}' ];; esac\n"
        )
        sandbox = marked(server.start())
        sh(sandbox, f"head -c {mib}M /dev/urandom >/dev/shm/ballast")
        sandbox.pause()
        switch.touch()
        reply = server.api.post(f"/sandboxes/{sandbox.sandbox_id}/connect")
        assert "could not restore the memory" in refusal(reply, 503)
        eventually(lambda: Host(server).slots() == set())
        switch.unlink()
        assert marks(sandbox.connect()) == KEPT

    @pytest.mark.gvisor
    @pytest.mark.heavy
    def test_a_sandbox_with_few_pages_and_very_many_files_resumes(self, cold_server):
        sandbox, count = cold_server.create(), sized(5000, 150_000)
        sh(sandbox, f"mkdir many && cd many && seq {count} | xargs touch", timeout=0)
        host = Host(cold_server)
        limits = host.limits(host.slot_of(sandbox.sandbox_id))
        Sandbox.delete_snapshot(sandbox.create_snapshot().snapshot_id, **cold_server.options)
        assert host.limits(host.slot_of(sandbox.sandbox_id)) == limits
        sandbox.pause()
        assert sh(sandbox.connect(), "ls -U many | wc -l") == str(count)
        assert host.limits(host.slot_of(sandbox.sandbox_id)) == limits

    @pytest.mark.gvisor
    def test_what_was_saved_with_a_gofer_opens_without_one(self, new_server):
        server = new_server(linger_seconds=0)
        server.flags["runsc"] = own = server.home / "runsc"  # The operator's own gets a gofer.
        own.write_text(f"#!/bin/sh\nexec '{BUILD}/runsc' \"$@\"\n")
        whole, disk_only = marked(server.start()), marked(server)
        whole.pause()
        disk_only.pause(mode="filesystem")
        server.stop()
        del server.flags["runsc"]
        server.start()
        assert marks(whole.connect()) == KEPT
        assert marks(disk_only.connect()).count("kept") == 1

    @pytest.mark.gvisor  # Linux does not let a guest stop its init.
    @pytest.mark.heavy
    def test_a_silent_guest_is_paused_only_whole_and_then_needs_a_reboot(self, new_server):
        server = new_server(start_seconds=allow(6)).start()
        sandbox = marked(server)
        path = f"/sandboxes/{sandbox.sandbox_id}"
        sh(sandbox, "(sleep 0.2; kill -STOP 1) >/dev/null 2>&1 &", user="root")
        eventually(lambda: server.api.post(f"{path}/snapshots", json={"memory": False}).is_error)
        for body in ({"memory": False}, {"requireHealthyGuest": True}):
            assert "does not answer" in refusal(server.api.post(f"{path}/pause", json=body), 503)
        sandbox.pause()
        reply = server.api.post(f"{path}/connect")
        assert reply.json()["error_code"] == "sandbox_snapshot_guest_agent_unresponsive"
        assert marks(sandbox.connect(on_resume="reboot")) == ("kept", "")


class TestFullDisk:
    @pytest.fixture
    def cramped(self, new_server):
        """A server whose data folder is a small file system, and a function that fills that."""
        server = new_server(linger_seconds=0)
        disk = server.home / "disk"
        subprocess.run(["mkfs.ext4", "-q", "-m0", disk, "4G"], check=True, capture_output=True)
        server.data.mkdir()
        holder = subprocess.Popen(
            [*after(f"mount -o loop {disk} {server.data}"), "sh", "-c", "echo; read end"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert holder.stdout.readline()
        server.enter(holder.pid)
        filler = server.data / "filler"

        def leave(free_bytes):
            filler.unlink(missing_ok=True)
            size = shutil.disk_usage(server.data).free - free_bytes
            subprocess.run(["fallocate", "-l", str(size), filler], capture_output=True)

        try:
            yield server.start(), leave
        finally:
            filler.unlink(missing_ok=True)
            server.halt()
            holder.communicate()

    @pytest.mark.heavy
    @pytest.mark.gvisor  # The emulated host has no loop device.
    def test_saving_fails_clearly_and_the_sandbox_runs_on_undisturbed(self, cramped):
        server, leave = cramped
        sandbox, before = marked(server, lifecycle={"on_timeout": "pause"}), server.artifacts()
        native, stream = Native(server, sandbox), spawn(sandbox, "cat", stdin=True)
        for free in (0, 20 * MIB):
            leave(free)
            for call in ("pause", "fork", "snapshots"):
                reply = server.api.post(f"/sandboxes/{sandbox.sandbox_id}/{call}")
                assert "the host's disk is full" in refusal(reply, 507)
        sandbox.set_timeout(0)
        eventually(lambda: "disk is full" in str(native.events("failed")))
        stream.send_stdin("still here")
        Reader(stream).until("still here")
        assert server.artifacts() == before
        leave(500 * MIB)
        eventually(lambda: native.state == "paused")
        assert marks(sandbox.connect()) == KEPT
