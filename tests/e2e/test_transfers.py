"""Uploads and downloads in every form."""

import hashlib
import io
import random
import time

import pytest
from e2b import InvalidArgumentException
from harness.clock import allow, eventually
from harness.guest import sh
from harness.host import peak_bytes
from harness.settings import MIB, sized
from harness.wire import refusal

FORMS = {
    "multipart": {"use_octet_stream": False},
    "octet-stream": {"use_octet_stream": True},
    "gzip": {"gzip": True},
}
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


class Generated(io.RawIOBase):
    """A stream that is never whole in memory, whose blocks all differ, and that hashes itself."""

    def __init__(self, size):
        self.left = size
        self.hash = hashlib.sha256()

    def readable(self):
        return True

    def readinto(self, buffer):
        size = min(len(buffer), self.left)
        buffer[:size] = (random.randbytes(1024) * (size // 1024 + 1))[:size]
        self.hash.update(buffer[:size])
        self.left -= size
        return size


@every_form
def test_small_files_come_back_the_same(sandbox, form):
    for size in (20_000, 0, 1, 65_536, 3 * MIB, 10):
        data = random.randbytes(size)
        written = sandbox.files.write("dir/f", data, **form)
        assert (written.name, written.path) == ("f", "/home/user/dir/f")
        assert sandbox.files.read("dir/f", format="bytes") == data
    assert sh(sandbox, "ls -A dir; stat -c '%U %a' dir/f") == "f\nuser 644"


@pytest.mark.heavy
@every_form
def test_a_large_stream_passes_both_ways_in_flat_memory(server, sandbox, form):
    def resident():
        daemon_kib = int(sh(sandbox, "awk '/^VmRSS/ {print $2}' /proc/1/status"))
        return peak_bytes(server.process.pid), daemon_kib * 1024

    before = resident()
    source = Generated(sized(96, 2048) * MIB)
    sandbox.files.write("big", source, **form)
    assert source.left == 0
    assert sh(sandbox, "sha256sum big", timeout=allow(300)).split()[0] == source.hash.hexdigest()

    with sandbox.files.read("big", format="stream") as stream:
        received = hashlib.sha256(next(stream))
        time.sleep(allow(1))  # Whatever would buffer for a slow reader does so now.
        during = resident()
        for piece in stream:
            received.update(piece)
    assert received.hexdigest() == source.hash.hexdigest()
    for start, *later in zip(before, during, resident(), strict=True):
        assert max(later) - start < 16 * MIB


def test_text_is_read_as_utf8_in_every_format(sandbox):
    text = "naïve 日本語 🙂\r\n"
    sandbox.files.write("t.txt", io.StringIO(text, newline=""))
    assert sandbox.files.read("t.txt") == text
    assert sandbox.files.read("t.txt", gzip=True) == text
    assert b"".join(sandbox.files.read("t.txt", format="stream")) == text.encode()


@every_form
def test_several_files_keep_their_whole_paths(sandbox, form):
    paths = ["/tmp/a/b/c", "with space+plus", "日本語/é", "100%25 & more?#", "back\\slash", "a;b=c"]
    written = sandbox.files.write_files([{"path": p, "data": p} for p in paths], **form)
    assert [w.path.removeprefix("/home/user/") for w in written] == paths
    assert [sandbox.files.read(path) for path in paths] == paths


@pytest.mark.parametrize("size", [10, 5 * MIB])
def test_overwriting_keeps_the_mode_and_goes_through_links(sandbox, size):
    sh(sandbox, "echo old >real && chmod 750 real && ln -s real link")
    sandbox.files.write("link", bytes(size))
    assert sh(sandbox, "stat -c '%a %s' real; readlink link") == f"750 {size}\nreal"


def test_transfers_have_roots_privilege(sandbox):
    sh(sandbox, "echo private >/root/f && chmod 600 /root/f", user="root")
    assert sandbox.files.read("/root/f") == "private\n"


def test_a_file_that_hides_its_size_is_read_whole(sandbox):
    assert sandbox.files.read("/proc/version").strip() == sh(sandbox, "cat /proc/version")


def test_a_directory_can_be_neither_read_nor_written(sandbox):
    with pytest.raises(InvalidArgumentException, match="is a directory"):
        sandbox.files.read("/tmp")
    with pytest.raises(InvalidArgumentException, match="is a directory"):
        sandbox.files.write("/tmp", bytes(8 * MIB))


def test_a_pipe_is_refused_and_not_waited_for(sandbox, envd):
    sh(sandbox, "mkfifo pipe")
    assert "pipe" in refusal(envd.get("/files", params={"path": "pipe"}), 400)


def test_an_abandoned_upload_leaves_the_old_content(sandbox, envd):
    def broken_off():
        yield bytes(8 * MIB)
        raise InterruptedError

    sandbox.files.write("dir/f", "old")
    headers = {"Content-Type": "application/octet-stream"}
    with pytest.raises(InterruptedError):
        envd.post("/files", params={"path": "dir/f"}, content=broken_off(), headers=headers)
    eventually(lambda: sh(sandbox, "ls -A dir") == "f")
    assert sandbox.files.read("dir/f") == "old"


@pytest.mark.parametrize("size", [100, 200_000])
def test_ranges_are_served(sandbox, envd, size):
    data = random.randbytes(size)
    sandbox.files.write("f", data)

    def get(span):
        return envd.get("/files", params={"path": "f"}, headers={"Range": f"bytes={span}"})

    part = get("10-19")
    assert (part.status_code, part.content) == (206, data[10:20])
    assert part.headers["Content-Range"] == f"bytes 10-19/{size}"
    assert (get("90-").content, get("-5").content) == (data[90:], data[-5:])
    assert get(f"{size}-").status_code == 416


def test_a_browser_may_fetch_a_guests_page_but_not_run_it(sandbox, envd):
    sandbox.files.write("page.html", "<script></script>")
    headers = envd.get("/files", params={"path": "page.html"}).headers
    assert headers["Content-Disposition"] == "inline; filename=page.html"
    assert headers["Content-Security-Policy"] == "sandbox"
    assert headers["X-Content-Type-Options"] == "nosniff"
    assert headers["Access-Control-Allow-Origin"] == "*"
