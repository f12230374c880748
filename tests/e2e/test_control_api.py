"""Creating, finding, listing and ending sandboxes, and looking templates up."""

import time
import uuid
from concurrent.futures import ThreadPoolExecutor, as_completed
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from e2b import (
    RateLimitException,
    Sandbox,
    SandboxException,
    SandboxNotFoundException,
    SandboxNotRunningException,
    SandboxQuery,
    SandboxState,
    Template,
)
from harness.clock import allow, eventually
from harness.guest import sh, spawn
from harness.settings import sized
from harness.wire import Envd, bash, output, refusal

BASE = {"templateID": "base"}
both_versions = pytest.mark.parametrize("prefix", ["", "/v2"], ids=["v1", "v2"])


def lifetime(server, sandbox_id):
    detail = server.api.get(f"/sandboxes/{sandbox_id}").json()
    return datetime.fromisoformat(detail["endAt"]) - datetime.fromisoformat(detail["startedAt"])


def test_the_variables_of_the_env_file_are_all_that_the_sdk_needs(server, monkeypatch):
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    with Sandbox.create() as sandbox:
        assert sh(sandbox, "echo hello") == "hello"
    assert server.running() == set()


@pytest.mark.parametrize(("prefix", "seconds"), [("", 15), ("/v2", 300)], ids=["v1", "v2"])
def test_create_gives_a_secured_sandbox_with_a_default_timeout(server, prefix, seconds):
    reply = server.api.post(f"{prefix}/sandboxes", json={**BASE, "fromTheFuture": [1]})
    assert reply.status_code == 201
    created = reply.json()
    assert (created["templateID"], created["envdVersion"]) == ("base", "0.6.13")
    assert created["domain"] == f"localhost:{server.port}"
    assert lifetime(server, created["sandboxID"]) == timedelta(seconds=seconds)
    with Envd(server, created["sandboxID"]) as envd:
        assert envd.token == created["envdAccessToken"]
        assert output(envd.events("Start", bash("echo hello"))) == b"hello\n"


def test_the_details_are_those_of_the_request_and_the_template(server):
    before = datetime.now(UTC) - timedelta(milliseconds=1)
    sandbox = server.create(timeout=1234, metadata={"é": "a&b=c"}, cpu_count=2, memory_mb=512)
    info = sandbox.get_info()
    assert (info.sandbox_id, info.template_id) == (sandbox.sandbox_id, "base")
    assert (info.state, info.metadata) == (SandboxState.RUNNING, {"é": "a&b=c"})
    assert (info.cpu_count, info.memory_mb, info.allow_internet_access) == (2, 512, True)
    assert before <= info.started_at <= datetime.now(UTC)
    assert info.end_at - info.started_at == timedelta(seconds=1234)


def test_connect_reaches_the_same_sandbox(server, sandbox):
    sandbox.files.write("f", "shared")
    assert Sandbox.connect(sandbox.sandbox_id, **server.options).files.read("f") == "shared"


@both_versions
def test_connect_only_ever_extends_the_timeout(server, prefix):
    sandbox_id = server.create(timeout=1000).sandbox_id
    path = f"{prefix}/sandboxes/{sandbox_id}/connect"
    assert server.api.post(path, json={"timeout": 10}).status_code == 200
    assert lifetime(server, sandbox_id) == timedelta(seconds=1000)
    assert server.api.post(path, json={"timeout": 2000}).json()["sandboxID"] == sandbox_id
    assert lifetime(server, sandbox_id) >= timedelta(seconds=2000)


class TestEnding:
    def test_once_kill_returns_every_view_agrees(self, server, sandbox):
        assert sandbox.is_running() is True
        assert sandbox.kill() is True
        assert sandbox.is_running() is False
        assert server.running() == set()
        assert server.record(sandbox.sandbox_id)["end_reason"] == "killed"
        assert sandbox.kill() is False
        for call in (sandbox.get_info, sandbox.connect, lambda: sandbox.set_timeout(60)):
            with pytest.raises(SandboxNotFoundException):
                call()
        with pytest.raises(SandboxNotRunningException):
            sh(sandbox, "true")

    def test_a_running_command_learns_that_its_sandbox_was_killed(self, sandbox):
        handle = spawn(sandbox, "sleep infinity")
        sandbox.kill()
        with pytest.raises(SandboxNotRunningException):
            handle.wait()

    @pytest.mark.parametrize(
        ("method", "message"),
        [
            ("/process.Process/Start", bash("sleep infinity")),
            ("/filesystem.Filesystem/WatchDir", {"path": "/tmp"}),
        ],
        ids=["command", "watcher"],
    )
    def test_kill_cuts_streams_without_a_last_frame(self, sandbox, envd, method, message):
        with envd.open(method, message) as reply:
            next(reply)
            sandbox.kill()
            with pytest.raises((httpx.RemoteProtocolError, httpx.ReadError)):
                next(reply)
        assert "was not found" in refusal(envd.get("/health"), 502)

    def test_kill_cuts_a_download(self, sandbox, envd):
        sh(sandbox, "truncate -s 1G big")
        with envd.stream("GET", "/files?path=big") as reply:
            sandbox.kill()
            with pytest.raises((httpx.RemoteProtocolError, httpx.ReadError)):
                reply.read()

    def test_a_sandbox_expires_at_its_end_time(self, server):
        sandbox = server.create(timeout=allow(3))
        end_at = sandbox.get_info().end_at
        with pytest.raises(SandboxNotRunningException):
            sh(sandbox, "sleep infinity")
        assert timedelta(0) <= datetime.now(UTC) - end_at <= timedelta(seconds=allow(1))
        assert server.running() == set()
        assert server.record(sandbox.sandbox_id)["end_reason"] == "timeout"

    def test_a_timeout_can_be_lengthened_and_shortened(self, server):
        sandbox = server.create(timeout=allow(2))
        sandbox.set_timeout(allow(600))
        time.sleep(allow(2) + 0.5)
        assert sandbox.is_running()
        sandbox.set_timeout(1)
        eventually(lambda: not sandbox.is_running(), 5)


class TestListing:
    @pytest.fixture
    def listed(self, server):
        def ids(order=None, **query):
            pages = Sandbox.list(SandboxQuery(**query), order=order, **server.options)
            return [info.sandbox_id for info in pages.next_items()]

        return ids

    def test_every_pair_of_a_metadata_filter_must_match(self, server, listed):
        odd = {"a b": "c&d%=+é"}
        one = server.create(metadata={**odd, "n": "1"}).sandbox_id
        two = server.create(metadata={**odd, "n": "2"}).sandbox_id
        server.create()
        assert set(listed(metadata=odd)) == {one, two}
        assert listed(metadata={**odd, "n": "2"}) == [two]
        assert listed(metadata={"n": "3"}) == []
        v1 = server.api.get("/sandboxes", params={"metadata": "n=1"}).json()
        assert [s["sandboxID"] for s in v1] == [one]

    def test_state_template_and_start_time_filter_and_order(self, server, listed):
        old = server.create().sandbox_id
        time.sleep(0.01)
        info = server.create().get_info()
        new = info.sandbox_id
        assert (listed(), listed(order="asc")) == ([new, old], [old, new])
        assert listed(started_after=info.started_at) == [new]
        assert listed(state=[SandboxState.RUNNING, SandboxState.PAUSED]) == [new, old]
        assert listed(state=[SandboxState.PAUSED]) == []
        assert (listed(template="base"), listed(template="unknown")) == ([new, old], [])

    @pytest.mark.parametrize("order", ["asc", "desc"])
    def test_pages_skip_and_repeat_nothing_while_sandboxes_end(self, server, order):
        created = [server.create().sandbox_id for _ in range(4)]
        paginator = Sandbox.list(limit=2, order=order, **server.options)
        first = [info.sandbox_id for info in paginator.next_items()]
        Sandbox.kill(first[-1], **server.options)
        second = [info.sandbox_id for info in paginator.next_items()]
        assert (len(first), paginator.has_next) == (2, False)
        assert sorted(first + second) == sorted(created)


class TestIdempotency:
    def test_a_repeat_gets_the_first_sandbox(self, server):
        key = str(uuid.uuid4())
        first, second = (server.create(idempotency_key=key) for _ in range(2))
        assert server.running() == {first.sandbox_id} == {second.sandbox_id}
        assert sh(second, "echo ok") == "ok"

    def test_another_request_with_the_same_key_conflicts(self, server):
        headers = {"Idempotency-Key": str(uuid.uuid4())}
        server.api.post("/v2/sandboxes", json=BASE, headers=headers).raise_for_status()
        reply = server.api.post("/v2/sandboxes", json={**BASE, "timeout": 9}, headers=headers)
        refusal(reply, 409)
        assert reply.json()["error_code"] == "idempotency_request_mismatch"

    def test_a_repeat_of_a_create_that_still_waits_conflicts(self, new_server):
        server = new_server(max_sandboxes=1, queue_seconds=allow(20)).start()
        blocker = server.create()

        def create():
            return server.api.post("/v2/sandboxes", json=BASE, headers={"Idempotency-Key": "k"})

        with ThreadPoolExecutor(2) as pool:
            replies = as_completed([pool.submit(create), pool.submit(create)])
            assert next(replies).result().json()["error_code"] == "idempotency_in_progress"
            blocker.kill()
            assert next(replies).result().status_code == 201


class TestCapacity:
    @pytest.mark.heavy
    def test_a_burst_past_the_pool_succeeds_whole(self, server):
        def create_and_run(_):
            sandbox = server.create(retries=0)
            assert sh(sandbox, "echo $E2B_SANDBOX_ID") == sandbox.sandbox_id
            return sandbox.sandbox_id

        burst = sized(16, 100)
        with ThreadPoolExecutor(burst) as pool:
            assert len(set(pool.map(create_and_run, range(burst)))) == burst

    def test_past_the_queue_a_create_gets_429_and_within_it_waits_for_room(self, new_server):
        server = new_server(max_sandboxes=1, queue_size=1, queue_seconds=allow(20)).start()
        blocker = server.create()
        with ThreadPoolExecutor(2) as pool:
            sent = [pool.submit(server.api.post, "/v2/sandboxes", json=BASE) for _ in range(2)]
            replies = as_completed(sent)
            refused = next(replies).result()
            assert "maximum number of concurrent" in refusal(refused, 429)
            assert int(refused.headers["Retry-After"]) >= 1
            blocker.kill()
            assert server.running() <= {next(replies).result().json()["sandboxID"]}
        assert len(server.running()) == 1

    def test_a_create_that_waits_too_long_gets_429(self, new_server):
        server = new_server(max_sandboxes=1, pool_size=1, queue_seconds=1).start()
        server.create()
        with pytest.raises(RateLimitException, match="maximum number of concurrent"):
            server.create(retries=0)

    def test_a_client_that_gives_up_waiting_is_left_no_sandbox(self, new_server):
        server = new_server(max_sandboxes=1, queue_seconds=allow(20)).start()
        blocker = server.create()
        with pytest.raises(httpx.ReadTimeout):
            server.api.post("/v2/sandboxes", json=BASE, timeout=allow(0.5))
        blocker.kill()
        assert {server.create(retries=0).sandbox_id} == server.running()


class TestTemplates:
    def test_base_is_found_and_described(self, server):
        assert Template.exists("base", **server.options) is True
        assert Template.exists("unknown", **server.options) is False
        listed = {t.template_id for t in Template.list(**server.options).next_items()}
        assert listed == {"base", "code-interpreter-v1"}
        assert Template.get_info("base", **server.options).template_id == "base"
        assert {t["templateID"] for t in server.api.get("/templates").json()} == listed

    def test_base_can_be_named_by_its_tag_or_its_build(self, server):
        (tag,) = Template.get_tags("base", **server.options)
        (build,) = Template.list_builds("base", **server.options).next_items()
        assert (tag.tag, uuid.UUID(tag.build_id)) == ("default", uuid.UUID(build.build_id))
        for name in ("base:default", f"base:{build.build_id}"):
            assert server.create(template=name).get_info().template_id == "base"

    @pytest.mark.parametrize("name", ["unknown", "base:unknown"])
    def test_an_unknown_one_is_404(self, server, name):
        reply = server.api.post("/v2/sandboxes", json={"templateID": name})
        assert "'unknown' does not exist" in refusal(reply, 404)


class TestUnbuiltFeatures:
    def test_a_route_names_its_feature(self, server):
        assert "volumes" in refusal(server.api.post("/volumes"), 501)

    @pytest.mark.parametrize(
        ("option", "name"),
        [
            ({"volumeMounts": [{"name": "v", "path": "/v"}]}, "volumeMounts"),
            ({"iam": {"tokens": {"t": {"audience": "a"}}}}, "iam"),
            ({"templateID": "mcp-gateway", "mcp": {}}, "MCP"),
        ],
        ids=lambda value: value if isinstance(value, str) else "",
    )
    def test_a_create_option_is_refused_and_never_ignored(self, server, option, name):
        assert name in refusal(server.api.post("/v2/sandboxes", json={**BASE, **option}), 501)
        assert server.running() == set()

    def test_a_template_without_the_mcp_gateway_is_reported_and_leaves_no_sandbox(self, server):
        with pytest.raises(SandboxException, match="Failed to start MCP gateway"):
            server.create(template="base", mcp={"anything": {}})
        assert server.running() == set()

    def test_the_sdk_shows_the_features_name(self, server):
        with pytest.raises(SandboxException, match="MCP gateway"):
            server.create(template="mcp-gateway")
