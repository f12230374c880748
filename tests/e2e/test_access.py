"""Reaching a sandbox: routing, access tokens and signed URLs."""

import httpx
import pytest
from harness.clock import allow
from harness.wire import Envd, refusal


@pytest.fixture
def stranger(server):
    """A client with no credentials."""
    with httpx.Client(base_url=server.url, timeout=allow(60)) as client:
        yield client


def test_the_host_name_routes_like_the_headers(sandbox, envd, stranger):
    headers = {"Host": sandbox.get_host(49983), "X-Access-Token": envd.token}
    assert stranger.get("/envs", headers=headers).json()["E2B_SANDBOX_ID"] == sandbox.sandbox_id


def test_an_unknown_sandbox_is_a_502_that_the_sdks_recognise(stranger):
    reply = stranger.get("/health", headers={"E2b-Sandbox-Id": "nosuchsandbox"})
    assert "was not found" in refusal(reply, 502)
    assert reply.json()["sandboxId"] == "nosuchsandbox"


def test_only_health_is_open_to_whoever_knows_the_id(server, sandbox, stranger):
    with Envd(server, server.create().sandbox_id) as other:
        wrong = [{}, {"X-API-Key": server.key}, {"X-Access-Token": other.token}]
    stranger.headers["E2b-Sandbox-Id"] = sandbox.sandbox_id
    assert stranger.get("/health").status_code == 204
    for headers in (*wrong, {"X-Access-Token": ""}):
        for method, target in [
            ("GET", "/envs"),
            ("GET", "/files?path=/etc/passwd"),
            ("POST", "/files?path=f"),
            ("POST", "/process.Process/Start"),
            ("POST", "/filesystem.Filesystem/ListDir"),
        ]:
            reply = stranger.request(method, target, headers=headers)
            assert "X-Access-Token" in refusal(reply, 401)


def test_an_access_token_is_no_api_key(envd, stranger):
    assert "API key" in refusal(stranger.get("/sandboxes", headers={"X-API-Key": envd.token}), 401)


@pytest.mark.parametrize("path", ["/berth/init", "/berth/memory", "/berth%2Finit"])
def test_the_hosts_own_calls_are_closed_to_clients(envd, path):
    assert "has no" in refusal(envd.post(path, json={}), 404)


def test_a_browsers_preflight_is_answered(stranger):
    reply = stranger.options("/files", headers={"Access-Control-Request-Headers": "x-access-token"})
    assert reply.status_code == 204
    assert reply.headers["Access-Control-Allow-Origin"] == "*"
    assert reply.headers["Access-Control-Allow-Headers"] == "x-access-token"


class TestSignedUrls:
    @pytest.mark.parametrize("options", [{}, {"user": "root"}, {"use_signature_expiration": 3600}])
    def test_they_upload_and_download_without_other_credentials(self, sandbox, stranger, options):
        path = "dir/a b+é.txt"
        reply = stranger.post(sandbox.upload_url(path, **options), files={"file": b"signed"})
        assert sandbox.files.get_info(reply.json()[0]["path"]).owner == options.get("user", "user")
        assert stranger.get(sandbox.download_url(path, **options)).content == b"signed"

    def test_each_finds_its_own_sandbox(self, server, stranger):
        sandboxes = [server.create() for _ in range(3)]
        for sandbox in sandboxes:
            sandbox.files.write("id", sandbox.sandbox_id)
        for sandbox in sandboxes:
            assert stranger.get(sandbox.download_url("id")).text == sandbox.sandbox_id

    def test_an_expired_one_is_refused(self, sandbox, stranger):
        reply = stranger.get(sandbox.download_url("/etc/passwd", use_signature_expiration=-10))
        assert reply.status_code == 401
        assert reply.json() == {"code": 401, "message": "signature is already expired"}

    @pytest.mark.parametrize(
        "change",
        [
            {"path": "/etc/shadow"},
            {"username": "root"},
            {"signature_expiration": "4000000000"},
            {"signature": "v1_AAAA"},
        ],
        ids=lambda change: next(iter(change)),
    )
    def test_an_altered_one_is_refused(self, sandbox, stranger, change):
        url = httpx.URL(sandbox.download_url("/etc/passwd", use_signature_expiration=3600))
        assert stranger.get(url).status_code == 200
        assert "signature" in refusal(stranger.get(url.copy_merge_params(change)), 401)

    def test_a_second_path_does_not_widen_one(self, sandbox, stranger):
        sandbox.files.write("public", "public")
        url = sandbox.download_url("public")
        for widened in (f"{url}&path=/etc/passwd", url.replace("?", "?path=/etc/passwd&")):
            reply = stranger.get(widened)
            assert reply.text == "public" or reply.status_code in (400, 401)

    def test_one_for_reading_cannot_write_nor_the_reverse(self, sandbox, stranger):
        sandbox.files.write("f", "kept")
        refusal(stranger.post(sandbox.download_url("f"), files={"file": b"changed"}), 401)
        refusal(stranger.get(sandbox.upload_url("f")), 401)
        assert sandbox.files.read("f") == "kept"

    def test_one_ends_with_its_sandbox(self, sandbox, stranger):
        url = sandbox.download_url("/etc/passwd")
        sandbox.kill()
        assert "no longer running" in refusal(stranger.get(url), 401)

    def test_repeated_wrong_signatures_are_slowed(self, new_server):
        server = new_server().start()
        replies = (server.api.get("/files?path=f&signature=v1_AAAA") for _ in range(2000))
        slowed = next(reply for reply in replies if reply.status_code != 401)
        assert "too many invalid signatures" in refusal(slowed, 429)
