"""One server that keeps its artifacts in a real S3, which it reaches by TLS through a relay."""

import http.client
import shutil
import signal
import socket
import sqlite3
import ssl
import stat
import threading
from compression import zstd
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from e2b import Template
from harness.clock import eventually, within
from harness.guest import count, mark, marks, sh, spawn
from harness.host import Host
from harness.images import debian
from harness.internet import SPARE
from harness.registry import Builder
from harness.s3 import BUCKET, S3
from harness.server import Server, berth
from harness.settings import BUILD, MIB

PREFIX = "one/install"
ROOM_MIB = 45  # In the cache, besides the built-in images.


class Relay(BaseHTTPRequestHandler):
    """The server's `meddle` may give a request another body, or a status to answer it with."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(f"{self.command} {self.path}")
        body = self.server.meddle(self, body)
        status, fields, content = body, [], b""
        if isinstance(body, bytes):
            upstream = http.client.HTTPConnection(self.server.s3.address, self.server.s3.port)
            try:
                upstream.request(self.command, self.path, body, dict(self.headers))
                reply = upstream.getresponse()
                status, fields, content = reply.status, reply.getheaders(), reply.read()
            finally:
                upstream.close()
        self.send_response_only(status)
        for name, value in fields:
            if name.lower() in ("etag", "content-range"):
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


def credentials(s3):
    return ["env", *map("=".join, s3.env.items())]


@pytest.fixture(scope="module")
def s3():
    with S3() as s3:
        yield s3


@pytest.fixture(scope="module")
def relay(s3, shared_internet):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(shared_internet.ca, shared_internet.key)
    with ThreadingHTTPServer((SPARE, 0), Relay) as relay:
        relay.socket = context.wrap_socket(relay.socket, server_side=True)
        relay.s3, relay.seen, relay.meddle = s3, [], lambda _, body: body
        relay.handle_error = lambda *_: None
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        yield relay
        relay.shutdown()


@pytest.fixture(scope="module")
def bucket_server(s3, relay, registry, shared_internet):
    built_in = sum(image.stat().st_blocks * 512 for image in BUILD.glob("images/*.erofs"))
    server = Server(
        bucket=f"https://spare.test:{relay.server_port}/{BUCKET}/{PREFIX}",
        cache_mib=built_in // MIB + ROOM_MIB,
        pool_size=1,
        linger_seconds=0,
        **registry.flags,
        **shared_internet.flags,
    )
    try:
        server.start(credentials(s3))
        eventually(lambda: s3.keys(f"{PREFIX}/artifacts/image-"), 60)  # Unasked.
        yield server
    finally:
        server.close()


@pytest.fixture
def server(bucket_server, relay):
    seen = len(bucket_server.log())
    relay.seen.clear()
    yield bucket_server
    relay.meddle = lambda _, body: body
    print(bucket_server.log()[seen:], end="")
    bucket_server.kill_all()


def key_of(folder):
    return f"{PREFIX}/artifacts/{folder.name}"


def pause(server, sandbox):
    return server.api.post(f"/sandboxes/{sandbox.sandbox_id}/pause")


def resume(server, sandbox):
    return server.api.post(f"/sandboxes/{sandbox.sandbox_id}/connect", json={"timeout": 600})


def pause_and_wipe(server, sandbox):
    """Gives the folder that the snapshot had."""
    sandbox.pause()
    folder = server.saved_state(sandbox.sandbox_id)
    shutil.rmtree(folder)
    return folder


def fill(sandbox, mib):
    """With what does not compress. Gives its checksum."""
    return sh(sandbox, f"head -c {mib}M /dev/urandom | tee /dev/shm/noise | cksum")


def test_a_paused_sandbox_comes_back_from_the_bucket_alone(server, s3, relay):
    sandbox = server.create()
    mark(sandbox, "kept")
    noise = fill(sandbox, 20)
    spawn(sandbox, "exec sleep 1000").disconnect()
    folder = pause_and_wipe(server, sandbox)
    assert key_of(folder) in s3
    assert any(f"{folder.name}?partNumber=3&" in call for call in relay.seen)
    assert not any(call.startswith("PUT") and "/image-" in call for call in relay.seen)

    sandbox.connect()
    assert (marks(sandbox), count(sandbox, "sleep 1000")) == (("kept", "kept"), 1)
    assert sh(sandbox, "cksum </dev/shm/noise") == noise
    eventually(lambda: key_of(folder) not in s3)


def test_a_snapshot_is_fetched_once_as_it_was_and_goes_with_its_record(server, s3, relay):
    def contents():
        files = (path for path in folder.rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in files if path.stat().st_size < 64 * MIB}

    sandbox, before = server.create(), server.artifacts()
    snapshot = sandbox.create_snapshot().snapshot_id
    (folder,) = server.artifacts() - before
    original = contents()
    shutil.rmtree(folder)
    clones = [threading.Thread(target=server.create, kwargs={"template": snapshot}) for _ in "ab"]
    for step in (threading.Thread.start, threading.Thread.join):
        for clone in clones:
            step(clone)
    assert len(server.running()) == 3
    assert contents() == original
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    files = [path.stat() for path in original]
    assert {(file.st_uid, stat.S_IMODE(file.st_mode)) for file in files} == {(0, 0o444)}
    ranges = -(-len(s3.read(key_of(folder))) // (8 * MIB))
    assert relay.seen.count(f"GET /{BUCKET}/{key_of(folder)}") == ranges

    server.kill_all()
    eventually(lambda: key_of(folder) not in s3)


def test_failed_and_garbled_calls_are_retried(server, relay):
    tried = set()

    def fail_once(request, body):
        call = (request.command, request.path, request.headers["Range"])
        if call in tried:
            return body
        tried.add(call)
        return body[::-1] if request.command == "PUT" else 503

    sandbox = server.create()
    noise = fill(sandbox, 9)
    relay.meddle = fail_once
    pause_and_wipe(server, sandbox)
    assert sh(sandbox.connect(), "cksum </dev/shm/noise") == noise
    assert {"HEAD", "POST", "PUT", "GET"} <= {method for method, _, _ in tried}


def test_an_upload_that_fails_is_aborted_and_the_sandbox_runs_on(server, s3, relay):
    sandbox = server.create()
    noise = fill(sandbox, 9)
    relay.meddle = lambda request, body: 403 if "partNumber=2" in request.path else body
    assert pause(server, sandbox).status_code == 503
    assert sh(sandbox, "cksum </dev/shm/noise") == noise
    eventually(lambda: any(c.startswith("DELETE") and "uploadId" in c for c in relay.seen))
    (name,) = {call.split("?")[0].split("/")[-1] for call in relay.seen if "uploadId" in call}
    key = key_of(Path(name))
    eventually(lambda: "Uploads" not in s3.client.list_multipart_uploads(Bucket=BUCKET, Prefix=key))
    assert key not in s3


@contextmanager
def silenced(s3):
    s3.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        s3.process.send_signal(signal.SIGCONT)


def test_a_silent_bucket_costs_prompt_refusals_and_nothing_else(server, s3):
    running, paused = server.create(), server.create()
    mark(running, "running")
    mark(paused, "paused")
    pause_and_wipe(server, paused)
    replies = []
    other = threading.Thread(target=lambda: replies.append(resume(server, paused)))
    with silenced(s3), within(5):
        other.start()
        replies.append(pause(server, running))
        other.join()
        assert marks(running) == ("running", "running")
    assert [reply.status_code for reply in replies] == [503, 503]
    running.pause()
    assert marks(paused.connect()) == ("paused", "paused")


def test_a_server_starts_and_runs_sandboxes_while_its_bucket_is_down(new_server, s3):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = new_server(bucket=f"http://127.0.0.1:{closed.getsockname()[1]}/{BUCKET}")
        sandbox = server.start(credentials(s3)).create()
        with within(3):
            assert pause(server, sandbox).status_code == 503
        assert sh(sandbox, "echo alive") == "alive"


def test_a_damaged_or_hostile_object_is_refused_and_leaves_nothing(server, s3):
    sandbox = server.create()
    mark(sandbox, "older")
    sandbox.pause()
    older = s3.read(key_of(server.saved_state(sandbox.sandbox_id)))
    mark(sandbox.connect(), "newer")
    folder = pause_and_wipe(server, sandbox)
    whole, before = s3.read(key_of(folder)), set(server.data.glob("host/*/*"))
    outside = server.home / "outside"

    def stream(*lines, version=1):
        text = "\n".join([f"berth-artifact {version} {folder.name}", *lines])
        return zstd.compress(text.encode())

    objects = {
        "flipped": whole[:5000] + bytes([whole[5000] ^ 1]) + whole[5001:],
        "with a wrong checksum": whole[:-1] + bytes([whole[-1] ^ 1]),
        "cut short": whole[:-4],
        "too long": whole + b"more",
        "empty": b"",
        "older": older,
        "of a later format": stream("file disk 0", "end\n", version=2),
        "climbing": stream("file ../../../../outside 0", "end\n"),
        "absolute": stream(f"file {outside} 0", "end\n"),
        "with a strange file": stream("file memory/gcs_opts.json 0", "end\n"),
        "with a link": stream("link disk 0", "end\n"),
        "with a file twice": stream("file disk 0", "file disk 0", "end\n"),
        "with data and no file": stream("data 0 1", "xend\n"),
        "past its file": stream("file disk 1", "data 1 1", "xend\n"),
        "with a vast block": stream(f"file disk {MIB}", f"data 0 {MIB}", "x" * MIB + "end\n"),
        "with a vast manifest": stream(f"file manifest.json {1 << 40}", "end\n"),
        "unfinished": stream("file disk 0\n"),
    }
    for name, data in objects.items():
        s3.write(key_of(folder), data)
        reply = resume(server, sandbox)
        assert (reply.status_code, "damaged in the bucket" in reply.text) == (409, True), name
        assert set(server.data.glob("host/*/*")) <= before, name
    assert not outside.exists()

    # Root must not read a path of the manifest's choosing either.
    image = server.record(sandbox.sandbox_id)["image"]
    kit = server.record(sandbox.sandbox_id)["kit"]
    manifest = (
        f'{{"format":1,"image":"{image}","kit":"{kit}","cpuFeatures":[],'
        f'"checksums":{{"../{image}/root.erofs":"0"}}}}'
    )
    size = len(manifest)
    s3.write(
        key_of(folder), stream(f"file manifest.json {size}", f"data 0 {size}", manifest + "end\n")
    )
    assert "strange file" in resume(server, sandbox).text

    shutil.rmtree(folder)
    s3.write(key_of(folder), whole)
    assert marks(sandbox.connect()) == ("newer", "newer")


def test_the_least_recently_used_copy_is_evicted_and_a_backup_has_it(server):
    def take():
        before = server.artifacts()
        snapshot = sandbox.create_snapshot().snapshot_id
        (folder,) = server.artifacts() - before
        return snapshot, folder

    sandbox = server.create()
    mark(sandbox, "kept")
    sh(sandbox, f"yes | head -c {ROOM_MIB // 3}M >/dev/shm/filler")
    (first, used), (second, unused) = take(), take()
    server.create(template=first).kill()
    _, newest = take()
    eventually(lambda: not unused.exists())
    assert used.exists()
    assert newest.exists()
    assert marks(server.create(template=second)) == ("kept", "kept")
    eventually(lambda: not used.exists())

    held = server.api.post("/berth/v1/backup").raise_for_status().json()
    assert used.name in held["artifacts"]
    assert used.exists()
    # Restored, it must not pass for this install.
    copy = shutil.copy(server.data / "server/backup.db", server.home)
    with closing(sqlite3.connect(copy)) as records:
        claims = records.execute("SELECT value FROM settings WHERE name LIKE 'bucket %'").fetchall()
    assert claims == [("",)]
    server.api.delete("/berth/v1/backup").raise_for_status()


def test_a_build_fetches_its_uploads_cached_stages_and_image(server, s3, tmp_path):
    def wipe():
        for upload in server.data.glob("server/uploads/*"):
            upload.unlink()
        for folder in (server.artifacts() | server.artifacts("image")) - before:
            shutil.rmtree(folder)

    before = server.artifacts() | server.artifacts("image")
    server.api.put("/berth/v1/images/mine", content=debian().docker_archive()).raise_for_status()
    (loaded,) = s3.keys(f"{PREFIX}/uploads/")
    (tmp_path / "note").write_text("copied")
    builder, start = Builder(server), lambda: Template(tmp_path).from_image("mine")
    wipe()
    builder.build(start().copy("note", "/one"))
    wipe()
    build = builder.build(start().copy("note", "/one").copy("note", "/two"))
    assert build.cached() == [True, False]
    assert sh(build.create(), "cat /one /two") == "copiedcopied"

    server.api.delete("/berth/v1/images/mine").raise_for_status()
    eventually(lambda: loaded not in s3)


def test_only_the_server_has_the_credentials(server, s3):
    server.create()
    secret = s3.env["AWS_SECRET_ACCESS_KEY"].encode()
    knowing = set()
    for pid in Host(server).processes():
        with suppress(OSError):
            if secret in Path(f"/proc/{pid}/environ").read_bytes():
                knowing.add(pid)
    assert knowing == {server.process.pid}


def test_a_server_refuses_another_installs_bucket_or_a_bad_setting(server, new_server, s3):
    def refusal(bucket, wrapper):
        ran = berth(*new_server(bucket=bucket).arguments, wrapper=wrapper)
        assert ran.returncode != 0
        return ran.stderr

    marker = s3.read(f"{PREFIX}/install")
    assert "another install" in refusal(f"{s3.url}/{BUCKET}/{PREFIX}/", credentials(s3))
    assert s3.read(f"{PREFIX}/install") == marker
    assert "NoSuchBucket" in refusal(f"{s3.url}/mistyped", credentials(s3))
    assert "403" in refusal(s3.flags["bucket"], [*credentials(s3), "AWS_SECRET_ACCESS_KEY=wrong"])
    assert "BUCKET[/PREFIX]" in refusal(s3.url, credentials(s3))
    assert "AWS_ACCESS_KEY_ID" in refusal(s3.flags["bucket"], ["env", "-u", "AWS_ACCESS_KEY_ID"])
