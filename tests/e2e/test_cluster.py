"""Three nodes that act as one server."""

import os
import signal
from operator import itemgetter

import httpx
import pytest
from e2b import Sandbox, Secret
from harness import native
from harness.clock import eventually
from harness.cluster import PEER_PORT, Cluster, each
from harness.guest import Reader, attempt, count, mark, marks, sh, spawn
from harness.internet import rules
from harness.native import Native
from harness.registry import Build, Builder, from_debian, unique
from harness.server import berth
from harness.settings import LONG
from harness.wire import refusal
from standardwebhooks import Webhook

pytestmark = pytest.mark.gvisor
long = pytest.mark.skipif(not LONG, reason="needs BERTH_TEST_LONG=1")

BASE = {"templateID": "base", "timeout": 3600}
SEATS = 3
COUNTS = itemgetter("sandboxes", "pausedSandboxes")


@pytest.fixture(scope="module")
def three_nodes(shared_internet, registry):
    flags = {**shared_internet.flags, **registry.flags}
    cluster = Cluster(pool_size=0, max_sandboxes=SEATS, queue_seconds=1, **flags)
    try:
        yield cluster.start()
    finally:
        print(cluster.log()[-5000:])
        cluster.close()


@pytest.fixture
def cluster(three_nodes, internet):
    seen = len(three_nodes.log())
    yield three_nodes
    print(three_nodes.log()[seen:], end="")
    assert three_nodes.process.poll() is None
    three_nodes.kill_all()
    for tenant in three_nodes.api.get("/berth/v1/tenants").json():
        acting = {"tenant": tenant["name"]}
        for left in three_nodes.api.get("/v2/sandboxes", params=acting).json():
            three_nodes.api.delete(f"/sandboxes/{left['sandboxID']}", params=acting)


def connect(node, sandbox):
    return Sandbox.connect(sandbox.sandbox_id, timeout=3600, **node.options)


def tenant_with(cluster, **quota):
    """The header of a new tenant's admin."""
    key = cluster.new_tenant(name := unique())
    native.call(cluster, "PUT", f"/tenants/{name}", json={"quota": quota}).raise_for_status()
    return {"X-API-Key": key}


def create_everywhere(cluster, key, times):
    """The replies to that many creates through each node, all at once."""
    return each(lambda n: n.api.post("/sandboxes", json=BASE, headers=key), cluster.nodes * times)


class TestAnyNode:
    def test_the_operator_sees_the_nodes_and_their_sandboxes(self, cluster):
        a, b, _ = cluster.nodes
        assert [cluster.owner(node.create()) for node in (a, b, b)] == [a, b, b]

        def listed():
            nodes = native.call(cluster, "GET", "/nodes").json()
            return {n["name"]: (n["address"], n["state"], n["sandboxes"]) for n in nodes}

        expected = {
            node.name: (f"{node.address}:{PEER_PORT}", "ready", held)
            for node, held in zip(cluster.nodes, (1, 2, 0), strict=True)
        }
        eventually(lambda: listed() == expected)
        tenant = tenant_with(cluster)
        refusal(cluster.api.get("/berth/v1/nodes", headers=tenant), 403)
        refusal(cluster.api.post("/berth/v1/nodes/a/drain", headers=tenant), 403)
        refusal(cluster.api.post("/berth/v1/nodes/absent/drain"), 404)

    def test_the_front_spreads_the_requests_of_one_connection(self, cluster):
        before = cluster.front.requests.copy()
        for _ in range(6):
            cluster.api.get("/health").raise_for_status()
        assert list((cluster.front.requests - before).values()) == [2, 2, 2]

    def test_commands_files_streams_ports_and_signed_urls_reach_the_owner(self, cluster):
        a, b, c = cluster.nodes
        sandbox, data = a.create(), os.urandom(3_000_000)
        by_b, by_c = connect(b, sandbox), connect(c, sandbox)
        by_b.files.write("data", data)
        assert by_c.files.read("data", format="bytes") == data
        cat = spawn(by_b, "exec cat", stdin=True)
        by_c.commands.send_stdin(cat.pid, "across\n")
        Reader(cat).until("across")
        Reader(spawn(by_c, "exec python -um http.server 8000")).until("Serving")
        signed = httpx.URL(sandbox.download_url("data"))
        for node in cluster.nodes:
            page = httpx.get(f"{node.url}/data", headers={"Host": sandbox.get_host(8000)})
            assert page.content == data
            url = node.url + signed.raw_path.decode()
            assert httpx.get(url).content == data
            refusal(httpx.get(url.replace("path=data", "path=other")), 401)
        assert cluster.owner(sandbox) is a

    def test_pages_and_filters_cover_all_nodes(self, cluster):
        key = tenant_with(cluster)
        ids = [
            node.create(api_key=key["X-API-Key"], metadata={"n": str(n)}).sandbox_id
            for n, node in enumerate(cluster.nodes * 2)
        ]

        def pages(path, **parameters):
            while True:
                reply = cluster.nodes[0].api.get(path, params=parameters, headers=key)
                yield from (sandbox["sandboxID"] for sandbox in reply.raise_for_status().json())
                if "X-Next-Token" not in reply.headers:
                    return
                parameters["nextToken"] = reply.headers["X-Next-Token"]

        assert list(pages("/v2/sandboxes", limit=1)) == ids[::-1]
        assert list(pages("/v2/sandboxes", limit=2, order="asc")) == ids
        assert list(pages("/v2/sandboxes", limit=1, metadata="n=1")) == [ids[1]]
        assert list(pages("/berth/v1/sandboxes", limit=2, state="live")) == ids[::-1]

    def test_every_node_has_the_same_lists_history_metrics_and_usage(self, cluster):
        key = tenant_with(cluster)
        made = [node.create(api_key=key["X-API-Key"]) for node in cluster.nodes]
        ids = [sandbox.sandbox_id for sandbox in made]
        sh(made[0], "true")
        made[2].pause()
        for node in cluster.nodes:

            def get(path, node=node, **parameters):
                reply = node.api.get(path, params=parameters, headers=key)
                return reply.raise_for_status().json()

            listed = {s["sandboxID"]: s["state"] for s in get("/v2/sandboxes")}
            assert listed == dict(zip(ids, ("running", "running", "paused"), strict=True))
            assert [s["sandboxID"] for s in get("/berth/v1/sandboxes")] == ids[::-1]
            history = get(f"/berth/v1/sandboxes/{ids[0]}/history")
            assert [event["kind"] for event in history] == ["created", "command", "exit"]
            assert all(get(f"/sandboxes/{one}/metrics")[0]["memTotal"] for one in ids[:2])
            metrics = get("/sandboxes/metrics", sandbox_ids=",".join(ids[:2]))
            assert metrics["sandboxes"].keys() == set(ids[:2])
            eventually(lambda: COUNTS(get("/berth/v1/usage")) == (2, 1), 3)  # After a heartbeat.
            assert node.running() == set()  # They are another tenant's.
            refusal(node.api.get(f"/sandboxes/{ids[0]}"), 404)
        for sandbox_id, node in zip(ids, cluster.nodes[1:] + cluster.nodes[:1], strict=True):
            assert node.api.delete(f"/sandboxes/{sandbox_id}", headers=key).status_code == 204
        for node in cluster.nodes:
            assert node.api.get("/v2/sandboxes", headers=key).json() == []

    def test_a_snapshot_starts_on_any_node_with_its_processes(self, cluster):
        a, b, c = cluster.nodes
        sandbox = a.create()
        mark(sandbox, "saved")
        spawn(sandbox, "exec sleep 1000").disconnect()
        connect(b, sandbox).create_snapshot("shared")
        mark(sandbox, "later")
        for _ in range(SEATS - 1):
            a.create()
        clone = c.create(template="shared")
        assert cluster.owner(clone) is not a
        assert (marks(clone), count(clone, "sleep 1000")) == (("saved", "saved"), 1)
        assert Native(b, sandbox).roll_back("shared").status_code == 200
        assert marks(sandbox) == ("saved", "saved")

    def test_each_serves_the_console_and_has_the_same_authority(self, cluster):
        for node in cluster.nodes:
            assert "<html" in httpx.get(node.url, headers={"Host": "console.localhost"}).text
        assert len({node.authority.read_text() for node in cluster.nodes}) == 1

    def test_the_peer_port_wants_tls_and_more_than_an_api_key(self, cluster):
        place, key = f"{cluster.nodes[0].address}:{PEER_PORT}", {"X-API-Key": cluster.key}
        with pytest.raises(httpx.TransportError):
            httpx.get(f"http://{place}/sandboxes", headers=key)
        reply = httpx.get(f"https://{place}/sandboxes", headers=key, verify=False)
        assert reply.status_code in (401, 403)

    @pytest.mark.parametrize("mistake", ["api_key_file", "master_key_file", "bucket", "node"])
    def test_a_node_that_is_set_up_wrongly_is_refused_and_harms_nothing(
        self, cluster, new_server, tmp_path, mistake
    ):
        (key := tmp_path / "key").write_text(f"e2b_{'1' * 40}" if "api" in mistake else "1" * 64)
        flags = {k: v for k, v in cluster.nodes[0].flags.items() if k not in ("data_dir", "listen")}
        flags |= {"node": "d", "peer_listen": f"{cluster.hub}:0"}
        flags |= {"database": cluster.postgres.url, **cluster.s3.flags}
        wrong, message = {
            "api_key_file": (key, "lacks the cluster's key"),
            "master_key_file": (key, "is not in the key file"),
            "bucket": (f"{flags['bucket']}/typo", "another bucket or prefix"),
            "node": ("a", "named 'a' already"),
        }[mistake]
        with pytest.raises(RuntimeError, match=message):
            new_server(**flags | {mistake: wrong}).start(
                ["env", *map("=".join, cluster.s3.env.items())]
            )
        assert sh(cluster.create(), "echo fine") == "fine"
        eventually(lambda: len(native.call(cluster, "GET", "/nodes").json()) == 3)


class TestLimits:
    def test_creates_go_where_there_is_room_until_there_is_none(self, cluster):
        first = cluster.nodes[0]
        owners = [cluster.owner(first.create()).name for _ in range(3 * SEATS)]
        assert owners[0] == first.name
        assert sorted(owners) == sorted("abc" * SEATS)
        assert "maximum number" in refusal(first.api.post("/sandboxes", json=BASE), 429)

    @pytest.mark.parametrize("quota", [{"sandboxes": 2}, {"cpuCount": 5}, {"createsPerMinute": 2}])
    def test_a_quota_holds_under_creates_through_all_nodes_at_once(self, cluster, quota):
        key = tenant_with(cluster, **quota)
        replies = create_everywhere(cluster, key, 4)
        # Two that want the last place at once may both be refused, which leaves it free.
        replies += [node.api.post("/sandboxes", json=BASE, headers=key) for node in cluster.nodes]
        assert sorted(reply.status_code for reply in replies) == [201] * 2 + [429] * 13
        made = next(reply.json()["sandboxID"] for reply in replies if reply.is_success)
        cluster.api.delete(f"/sandboxes/{made}", headers=key).raise_for_status()
        again = cluster.api.post("/sandboxes", json=BASE, headers=key)
        assert again.status_code == (429 if "createsPerMinute" in quota else 201)

    def test_one_idempotency_key_makes_one_sandbox(self, cluster):
        replies = create_everywhere(cluster, {"Idempotency-Key": unique()}, 1)
        assert {reply.status_code for reply in replies} <= {201, 409}
        made = {reply.json()["sandboxID"] for reply in replies if reply.is_success}
        assert len(made) == 1
        assert cluster.running() == made


class TestSharedRecords:
    def test_a_key_works_everywhere_until_it_is_revoked_anywhere(self, cluster):
        a, b, _ = cluster.nodes
        made = native.call(a, "POST", "/keys", json={"scopes": ["run"]}).json()

        def answers():
            key = {"X-API-Key": made["key"]}
            return {node.api.get("/sandboxes", headers=key).status_code for node in cluster.nodes}

        assert answers() == {200}
        native.call(b, "DELETE", f"/keys/{made['keyID']}").raise_for_status()
        assert answers() == {401}

    def test_a_secret_that_changes_on_one_node_changes_on_another(self, cluster, internet):
        a, b, c = cluster.nodes
        Secret.create("key", "first-value", **a.options)
        sandbox = b.create(network={"rules": rules("api.test", X_Key="${e2b.secrets.key}")})

        def sent():
            internet.reset()
            attempt(sandbox, "curl -s https://api.test")
            return [seen.headers["X-Key"] for seen in internet.requests]

        assert sent() == ["first-value"]
        Secret.update("key", "second-value", **c.options)
        eventually(lambda: sent() == ["second-value"], 3)
        Secret.destroy("key", **a.options)
        eventually(lambda: sent() != ["second-value"], 3)
        assert "-value" not in cluster.postgres.sql("SELECT * FROM secrets, sandboxes")

    def test_each_event_is_sent_to_a_webhook_once(self, cluster, internet):
        hook = native.call(cluster, "POST", "/webhooks", json={"url": "http://api.test/"}).json()
        made = each(lambda node: node.create(), cluster.nodes)
        each(Sandbox.kill, made)
        eventually(lambda: len(internet.requests) >= 6)
        eventually(lambda: native.call(cluster, "GET", "/webhooks").json()[0]["pending"] == 0)
        native.call(cluster, "DELETE", f"/webhooks/{hook['webhookID']}").raise_for_status()
        verifier = Webhook(hook["secret"])
        events = [verifier.verify(seen.body, dict(seen.headers)) for seen in internet.requests]
        assert sorted((event["data"]["sandboxID"], event["type"]) for event in events) == sorted(
            (s.sandbox_id, f"sandbox.{kind}") for s in made for kind in ("created", "ended")
        )

    def test_an_end_during_an_outage_of_the_database_is_sent_afterwards(self, cluster, internet):
        settings = {"url": "http://api.test/", "events": ["sandbox.ended"]}
        hook = native.call(cluster, "POST", "/webhooks", json=settings).json()
        node = cluster.nodes[0]
        sandbox = node.create(timeout=2)
        cluster.postgres.kill()
        try:
            eventually(lambda: f"sandbox {sandbox.sandbox_id}: the database" in node.log())
            assert internet.requests == []
        finally:
            cluster.postgres.start()
        eventually(lambda: any(sandbox.sandbox_id.encode() in r.body for r in internet.requests))
        eventually(lambda: all(one.api.get("/sandboxes").is_success for one in cluster.nodes))
        native.call(cluster, "DELETE", f"/webhooks/{hook['webhookID']}").raise_for_status()

    @long
    @pytest.mark.heavy
    def test_a_build_is_made_watched_used_and_cancelled_through_any_node(self, cluster, tmp_path):
        (tmp_path / "note").write_text("copied")
        build = Builder(cluster).build(from_debian(tmp_path).copy("note", "/note"))
        views = [Build(node, build.name, build.template_id, build.id) for node in cluster.nodes]
        assert views[0].log() == views[1].log() == views[2].log() != []
        made = [cluster.create(template=build.name) for _ in range(SEATS + 1)]
        assert len({cluster.owner(sandbox) for sandbox in made}) > 1
        assert {sh(sandbox, "cat /note") for sandbox in made} == {"copied"}
        cluster.kill_all()

        hung = Builder(cluster.nodes[0]).start(from_debian().run_cmd("echo hangs; sleep 1000"))
        hung.server = cluster.nodes[1]
        eventually(lambda: "hangs" in hung.log(), 60)
        assert hung.cancel().status_code == 204
        hung.server = cluster.nodes[2]
        assert "cancelled" in hung.failure()

    def test_a_backup_is_refused(self, cluster, tmp_path):
        refused = berth("backup", "--data-dir", cluster.nodes[0].data, tmp_path / "backup")
        assert refused.returncode != 0
        assert "cluster" in refused.stderr
        assert not (tmp_path / "backup").exists()


@pytest.mark.heavy
def test_a_single_machine_moves_into_a_cluster_whole(new_server, registry, internet):
    flags = {**registry.flags, **internet.flags}
    single = new_server(**flags).start()
    if LONG:
        Builder(single).build(from_debian().run_cmd("echo built >file"), "mine")
    other_key = single.new_tenant("other")
    Secret.create("key", "hunter2", **single.options)
    sandbox = single.create(network={"rules": rules("api.test", X_Key="${e2b.secrets.key}")})
    mark(sandbox, "old")
    sandbox.create_snapshot("saved")
    mark(sandbox, "new")
    spawn(sandbox, "exec sleep 1000").disconnect()
    history = Native(single, sandbox).events()

    cluster = Cluster(pool_size=0, **flags)
    try:

        def migrate():
            stores = {"database": cluster.postgres.url, **cluster.s3.flags}
            options = [f"--{name.replace('_', '-')}={value}" for name, value in stores.items()]
            env = {**os.environ, **cluster.s3.env}
            return berth("migrate", "--data-dir", single.data, *options, env=env)

        assert "using the data folder" in migrate().stderr
        single.stop()
        assert "still run" in migrate().stderr
        assert single.start().stop(signal.SIGPWR) == 0
        moved = migrate()
        assert moved.returncode == 0, moved.stderr
        assert "moved already" in migrate().stderr

        cluster.master_key.write_text((single.data / "master.key").read_text())
        cluster.api_key.write_text(single.key)
        single.halt()
        cluster.start()
        assert cluster.states() == {sandbox.sandbox_id: "paused"}
        assert Native(cluster, sandbox).events()[: len(history)] == history
        sandbox = connect(cluster, sandbox)
        assert (marks(sandbox), count(sandbox, "sleep 1000")) == (("new", "new"), 1)
        sh(sandbox, "curl -fs https://api.test")
        assert [seen.headers["X-Key"] for seen in internet.requests] == ["hunter2"]
        assert marks(cluster.create(template="saved")) == ("old", "old")
        assert cluster.api.get("/sandboxes", headers={"X-API-Key": other_key}).json() == []
        if LONG:
            assert sh(cluster.create(template="mine"), "cat file") == "built"
    finally:
        print(cluster.log())
        cluster.close()
