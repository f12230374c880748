"""Bad input gets a 4xx in E2B's error shape that names the cause, and harms nothing."""

import gzip
import struct

import httpx
import pytest
from e2b import AuthenticationException
from harness.clock import allow
from harness.guest import sh
from harness.settings import MIB
from harness.wire import Envd, bash, exchange, frame, output, refusal

DEEP = b'{"a":' * 10_000 + b"1" + b"}" * 10_000
BAD_JSON = [
    pytest.param(b'{"path": ', "malformed JSON", id="cut short"),
    pytest.param(b"{} trailing", "malformed JSON", id="trailing text"),
    pytest.param(b'{"path": "\xff"}', "malformed JSON", id="not UTF-8"),
    pytest.param(b"[]", "must be an object", id="array"),
    pytest.param(DEEP, "nested", id="deep"),
]
START = "/process.Process/Start"


class TestControlApi:
    def test_a_missing_or_wrong_key_is_401(self, server):
        reply = httpx.get(f"{server.url}/v2/sandboxes", timeout=allow(60))
        assert "X-API-Key" in refusal(reply, 401)
        for key in ("e2b_" + "0" * 40, server.key[:-1], server.key + "0"):
            with pytest.raises(AuthenticationException, match="invalid API key"):
                server.create(api_key=key)
        assert server.running() == set()

    @pytest.mark.parametrize(("body", "cause"), BAD_JSON)
    def test_bad_json(self, server, body, cause):
        assert cause in refusal(server.api.post("/v2/sandboxes", content=body), 400)

    @pytest.mark.parametrize(
        ("field", "value"),
        [
            ("templateID", None),
            ("templateID", 7),
            ("timeout", "60"),
            ("timeout", 1.5),
            ("timeout", 0),
            ("timeout", -1),
            ("timeout", 2**63),
            ("metadata", ["a"]),
            ("metadata", {"a": 1}),
            ("envVars", {"A": None}),
            ("envVars", {"A=B": "c"}),
            ("envVars", {"A": "\0"}),
            pytest.param("envVars", {"A": "x" * 200_000}, id="envVars-huge"),
            ("cpuCount", 64),
            ("memoryMB", 1),
            ("secure", "yes"),
            ("network", "none"),
            ("autoPauseMemory", False),
        ],
        ids=str,
    )
    def test_a_wrong_field_is_named(self, server, field, value):
        reply = server.api.post("/v2/sandboxes", json={"templateID": "base", field: value})
        assert field in refusal(reply, 400)
        assert server.running() == set()

    @pytest.mark.parametrize("body", [{}, {"timeout": "soon"}, {"timeout": -1}], ids=str)
    def test_a_wrong_timeout_changes_nothing(self, server, sandbox, body):
        end_at = sandbox.get_info().end_at
        reply = server.api.post(f"/sandboxes/{sandbox.sandbox_id}/timeout", json=body)
        assert "timeout" in refusal(reply, 400)
        assert sandbox.get_info().end_at == end_at

    @pytest.mark.parametrize(
        "query",
        [
            "limit=0",
            "limit=101",
            "limit=ten",
            "state=asleep",
            "order=up",
            "startedAfter=yesterday",
            "nextToken=x",
            "metadata=novalue",
        ],
    )
    def test_a_wrong_list_parameter_is_named(self, server, query):
        assert query.split("=")[0] in refusal(server.api.get(f"/v2/sandboxes?{query}"), 400)

    @pytest.mark.parametrize("key", ["UPPER", "a" * 256], ids=["upper case", "too long"])
    def test_a_malformed_idempotency_key(self, server, key):
        headers = {"Idempotency-Key": key}
        reply = server.api.post("/v2/sandboxes", json={"templateID": "base"}, headers=headers)
        assert "Idempotency-Key" in refusal(reply, 400)

    @pytest.mark.parametrize("sandbox_id", ["unknown", "..%2F..%2Fenv", "%00", "%FF", "'%20OR%201"])
    def test_an_unknown_id_is_404(self, server, sandbox_id):
        path = f"/sandboxes/{sandbox_id}"
        for reply in (
            server.api.get(path),
            server.api.delete(path),
            server.api.post(f"{path}/timeout", json={"timeout": 60}),
            server.api.post(f"/v2{path}/connect", json={}),
        ):
            assert "was not found" in refusal(reply, 404)

    def test_an_unknown_route_or_method(self, server):
        assert "/nowhere" in refusal(server.api.get("/nowhere"), 404)
        assert "PATCH" in refusal(server.api.patch("/v2/sandboxes"), 405)

    @pytest.mark.parametrize("chunked", [False, True])
    def test_an_oversized_body_is_413(self, server, chunked):
        body = b" " * (8 * MIB)
        reply = server.api.post("/v2/sandboxes", content=iter([body]) if chunked else body)
        assert "larger than" in refusal(reply, 413)


class TestHttp:
    @pytest.mark.parametrize(
        "rest",
        [
            b"NOT HTTP AT ALL\r\n\r\n",
            b"GET /sandboxes/%zz HTTP/1.1\r\nKEY\r\n\r\n",
            b"GET /sandboxes HTTP/1.1\r\nKEY\r\nno colon\r\n\r\n",
            b"POST /sandboxes HTTP/1.1\r\nKEY\r\nContent-Length: -1\r\n\r\n",
            b"POST /sandboxes HTTP/1.1\r\nKEY\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n{}",
            b"POST /sandboxes HTTP/1.1\r\nKEY\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
        ],
        ids=["request line", "escape", "field", "length", "two lengths", "chunk"],
    )
    def test_a_malformed_request_is_400(self, server, rest):
        request = rest.replace(b"KEY", f"X-API-Key: {server.key}".encode())
        assert refusal(exchange(server, request), 400)

    def test_an_oversized_head_is_refused(self, server):
        reply = server.api.get("/v2/sandboxes", headers={"X-Padding": "x" * 60_000})
        assert "larger than" in refusal(reply, 413)

    def test_an_enormous_length_is_refused_before_its_body(self, server):
        head = f"POST /sandboxes HTTP/1.1\r\nX-API-Key: {server.key}\r\nContent-Length: {2**50}"
        assert "larger than" in refusal(exchange(server, f"{head}\r\n\r\n".encode()), 413)


@pytest.fixture(scope="class")
def abused(shared_server):
    """One sandbox for a whole class, which must still work at the end."""
    sandbox = shared_server.create()
    with Envd(shared_server, sandbox.sandbox_id) as envd:
        yield envd
    try:
        assert sh(sandbox, "ls -A").split() == [".bash_logout", ".bashrc", ".profile"]
    finally:
        sandbox.kill()


class TestCalls:
    @pytest.mark.parametrize(("body", "cause"), BAD_JSON)
    def test_bad_json(self, abused, body, cause):
        reply = abused.post("/filesystem.Filesystem/Stat", content=body)
        assert reply.status_code == 400
        for error in (reply.json(), abused.stream_error(START, frame(body))):
            assert error["code"] == "invalid_argument"
            assert cause in error["message"]

    @pytest.mark.parametrize(
        ("method", "message", "cause"),
        [
            ("filesystem.Filesystem/Stat", {"path": 7}, "path"),
            ("filesystem.Filesystem/Stat", {"path": "/etc\0/x"}, "NUL"),
            ("filesystem.Filesystem/MakeDir", {"path": "/tmp/" + "x" * 300}, "too long"),
            ("filesystem.Filesystem/ListDir", {"path": "/tmp", "depth": "deep"}, "depth"),
            ("filesystem.Filesystem/ListDir", {"path": "/tmp", "depth": -1}, "depth"),
            ("filesystem.Filesystem/CreateWatcher", {"recursive": "yes"}, "recursive"),
            ("process.Process/SendInput", {}, "process"),
            ("process.Process/SendInput", {"process": {"pid": "one"}}, "pid"),
            ("process.Process/SendSignal", {"process": {"pid": 1}, "signal": "HUP"}, "signal"),
        ],
        ids=lambda value: value.split("/")[-1] if isinstance(value, str) else "",
    )
    def test_a_wrong_field_is_named(self, abused, method, message, cause):
        reply = abused.post(f"/{method}", json=message)
        assert (reply.status_code, reply.json()["code"]) == (400, "invalid_argument")
        assert cause in reply.json()["message"]

    @pytest.mark.parametrize("pid", [1, 0, -1, 2**32 + 1])
    def test_a_signal_reaches_only_commands(self, abused, pid):
        message = {"process": {"pid": pid}, "signal": "SIGNAL_SIGKILL"}
        reply = abused.post("/process.Process/SendSignal", json=message)
        assert (reply.status_code, reply.json()["code"]) == (404, "not_found")

    @pytest.mark.parametrize(
        ("body", "cause"),
        [
            pytest.param(b"", "one frame", id="none"),
            pytest.param(frame(bash("touch ran")) * 2, "one frame", id="two"),
            pytest.param(b"\0\0", "within a frame", id="short prefix"),
            pytest.param(frame(bash("touch ran"))[:-1], "within a frame", id="short message"),
            pytest.param(frame(bash("touch ran"), flag=1), "flags", id="compressed"),
            pytest.param(frame({}), "process", id="no process"),
            pytest.param(frame({"process": {"cmd": "sh", "args": [1]}}), "args", id="arguments"),
            pytest.param(frame(bash("touch ran\0")), "NUL", id="NUL"),
            pytest.param(frame(bash("true", pty={"size": {"cols": -1}})), "cols", id="size"),
        ],
    )
    def test_a_bad_start_runs_nothing(self, abused, body, cause):
        error = abused.stream_error(START, body)
        assert error["code"] == "invalid_argument"
        assert cause in error["message"]

    def test_an_oversized_frame_is_refused_by_its_length(self, abused):
        error = abused.stream_error(START, struct.pack(">BI", 0, 2**32 - 1))
        assert error["code"] in ("invalid_argument", "resource_exhausted")
        assert "larger than" in error["message"]

    def test_a_missing_program_is_named_and_exits_as_in_a_shell(self, abused):
        events = abused.events("Start", {"process": {"cmd": "/no/such/program"}})
        assert output(events, "stderr").startswith(b"/no/such/program: ")
        assert events[-1]["end"]["exitCode"] == 127

    def test_streamed_input_must_begin_with_start(self, abused):
        body = frame({"data": {"input": {"stdin": "eA=="}}})
        assert "start" in abused.stream_error("/process.Process/StreamInput", body)["message"]

    def test_a_malformed_timeout_is_named(self, abused):
        error = abused.stream_error(START, frame(bash("true")), **{"Connect-Timeout-Ms": "soon"})
        assert "Connect-Timeout-Ms" in error["message"]

    def test_an_unknown_method_or_port(self, abused):
        assert "Dance" in refusal(abused.post("/process.Process/Dance", json={}), 404)
        reply = abused.get("/health", headers={"E2b-Sandbox-Port": "99999"})
        assert "E2b-Sandbox-Port" in refusal(reply, 400)


class TestUploads:
    MULTIPART = "multipart/form-data; boundary=B"
    OCTETS = "application/octet-stream"
    PART = b'--B\r\nContent-Disposition: form-data; name="file"; filename="%s"\r\n\r\ndata\r\n'

    @pytest.mark.parametrize(
        ("content_type", "body", "cause"),
        [
            pytest.param("text/plain", b"x", "Content-Type", id="type"),
            pytest.param("multipart/form-data", b"x", "boundary", id="no boundary"),
            pytest.param(MULTIPART, b"no parts here", "boundary", id="no parts"),
            pytest.param(MULTIPART, PART % b"f", "closing boundary", id="cut short"),
            pytest.param(MULTIPART, PART % b"/tmp/f" * 2 + b"--B--", "twice", id="repeated"),
            pytest.param(OCTETS, b"x", "path", id="no path"),
        ],
    )
    def test_a_malformed_body(self, abused, content_type, body, cause):
        reply = abused.post("/files", content=body, headers={"Content-Type": content_type})
        assert cause in refusal(reply, 400)

    def test_an_endless_part_head(self, abused):
        headers = {"Content-Type": self.MULTIPART}
        reply = abused.post("/files", content=b"--B\r\n" + b"x" * MIB, headers=headers)
        assert "larger than" in refusal(reply, 413)

    @pytest.mark.parametrize(
        ("headers", "body", "cause"),
        [
            pytest.param({"Content-Encoding": "gzip"}, b"not gzip", "gzip", id="not gzip"),
            pytest.param({"Content-Encoding": "gzip"}, gzip.compress(b"x")[:-4], "gzip", id="cut"),
            pytest.param({"Content-Encoding": "br"}, b"x", "Content-Encoding", id="encoding"),
            pytest.param({"X-Metadata-a": "x" * 5000}, b"x", "metadata", id="large metadata"),
            pytest.param({"X-Metadata-a": "é".encode()}, b"x", "ASCII", id="metadata not ASCII"),
        ],
    )
    def test_a_wrong_field_or_encoding(self, abused, headers, body, cause):
        headers = {"Content-Type": self.OCTETS, **headers}
        assert cause in refusal(abused.post("/files?path=f", content=body, headers=headers), 400)

    def test_an_upload_refused_early_still_gets_its_answer(self, abused):
        headers = {"Content-Type": self.OCTETS, "X-Access-Token": "wrong"}
        reply = abused.post("/files?path=f", content=bytes(32 * MIB), headers=headers)
        assert "X-Access-Token" in refusal(reply, 401)
