"""Secrets: storing them, adding them to requests, and keeping them from guests."""

import base64
import gzip
import hashlib
import json
import os
import subprocess
import threading
import time
import uuid
from urllib.parse import parse_qs

import pytest
from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from e2b import Secret
from harness.clock import allow, eventually
from harness.guest import Reader, attempt, lend_packages, python, sh, spawn
from harness.host import peak_bytes
from harness.internet import SPARE, allowing, rules
from harness.native import Native, call
from harness.server import berth
from harness.settings import MIB, sized
from harness.wire import refusal
from websockets.sync.server import serve

VALUE = f"sk-{uuid.uuid4().hex}"
STARS = "*" * len(VALUE)
BEARER = "Bearer ${e2b.secrets.key}"


def put(server, name="key", **fields):
    return (
        call(server, "PUT", f"/secrets/{name}", json={"value": VALUE, **fields})
        .raise_for_status()
        .json()
    )


def keyed(server, *hosts, header=BEARER, **fields):
    """A sandbox whose requests to these hosts get a secret."""
    put(server, **fields)
    return server.create(network={"rules": rules(*hosts or ["api.test"], Authorization=header)})


def sent(internet, header="Authorization"):
    return [request.headers[header] for request in internet.requests]


class TestStoring:
    def test_the_sdk_manages_them_and_never_gets_a_value(self, server):
        made = Secret.create("My-Key", VALUE, {"a": "b"}, **server.options)
        assert (made.name, Secret.fill(made)) == ("my-key", "${e2b.secrets.my-key}")
        assert Secret.update(made.secret_id, VALUE, **server.options).version == 2
        assert Secret.get_info("my-key", **server.options).metadata == {"a": "b"}
        Secret.create("second", VALUE, **server.options)
        pages = Secret.list(limit=1, **server.options)
        assert {pages.next_items()[0].name for _ in "12"} == {"my-key", "second"}
        assert not pages.has_next
        for path in ("/secrets", "/secrets/my-key", "/berth/v1/secrets/my-key"):
            assert VALUE not in server.api.get(path).raise_for_status().text
        refusal(server.api.post("/secrets", json={"name": "second", "value": "x"}), 409)
        assert [Secret.destroy("my-key", **server.options) for _ in "12"] == [True, False]

    @pytest.mark.parametrize(
        "body",
        [
            {"name": "a b"},
            {"name": "sec_x"},
            {"value": 1},
            {"value": "x" * 70_000},
            {"metadata": {"k": "v" * 1025}},
        ],
    )
    def test_bad_input_is_named(self, server, body):
        reply = server.api.post("/secrets", json={"name": "a", "value": "x", **body})
        assert next(iter(body)) in refusal(reply, 400)

    def test_the_master_key_can_live_elsewhere_and_be_rotated(self, new_server, internet):
        server = new_server(**internet.flags)
        file = server.flags["master_key_file"] = server.home / "keys"
        old, new = (os.urandom(32).hex() for _ in range(2))
        file.write_text(old)
        put(server.start())
        sandbox = server.create(
            network={"rules": rules("api.test", Authorization=BEARER, Plain=VALUE)}
        )
        search = [
            "grep",
            "-rlF",
            "-e",
            VALUE,
            "-e",
            old,
            "-e",
            "PRIVATE KEY",
            server.data / "server",
        ]
        assert subprocess.run(search, capture_output=True).stdout == b""
        assert not (server.data / "master.key").exists()

        server.stop()
        assert (
            "master.key is missing"
            in berth(*(a for a in server.arguments if "master" not in a)).stderr
        )
        file.write_text(new)
        assert "not in the key file" in berth(*server.arguments).stderr
        file.write_text(new[:-1])
        assert f"{file}: key 1 is not 64" in berth(*server.arguments).stderr
        for text in (f"\ufeff{new.upper()} \r\n\r\n{old}\r\n", new):
            file.write_text(text)
            server.start()
            sh(sandbox, "curl -sSf https://api.test")
            server.stop()
        assert sent(internet) == [f"Bearer {VALUE}"] * 2


class TestInjecting:
    def test_it_goes_on_every_method_and_port_but_only_over_tls_to_its_host(self, online, internet):
        sandbox = keyed(online)
        for method in ("GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "PROPFIND"):
            sh(sandbox, f"curl -sSf -X {method} -H 'authorization: dummy' https://api.test")
        sh(sandbox, "curl -sSfI https://api.test:8443")
        assert sent(internet) == [f"Bearer {VALUE}"] * 8
        internet.reset()
        internet.routes["api.test/away"] = lambda h: h.reply(
            b"", 302, Location="https://other.test"
        )
        sh(sandbox, "curl -sSf http://api.test && curl -sSfkL https://api.test/away")
        assert sent(internet) == [None, f"Bearer {VALUE}", None]
        entry = [e for e in Native(online, sandbox).get("/egress") if e["kind"] == "http"][-1]
        assert (entry["path"], entry["status"], entry["secrets"]) == ("/away", 302, ["key"])

    def test_an_upstream_that_is_not_who_it_says_gets_nothing(self, online, internet):
        sandbox = keyed(online, "impostor.test")
        assert "could not reach impostor.test: TLS failed" in sh(
            sandbox, "curl -s https://impostor.test"
        )
        assert internet.requests == []

    def test_updates_hold_from_the_next_request_on_an_open_connection(self, online, internet):
        sandbox = keyed(online)
        program = (
            "import http.client, sys; c = http.client.HTTPSConnection('api.test')\n"
            "for _ in sys.stdin: c.request('GET', '/'); print(c.getresponse().read(), flush=True)"
        )
        client = Reader(spawn(sandbox, f'python -c "{program}"', stdin=True))

        def request():
            client.handle.send_stdin("\n")
            return client.until("\n")

        request()
        Secret.update("key", "a new value\n", **online.options)
        request()
        sandbox.update_network(
            {"rules": rules("api.test", Authorization="Token ${e2b.secrets.key}")}
        )
        request()
        Secret.destroy("key", **online.options)
        assert "the secret 'key' does not exist" in request()
        assert sent(internet) == [f"Bearer {VALUE}", "Bearer a new value", "Token a new value"]
        assert len(internet.connections) == 1

    def test_a_randomized_placeholder_must_be_sent_exactly(self, online, internet):
        secret = Secret.create("key", VALUE, randomized_placeholder=True, **online.options)
        header = f"Bearer {secret.placeholder}"
        both = rules("api.test", Authorization=header) | rules("git.test", Authorization=BEARER)
        sandbox = online.create(network={"rules": both})
        for value in (header, header + "x", ""):
            sh(sandbox, f"curl -sSf -H 'Authorization: {value}' https://api.test")
        assert sent(internet) == [f"Bearer {VALUE}", None, None]
        assert "does not exist" in sh(sandbox, "curl -s https://git.test")
        assert secret.placeholder not in online.api.get(f"/sandboxes/{sandbox.sandbox_id}").text

    def test_no_rule_widens_a_binding_and_an_update_keeps_it(self, online, internet):
        sandbox = keyed(online, "*.test", hosts=["api.test"], methods=["GET"], pathPrefixes=["/v1"])
        Secret.update("key", VALUE, **online.options)
        put(online)
        for request in (
            "https://api.test/v1/x",
            "https://git.test/v1/x",
            "-d x https://api.test/v1/x",
            "https://api.test/v1/../x",
        ):
            sh(sandbox, f"curl -sSf --path-as-is -H 'Authorization: dummy' {request}")
        assert sent(internet) == [f"Bearer {VALUE}", None, None, None]
        assert Native(online, sandbox).get("/egress")[-1]["withheld"] == ["key"]

    def test_bodies_keep_their_framing_on_one_connection(self, online, internet):
        program = """
            import http.client
            link = http.client.HTTPSConnection("api.test")
            link.request("GET", "/a%2Fb/../c?q=100%"), link.getresponse().read()
            for size in (1000, 200_000, 20_000_000):
                body = bytes(range(250)) * (size // 250)
                for form in (body, iter([body[:7], body[7:]])):
                    link.request("POST", "/", form), link.getresponse().read()
        """
        python(keyed(online), program)
        first, *posts = internet.requests
        assert (first.path, first.headers["Content-Length"]) == ("/a%2Fb/../c?q=100%", None)
        assert [(len(p.body), p.headers["Transfer-Encoding"]) for p in posts] == [
            (size, framing) for size in (1000, 200_000, 20_000_000) for framing in (None, "chunked")
        ]
        assert all(p.body == bytes(range(250)) * (len(p.body) // 250) for p in posts)
        assert (set(sent(internet)), len(internet.connections)) == ({f"Bearer {VALUE}"}, 1)

    @pytest.mark.heavy
    def test_stock_clients_trust_it_after_create_resume_and_fork_and_under_sudo(
        self, online, internet
    ):
        sandbox = online.create(network=allowing("api.test"))
        lend_packages(
            sandbox,
            *[
                "requests",
                "urllib3",
                "certifi",
                "idna",
                "httpx",
                "httpcore",
                "h11",
                "anyio",
                "typing_extensions",
            ],
        )
        script = """set -e; url=https://api.test; export PYTHONPATH=/tmp/packages.zip
            curl -sSf $url; wget -qO- $url; git ls-remote $url; node -e "fetch('$url')"
            python -W ignore -c "import urllib.request, requests, httpx
for get in (urllib.request.urlopen, requests.get, httpx.get): get('$url')" """
        internet.routes["api.test"] = lambda handler: handler.reply(b"")
        sandbox.files.write("clients", script)
        sh(sandbox, "sh clients && sudo sh clients")
        for on_resume in ("restore", "reboot"):
            sandbox.pause()
            sh(sandbox.connect(on_resume=on_resume), "sh clients")
        sh(sandbox.fork(timeout=allow(600))[0], "sh clients")
        assert len({agent.split("/")[0] for agent in sent(internet, "User-Agent")}) == 7


class TestMasking:
    def test_an_echo_is_masked_in_headers_across_chunks_and_in_any_encoding(self, online, internet):
        def dribble():
            for byte in f"<{VALUE}>{VALUE[:9]}".encode():
                time.sleep(0.002)
                yield bytes([byte])

        internet.routes |= {
            "api.test/chunks": lambda h: h.reply(dribble(), Echo=VALUE),
            "api.test/gzip": lambda h: h.reply(
                gzip.compress(VALUE.encode() * 9999), Content_Encoding="gzip"
            ),
            "api.test/br": lambda h: h.reply(VALUE.encode(), Content_Encoding="br"),
        }
        sandbox = keyed(online)

        def fetch(path, options=""):
            return sh(sandbox, f"curl -sS --compressed {options} https://api.test/{path}")

        echoed = json.loads(fetch(""))
        assert (echoed["Authorization"], echoed["Accept-Encoding"]) == (
            f"Bearer {STARS}",
            "identity",
        )
        assert f"Echo: {STARS}" in (reply := fetch("chunks", "-i"))
        assert reply.endswith(f"<{STARS}>{VALUE[:9]}")
        assert fetch("gzip") == STARS * 9999
        assert "cannot be checked" in fetch("br")

    def test_events_arrive_as_they_are_sent(self, online, internet):
        heard = threading.Semaphore(0)

        def events():
            for number in range(3):
                yield f"data: {number} {VALUE}\n\n".encode()
                assert heard.acquire(timeout=allow(30))

        internet.routes["api.test"] = lambda h: h.reply(events(), Content_Type="text/event-stream")
        reader = Reader(spawn(keyed(online), "curl -sSN https://api.test"))
        for number in range(3):
            assert reader.until("\n\n") == f"data: {number} {STARS}\n\n"
            heard.release()

    def test_a_websocket_gets_the_secret_and_passes_all_but_that(self, online, internet):
        def talk(link):
            link.send(link.request.headers["Authorization"])
            for message in link:
                link.send(message) if message != "close" else link.close(4321, "done")

        sandbox = keyed(online, "spare.test")
        lend_packages(sandbox, "websockets")
        program = f"""
            import os, time
            from websockets.sync.client import connect
            options = dict(subprotocols=["chat"], max_size=None, ping_interval=None)
            with connect("wss://spare.test", **options) as link:
                print(link.subprotocol, link.recv())
                for message in ("ends like the secret: sk-", os.urandom(5_000_000)):
                    link.send(message)
                    assert link.recv() == message
                    assert link.ping().wait({allow(10)})
                time.sleep({sized(0, 300)})
                link.send("close")
                while link.close_code is None:
                    time.sleep(0.01)
                print(link.close_code, link.close_reason)
        """
        with serve(
            talk,
            SPARE,
            443,
            ssl=internet.tls,
            subprotocols=["chat"],
            max_size=None,
            ping_interval=None,
        ) as mock:
            threading.Thread(target=mock.serve_forever, daemon=True).start()
            assert python(sandbox, program, timeout=0) == f"chat Bearer {STARS}\n4321 done"

    @pytest.mark.heavy
    def test_the_servers_memory_stays_flat_on_a_large_body(self, online, internet):
        mib = sized(100, 2048)
        internet.routes["api.test"] = lambda h: h.reply(
            VALUE.encode().ljust(MIB) for _ in range(mib)
        )
        sandbox, before = keyed(online), peak_bytes(online.process.pid)
        size = sh(sandbox, "curl -sS https://api.test | tr -d ' ' | tr -cd '*' | wc -c", timeout=0)
        assert int(size) == mib * len(VALUE)
        assert peak_bytes(online.process.pid) < before + 8 * MIB


class TestTypes:
    def test_basic_is_built_on_the_host_and_masked(self, online, internet):
        sandbox = keyed(online, header="Basic ${e2b.secrets.key}", type="basic", username="me")
        pair = base64.b64encode(f"me:{VALUE}".encode()).decode()
        assert json.loads(sh(sandbox, "curl -sS https://api.test"))[
            "Authorization"
        ] == "Basic " + "*" * len(pair)
        assert sent(internet) == [f"Basic {pair}"]

    @pytest.mark.parametrize(("service", "verifier"), [("s3", S3SigV4Auth), ("bedrock", SigV4Auth)])
    def test_aws_signatures_satisfy_botocore(self, online, internet, service, verifier):
        fields = {
            "accessKeyId": "AKIDREAL",
            "region": "eu-west-1",
            "service": service,
            "sessionToken": "a-real-token",
        }
        sandbox = keyed(online, "s3.test", header="${e2b.secrets.key}", type="aws", **fields)
        dummy = f"--aws-sigv4 aws:amz:us-east-1:{service} -u dummy:dummy -H 'x-amz-meta-a:  b   c'"
        for request in (
            "https://s3.test",
            "-d '{}' 'https://s3.test/m/a%3Ab%20c/?b=2&a=%2F~&a=&c'",
            "-T /etc/passwd https://s3.test/k",
        ):
            reply = sh(sandbox, f"curl -sSf {dummy} {request}")
            assert "a-real-token" not in reply
        auth = verifier(Credentials("AKIDREAL", VALUE, "a-real-token"), service, "eu-west-1")
        for seen in internet.requests:
            given = dict(
                part.split("=")
                for part in seen.headers["Authorization"].split(" ", 1)[1].split(", ")
            )
            signed = {name: seen.headers[name] for name in given["SignedHeaders"].split(";")}
            assert {"host", "x-amz-date", "x-amz-meta-a", "x-amz-security-token"} <= signed.keys()
            assert signed.get("x-amz-content-sha256") in (
                None,
                "UNSIGNED-PAYLOAD",
                hashlib.sha256(seen.body).hexdigest(),
            )
            request = AWSRequest(seen.method, f"https://s3.test{seen.path}", signed, seen.body)
            request.context["timestamp"] = signed["x-amz-date"]
            assert given["Credential"] == auth.scope(request)
            assert given["Signature"] == auth.signature(
                auth.string_to_sign(request, auth.canonical_request(request)), request
            )
        assert len(internet.requests) == 3

    def test_oauth_tokens_are_fetched_shared_refreshed_and_masked(self, online, internet):
        issued, lives = [], [3600, 1, 3600]

        def issue(handler):
            assert (
                handler.headers["Authorization"]
                == "Basic " + base64.b64encode(f"app:{VALUE}".encode()).decode()
            )
            assert parse_qs(handler.body.decode()) == {
                "grant_type": ["client_credentials"],
                "scope": ["a b"],
            }
            issued.append(uuid.uuid4().hex)
            handler.reply(
                json.dumps({"access_token": issued[-1], "expires_in": lives.pop(0)}).encode()
            )

        internet.routes |= {
            "auth.test/token": issue,
            "api.test/revoked": lambda h: h.reply(b"", 401),
        }
        sandbox = keyed(
            online, type="oauth", tokenUrl="https://auth.test/token", clientId="app", scope="a b"
        )
        replies = sh(sandbox, "for i in 1 2 3; do curl -sSf https://api.test & done; wait")
        assert (len(issued), replies.count("Bearer " + "*" * 32)) == (1, 3)
        sh(sandbox, "curl -s https://api.test/revoked")
        eventually(lambda: sh(sandbox, "curl -sSf https://api.test") and len(issued) == 3)
        assert sent(internet)[-1] == f"Bearer {issued[-1]}"

        internet.routes["auth.test/token"] = lambda h: h.reply(VALUE.encode(), 400)
        Secret.update("key", VALUE, **online.options)
        failed = attempt(sandbox, "curl -sS --fail-with-body https://api.test")
        assert failed.stdout.endswith("no token for secret 'key': its server answered 400\n")
