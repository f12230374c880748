"""A cluster whose stores fail, and whose nodes die, are cut off, drain and restart."""

import itertools
import os
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest
from e2b import Sandbox
from harness.clock import allow, eventually, within
from harness.cluster import Cluster, Line, each
from harness.guest import count, mark, marks, sh, spawn
from harness.native import Native
from harness.settings import LONG, sized
from harness.wire import Envd, refusal

pytestmark = [pytest.mark.gvisor, pytest.mark.heavy]
long = pytest.mark.skipif(not LONG, reason="needs BERTH_TEST_LONG=1")

BASE = {"templateID": "base", "timeout": 3600}
LEASE = allow(4)
SEED = int(os.environ.get("BERTH_TEST_SEED", "1"))


@pytest.fixture(scope="module")
def three_nodes():
    cluster = Cluster(pool_size=0, spare_slots=0, lease_seconds=LEASE)
    try:
        yield cluster.start()
    finally:
        cluster.close()


@pytest.fixture
def cluster(three_nodes):
    seen = len(three_nodes.log())
    try:
        yield three_nodes
        three_nodes.mend()
        eventually(lambda: not any(node.slots() for node in three_nodes.nodes))
    finally:
        print(three_nodes.log()[seen:], end="")


@contextmanager
def down(store):
    store.stop()
    try:
        yield
    finally:
        store.start()


def busy(node, text="alive", **options):
    """A sandbox with something on its disk, in its memory and among its processes."""
    sandbox = node.create(**options)
    mark(sandbox, text)
    spawn(sandbox, "exec sleep 1000").disconnect()
    return sandbox


def assert_whole(node, sandbox, text="alive"):
    found = Sandbox.connect(sandbox.sandbox_id, timeout=3600, **node.options)
    assert (marks(found), count(found, "sleep 1000")) == ((text, text), 1)


def protected(node):
    """One that is to come back, as it was when its marks said `newest`."""
    sandbox = busy(node, "oldest")
    Native(node, sandbox).set(restoreOnFailure=True)
    sandbox.create_snapshot()
    mark(sandbox, "newest")
    sandbox.create_snapshot()
    mark(sandbox, "unsaved")
    return sandbox


def until_lost(cluster, node):
    eventually(lambda: (node.name, "lost") in cluster.seen_by(cluster.others(node)[0]))


def until_moved(cluster, sandbox, node):
    def moved():
        reply = Native(cluster.others(node)[0], sandbox).call("GET")
        assert reply.is_success, reply.text
        assert reply.json()["state"] == "running"
        assert reply.json()["node"] != node.name

    eventually(moved)


def end_reason(node, sandbox):
    return Native(node, sandbox).call("GET").json().get("endReason")


class TestStores:
    def test_without_postgres_commands_go_on_and_nothing_is_lost(self, cluster):
        a, b, c = cluster.nodes
        running, paused, guarded = busy(a), busy(b), busy(c)
        paused.pause()
        Native(c, guarded).set(restoreOnFailure=True)
        line, guarded_line = Line(a, running), Line(c, guarded)
        path = f"/sandboxes/{running.sandbox_id}"
        with down(cluster.postgres):
            over = time.monotonic() + LEASE + 1
            for node in cluster.nodes:
                for method, target, body in (
                    ("POST", "/sandboxes", BASE),
                    ("GET", "/v2/sandboxes", None),
                    ("POST", f"{path}/pause", {}),
                    ("DELETE", path, None),
                    ("POST", f"/sandboxes/{paused.sandbox_id}/connect", {"timeout": 60}),
                ):
                    with within(2):
                        refusal(node.api.request(method, target, json=body), 503)
            while time.monotonic() < over:
                assert [line.run(node, "cat mark") for node in cluster.nodes] == ["alive"] * 3
                time.sleep(0.5)
            assert guarded_line.run(c, "true") is None
        eventually(lambda: guarded_line.run(a, "cat mark") == "alive")
        cluster.start()
        assert [cluster.owner(sandbox) for sandbox in (running, guarded)] == [a, c]
        for sandbox in (running, paused, guarded):
            assert_whole(cluster, sandbox)
        assert len(cluster.states()) == 3
        assert len(Native(b, running).events("command")) > 6

    def test_without_s3_saving_is_refused_and_the_sandbox_runs_on(self, cluster):
        a, b, _ = cluster.nodes
        sandbox = busy(a)
        with down(cluster.s3):
            for node, call in ((a, "pause"), (b, "snapshots")):
                with within(5):
                    refusal(node.api.post(f"/sandboxes/{sandbox.sandbox_id}/{call}", json={}), 503)
                assert cluster.states() == {sandbox.sandbox_id: "running"}
                assert marks(sandbox) == ("alive", "alive")
            refusal(cluster.drain(a), 503)
            assert (a.name, "draining") not in cluster.seen_by(b)
            assert httpx.get(f"{a.url}/ready").status_code == 200
            assert sh(b.create(), "echo new") == "new"
        assert cluster.api.get("/snapshots").json() == []
        sandbox.pause()
        assert_whole(b, sandbox)

    @long
    def test_a_pause_outlives_a_crash_of_postgres_and_of_its_node(self, cluster):
        a, b, _ = cluster.nodes
        sandbox = busy(a)
        sandbox.pause()
        cluster.postgres.kill()
        a.die()
        cluster.postgres.start()
        eventually(lambda: b.api.get("/sandboxes").is_success)
        assert_whole(b, sandbox)

    @long
    @pytest.mark.parametrize("store", ["database", "bucket"])
    def test_a_store_that_is_silent_is_no_worse_than_one_that_refuses(self, cluster, store):
        a = cluster.nodes[0]
        sandbox = busy(a)
        line = Line(a, sandbox)
        a.cut_off(**{"database": False, "bucket": False, "peers": False, store: True})
        with within(15):
            refusal(a.api.post(f"/sandboxes/{sandbox.sandbox_id}/pause"), 503)
        for _ in range(20):
            with within(1):
                assert line.run(a, "cat mark") == "alive"
            time.sleep(0.2)


class TestLostNodes:
    def test_what_was_saved_goes_on_elsewhere_and_the_rest_ends_truthfully(self, cluster):
        a, b, c = cluster.nodes
        paused, guarded, unasked, unsaved = busy(a), protected(a), a.create(), a.create()
        bystander = busy(b)
        unasked.create_snapshot()
        Native(a, unsaved).set(restoreOnFailure=True)
        paused.pause()
        a.die()
        assert_whole(c, paused)
        assert cluster.owner(paused, c) is c
        until_lost(cluster, a)
        until_moved(cluster, guarded, a)
        assert_whole(b, guarded, "newest")
        for sandbox in (unasked, unsaved):
            eventually(lambda: end_reason(c, sandbox) == "node lost")  # noqa: B023
            refusal(b.api.get(f"/sandboxes/{sandbox.sandbox_id}"), 404)
        assert_whole(c, bystander)
        eventually(lambda: b.api.get("/berth/v1/usage").json()["sandboxes"] == 3)

    def test_a_node_that_is_cut_off_freezes_what_may_come_back_elsewhere(self, cluster):
        a, b, _ = cluster.nodes
        guarded, plain = protected(a), busy(a)
        line, plain_line = Line(a, guarded), Line(a, plain)
        with Envd(a, guarded.sandbox_id) as envd:
            a.cut_off()
            until_moved(cluster, guarded, a)
            assert envd.get("/files?path=mark").status_code == 503
        assert line.run(b, "cat mark") == "newest"
        assert plain_line.run(a, "cat mark") == "alive"
        eventually(lambda: end_reason(b, plain) == "node lost")
        a.reconnect()
        eventually(lambda: a.slots() == 0)
        eventually(lambda: line.run(a, "cat mark") == "newest")
        assert plain_line.run(a, "true") is None
        assert end_reason(a, plain) == "node lost"

    @long
    def test_a_call_that_was_refused_in_a_partition_does_not_arrive_after_it(self, cluster):
        a, b, _ = cluster.nodes
        sandbox = busy(a)
        line = Line(a, sandbox)
        each(lambda _: line.run(b, "sleep 0.2"), range(4))  # These leave links open.
        a.cut_off(database=False, bucket=False)
        began = time.monotonic()
        refusal(b.api.delete(f"/sandboxes/{sandbox.sandbox_id}"), 503)
        a.reconnect()
        time.sleep(time.monotonic() - began + 1)  # TCP doubles its wait each time that it resends.
        assert_whole(a, sandbox)

    @long
    def test_a_paused_sandbox_that_was_taken_over_never_wakes_on_its_old_node(self, cluster):
        a, b, _ = cluster.nodes
        sandbox = busy(a, lifecycle={"on_timeout": "pause", "auto_resume": True})
        line = Line(a, sandbox)
        sandbox.pause()  # It stays in the node's memory.
        a.cut_off(database=False, bucket=False)
        assert_whole(b, sandbox)
        assert cluster.owner(sandbox, b) is b
        line.run(b, "echo moved >mark")
        assert line.run(a, "cat mark", 1) is None
        a.reconnect()
        eventually(lambda: line.run(a, "cat mark") is not None)
        assert line.run(a, "cat mark") == "moved"

    @long
    def test_a_rolling_snapshot_will_do_and_a_node_that_returns_destroys_its_copy(self, cluster):
        a, b, _ = cluster.nodes
        sandbox = busy(a)
        rolling = {"intervalSeconds": 2, "keep": 2}
        Native(a, sandbox).set(restoreOnFailure=True, rollingSnapshots=rolling)
        eventually(lambda: Native(a, sandbox).get("/snapshots") != [])
        a.stop(signal.SIGKILL)
        until_moved(cluster, sandbox, a)
        assert a.slots() == 1
        a.start()
        eventually(lambda: a.slots() == 0)
        assert_whole(a, sandbox)
        assert cluster.owner(sandbox, b) is not a


class TestMaintenance:
    def test_a_drain_moves_live_processes_and_the_node_takes_no_more(self, cluster):
        a, b, _ = cluster.nodes
        running, paused = [busy(a), busy(a)], busy(a)
        paused.pause()
        end = Native(a, running[0]).get()["endAt"]
        assert cluster.drain(a).status_code == 204
        for sandbox in running:
            eventually(lambda: Native(a, sandbox).state == "running")  # noqa: B023
            assert cluster.owner(sandbox) is not a
            assert (marks(sandbox), count(sandbox, "sleep 1000")) == (("alive", "alive"), 1)
        assert Native(b, running[0]).get()["endAt"] == end
        assert Native(b, paused).state == "paused"
        assert httpx.get(f"{a.url}/ready").status_code == 503
        assert (a.name, "draining") in cluster.seen_by(b)
        assert_whole(a, paused)
        assert a not in (cluster.owner(paused), cluster.owner(a.create()))
        eventually(lambda: a.slots() == 0)
        assert cluster.owner(a.restart().create()) is a

    @pytest.mark.parametrize("how", [pytest.param(signal.SIGTERM, marks=long), signal.SIGKILL])
    def test_a_node_that_restarts_within_its_lease_keeps_its_sandboxes(self, cluster, how):
        a, b, _ = cluster.nodes
        sandbox = busy(a)
        a.stop(how)
        a.start()
        assert_whole(b, sandbox)
        assert cluster.owner(sandbox) is a
        assert Native(b, sandbox).events("paused", "resumed") == []

    @long
    def test_a_rolling_restart_loses_nothing_that_was_acknowledged(self, cluster):
        for node in cluster.nodes:
            node.restart(drain_on_stop="true")
        cluster.start()
        made, over = [busy(node) for node in cluster.nodes], threading.Event()
        diaries = [Diary(cluster, sandbox) for sandbox in made]

        def work(diary):
            while not over.wait(0.2):
                diary.write(cluster)

        with ThreadPoolExecutor() as threads:
            working = [threads.submit(work, diary) for diary in diaries]
            try:
                for node in cluster.nodes:
                    assert node.stop() == 0
                    assert node.slots() == 0
                    del node.flags["drain_on_stop"]
                    node.start()
            finally:
                over.set()
        for sandbox, diary, worker in zip(made, diaries, working, strict=True):
            worker.result()
            assert diary.write(cluster)
            assert_whole(cluster, sandbox)


class Diary:
    """A file in a guest's memory. A second copy of the guest, or an older one, would lack lines."""

    def __init__(self, server, sandbox):
        self.line, self.numbers, self.written = Line(server, sandbox), itertools.count(), set()

    def write(self, node):
        """Returns whether the sandbox answered."""
        number = str(next(self.numbers))
        text = self.line.run(node, f"cd /dev/shm; echo {number} >>diary; cat diary", allow(2))
        if text is None:
            return False
        self.written.add(number)
        assert self.written <= set(text.split()), f"{node} reached a copy that lacks some lines"
        return True


def test_random_faults_lose_no_acknowledged_pause_and_run_nothing_twice(cluster):
    over, tally = threading.Event(), Counter()

    def ask(node, sandbox, call):
        """The status, if there was a reply."""
        url = f"{node.url}/sandboxes/{sandbox.sandbox_id}/{call}"
        options = {"headers": {"X-API-Key": cluster.key}, "timeout": allow(20)}
        try:
            status = httpx.post(url, json={"timeout": 3600}, **options).status_code
        except httpx.TransportError:
            return None
        assert status in (200, 201, 204, 404, 409, 502, 503, 504), f"{call} got {status}"
        return status

    def live(chance, sandbox, diary):
        """Returns whether it is still there. Only one that may have been running can be lost."""
        safe = False
        while not over.is_set():
            node = chance.choice(cluster.nodes)
            status = ask(node, sandbox, "connect")
            if status == 404:
                assert not safe, f"{sandbox.sandbox_id} was lost after its pause"
                return False
            tally["resumes"] += safe and status in (200, 201)
            safe = False
            for node in chance.sample(cluster.nodes, 3):
                tally["commands"] += diary.write(node)
            if ask(chance.choice(cluster.nodes), sandbox, "pause") == 204:
                safe = True
                tally["pauses"] += 1
                assert not any(each(diary.write, cluster.nodes)), "it answered while paused"
                over.wait(chance.uniform(0, 1))
        if safe:
            paused.append((sandbox, diary))
        return True

    def work(number):
        chance, spares = random.Random(f"{SEED} {number}"), stock[number::workers]
        for sandbox, diary in spares:
            if live(chance, sandbox, diary):
                return
            lost.append(sandbox)

    def prepare(number):
        sandbox = cluster.nodes[number % 3].create()
        diary = Diary(cluster, sandbox)
        assert diary.write(cluster)
        sandbox.pause()
        return sandbox, diary

    workers, paused, lost, chance = 3, [], [], random.Random(SEED)
    stock = [prepare(number) for number in range(workers * sized(2, 8))]
    with ThreadPoolExecutor() as threads:
        working = [threads.submit(work, number) for number in range(workers)]
        try:
            for fault in itertools.islice(itertools.cycle(FAULTS), sized(2, 25)):
                time.sleep(chance.uniform(0.5, 2))
                node, seconds = chance.choice(cluster.nodes), chance.uniform(0.2, 1.5) * LEASE
                print(f"{time.strftime('%T')} {fault} of {node} for {seconds:.1f} s")
                FAULTS[fault](node)
                time.sleep(seconds)
                node.reconnect()
                cluster.start()
        finally:
            over.set()
    for worker in working:
        worker.result()
    print(tally, f"and {len(lost)} lost")
    assert min(tally[kind] for kind in ("pauses", "resumes", "commands")) > 0

    for sandbox, diary in stock:
        if ask(cluster, sandbox, "connect") == 404:
            assert (sandbox, diary) not in paused
            assert end_reason(cluster, sandbox) == "node lost"
        else:
            assert all(diary.write(node) for node in cluster.nodes)
    eventually(lambda: sum(node.slots() for node in cluster.nodes) == len(cluster.running()))


FAULTS = {
    "death": lambda node: node.die(),
    "isolation": lambda node: node.cut_off(),
    "loss of peers": lambda node: node.cut_off(database=False, bucket=False),
    "crash": lambda node: node.stop(signal.SIGKILL),
    "loss of the database": lambda node: node.cut_off(bucket=False, peers=False),
}
