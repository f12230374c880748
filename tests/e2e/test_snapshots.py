"""Forks, snapshots and rollbacks."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from e2b import RateLimitException, Sandbox, SandboxException, SandboxQuery
from harness.clock import allow, eventually
from harness.guest import Reader, count, mark, marks, sh, spawn
from harness.native import Native
from harness.wire import refusal


def fork(sandbox, number=1):
    return sandbox.fork(count=number, timeout=allow(600))


class TestForks:
    def test_forks_inherit_memory_disk_and_settings_and_then_part_ways(self, server):
        parent = server.create(envs={"A": "b"}, metadata={"c": "d"})
        mark(parent, "parent")
        pid, end_at = spawn(parent, "cat", stdin=True).pid, parent.get_info().end_at
        one, two = fork(parent, 2)
        mark(one, "one")
        mark(parent, "later")
        assert [marks(s) for s in (one, two, parent)] == [
            (t, t) for t in ("one", "parent", "later")
        ]
        assert sh(two, "echo $A $E2B_SANDBOX_ID") == f"b {two.sandbox_id}"
        assert (two.get_info().metadata, parent.get_info().end_at) == ({"c": "d"}, end_at)
        parent.kill()
        inherited = Reader(two.commands.connect(pid))
        two.commands.send_stdin(pid, "alive")
        inherited.until("alive")
        assert marks(fork(one)[0]) == ("one", "one")

    def test_the_parents_commands_are_undisturbed(self, sandbox):
        script = "i=0; until [ -e stop ]; do echo $((i++)); sleep 0.01; done"
        with ThreadPoolExecutor() as pool:
            counting = pool.submit(spawn(sandbox, script).wait)
            for _ in range(3):
                fork(sandbox)[0].kill()
                sandbox.create_snapshot()
            now = float(sh(sandbox, "date +%s.%N; touch stop"))
            assert abs(now - time.time()) < allow(1)
            lines = counting.result().stdout.split()
        assert lines == [str(i) for i in range(len(lines))] != []

    def test_clones_share_no_identity_entropy_or_stale_clock(self, server, sandbox):
        started = time.time()
        clones = [*fork(sandbox, 3), *(server.create() for _ in range(3))]
        draw = "import random, os; print(random.random(), os.urandom(16).hex())"
        facts = [sh(c, f"date +%s.%N; echo $E2B_SANDBOX_ID; python -c '{draw}'") for c in clones]
        times, *others = zip(*map(str.split, facts), strict=True)
        assert all(started - 1 < float(now) < time.time() + 1 for now in times)
        details = [server.api.get(f"/sandboxes/{c.sandbox_id}").json() for c in [*clones, sandbox]]
        for values in (*others, [detail["envdAccessToken"] for detail in details]):
            assert len(set(values)) == len(values)

    @pytest.mark.parametrize(("mode", "memory"), [(None, "kept"), ("filesystem", "")])
    def test_a_paused_parent_can_be_forked_and_stays_paused(self, sandbox, mode, memory):
        mark(sandbox, "kept")
        sandbox.pause(mode=mode)
        assert [marks(child) for child in fork(sandbox, 2)] == [("kept", memory)] * 2
        assert sandbox.get_info().state == "paused"
        assert marks(sandbox.connect()) == ("kept", memory)

    def test_each_fork_fails_by_itself_and_no_snapshot_is_left(self, new_server):
        server = new_server(max_sandboxes=2, queue_seconds=1).start()
        before = server.artifacts()
        outcomes = fork(server.create(), 2)
        assert {type(outcome) for outcome in outcomes} == {Sandbox, RateLimitException}
        eventually(lambda: server.artifacts() == before)

    @pytest.mark.parametrize("body", [{"count": 0}, {"count": 101}, {"timeout": -1}])
    def test_bad_numbers_are_refused(self, server, sandbox, body):
        reply = server.api.post(f"/sandboxes/{sandbox.sandbox_id}/fork", json=body)
        assert next(iter(body)) in refusal(reply, 400)


class TestSnapshots:
    @pytest.mark.parametrize(("mode", "memory"), [(None, "saved"), ("filesystem", "")])
    def test_a_snapshot_outlives_its_source_and_can_be_started_from(self, server, mode, memory):
        source = server.create(envs={"A": "old", "B": "old"})
        mark(source, "saved")
        snapshot = source.create_snapshot(mode=mode)
        mark(source, "later")
        source.kill()
        clone = server.create(template=snapshot.snapshot_id, envs={"B": "new"})
        assert (marks(clone), sh(clone, "echo $A $B")) == (("saved", memory), "old new")
        query = SandboxQuery(template=snapshot.snapshot_id)
        assert len(Sandbox.list(query, **server.options).next_items()) == 1

    def test_a_name_moves_to_the_latest_and_frees_the_one_before(self, server, sandbox):
        before = server.artifacts()
        for text in ("first", "second"):
            mark(sandbox, text)
            snapshot = sandbox.create_snapshot("my-work")
        assert [snapshot.snapshot_id] == snapshot.names == ["berth/my-work:default"]
        for reference in ("my-work", "my-work:default", snapshot.snapshot_id):
            assert marks(server.create(template=reference)) == ("second", "second")
        eventually(lambda: len(server.artifacts() - before) == 1)

    def test_lists_are_filtered_and_paged(self, server, sandbox):
        ids = [sandbox.create_snapshot(name).snapshot_id for name in ("a", "a:v2", None)]
        other = server.create().create_snapshot("ab").snapshot_id

        def listed(**options):
            pages, found = Sandbox.list_snapshots(limit=2, **options, **server.options), []
            while pages.has_next:
                found += [snapshot.snapshot_id for snapshot in pages.next_items()]
            return found[::-1]

        assert listed() == [*ids, other]
        assert listed(sandbox_id=sandbox.sandbox_id) == ids
        assert [listed(name=name) for name in ("a", *ids[1:], "b")] == [
            ids[:2],
            ids[1:2],
            ids[2:],
            [],
        ]

    def test_deleting_waits_for_its_sandboxes_and_frees_its_space(self, server, sandbox):
        before = server.artifacts()
        snapshot = sandbox.create_snapshot().snapshot_id
        clone = server.create(template=snapshot)
        with pytest.raises(SandboxException, match=clone.sandbox_id):
            Sandbox.delete_snapshot(snapshot, **server.options)
        clone.kill()
        assert [Sandbox.delete_snapshot(snapshot, **server.options) for _ in "12"] == [True, False]
        eventually(lambda: server.artifacts() <= before)
        with pytest.raises(SandboxException, match="does not exist"):
            server.create(template=snapshot)

    def test_a_snapshot_of_a_paused_sandbox_outlasts_its_resume(self, server, sandbox):
        mark(sandbox, "saved")
        sandbox.pause()
        snapshot = sandbox.create_snapshot().snapshot_id
        mark(sandbox.connect(), "later")
        assert marks(server.create(template=snapshot)) == ("saved", "saved")

    @pytest.mark.parametrize("name", ["base", "Upper", "a b", "../x", "x:", "other/x", "x" * 129])
    def test_a_bad_name_is_refused(self, server, sandbox, name):
        reply = server.api.post(f"/sandboxes/{sandbox.sandbox_id}/snapshots", json={"name": name})
        assert "name" in refusal(reply, 400)


class TestRollback:
    def test_it_restores_memory_and_disk_in_place(self, server, sandbox):
        native, info = Native(server, sandbox), sandbox.get_info()
        mark(sandbox, "good")
        victim = spawn(sandbox, "sleep 901")
        snapshot = sandbox.create_snapshot().snapshot_id
        for _ in range(2):
            mark(sandbox, "bad")
            sandbox.commands.kill(victim.pid)
            stream = spawn(sandbox, "sleep 902")
            assert native.roll_back(snapshot).json()["state"] == "running"
            assert marks(sandbox) == ("good", "good")
            assert (count(sandbox, "sleep 901"), count(sandbox, "sleep 902")) == (1, 0)
            with pytest.raises(Exception, match=r"(?i)connection|body|stream"):
                stream.wait()
        assert sandbox.get_info() == info

    def test_it_takes_a_paused_sandbox_another_sandboxs_snapshot_and_the_disk_alone(self, server):
        source, sandbox = server.create(envs={"A": "theirs"}), server.create(envs={"A": "mine"})
        mark(source, "saved")
        source.create_snapshot("shared")
        sandbox.pause()
        Native(server, sandbox).roll_back("shared", memory=False).raise_for_status()
        assert (marks(sandbox), sh(sandbox, "echo $A")) == (("saved", ""), "mine")

    def test_an_unknown_snapshot_changes_nothing(self, server, sandbox):
        mark(sandbox, "kept")
        assert "'absent' does not exist" in refusal(
            Native(server, sandbox).roll_back("absent"), 404
        )
        assert marks(sandbox) == ("kept", "kept")

    def test_rolling_snapshots_are_not_put_off_by_pauses(self, server, sandbox):
        native = Native(server, sandbox)
        native.set(rollingSnapshots={"intervalSeconds": allow(2), "keep": 1})
        eventually(lambda: sandbox.pause() and sandbox.connect() and native.get("/snapshots") != [])

    def test_rolling_snapshots_keep_the_latest_and_go_with_their_sandbox(self, server, sandbox):
        native, before = Native(server, sandbox), server.artifacts()
        asked = sandbox.create_snapshot().snapshot_id
        mark(sandbox, "good")
        native.set(rollingSnapshots={"intervalSeconds": 1, "keep": 2})
        eventually(lambda: len(native.events("snapshot")) > 4, 30)
        native.set(rollingSnapshots=None)
        eventually(lambda: [s["rolling"] for s in native.get("/snapshots")] == [True, True, False])
        assert [s["snapshotID"] for s in server.api.get("/snapshots").json()] == [asked]
        mark(sandbox, "bad")
        native.roll_back(native.get("/snapshots")[0]["snapshotID"]).raise_for_status()
        assert marks(sandbox) == ("good", "good")
        sandbox.kill()
        eventually(lambda: len(server.artifacts() - before) == 1)
