"""What a sandbox can reach. Closed ranges are tested in tests/policy, and never dialled."""

import base64
import json
import socket
import threading

import pytest
from e2b import SandboxException
from harness.clock import allow, eventually, within
from harness.guest import Reader, attempt, python, sh, spawn
from harness.internet import MAIN, NAMES, OTHER, SPARE, allowing, pump, rules
from harness.native import Native
from harness.wire import refusal

ISSUER = "curl -skv https://{} 2>&1 | grep issuer:"

RAW = """
import socket, ssl, sys, time
def exchange(host, port, request, name=None):
    link = socket.create_connection((host, port))
    if port == 443:
        link = ssl._create_unverified_context().wrap_socket(link, server_hostname=name)
    link.sendall(request.encode())
    return link.makefile("rb").read().decode()
"""

DNS = """
import socket, struct
def query(name, kind=1):
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    return b"id\\1\\0\\0\\1" + bytes(6) + labels + struct.pack(">BHH", 0, kind, 1)
def udp(message, server="10.200.0.1"):
    link = socket.socket(type=socket.SOCK_DGRAM)
    link.connect((server, 53))
    link.send(message)
    return link.recv(4096)
def tcp(message):
    link = socket.create_connection(("10.200.0.1", 53))
    link.sendall(len(message).to_bytes(2) + message)
    return link.makefile("rb").read(int.from_bytes(link.recv(2)))
"""


def reached(sandbox, url, options=""):
    """The address of the mock that answered."""
    return json.loads(sh(sandbox, f"curl -sSf {options} {url}"))["at"]


def log(server, sandbox, *fields, kinds=("tcp", "http")):
    entries = Native(server, sandbox).get("/egress")
    return [tuple(e.get(field) for field in fields) for e in entries if e["kind"] in kinds]


def echo(link, _):
    link.sendall(b"banner\n")
    while data := link.recv(1 << 16):
        link.sendall(data)
    link.sendall(b"bye")


class TestOpen:
    def test_by_default_connections_pass_unopened_and_are_logged(self, online):
        sandbox = online.create()
        assert reached(sandbox, "http://api.test") == MAIN
        assert "Mock" in sh(sandbox, ISSUER.format("other.test"))
        expected = [
            ("api.test", MAIN, 80, "allowed", "default"),
            ("other.test", OTHER, 443, "allowed", "default"),
        ]
        eventually(
            lambda: log(online, sandbox, "name", "address", "port", "verdict", "rule") == expected
        )
        assert sandbox.get_info().allow_internet_access is True

    @pytest.mark.parametrize(
        "network",
        [{}, allowing(SPARE), {"rules": rules("api.test", A="b")}],
        ids=["open", "listed", "rule"],
    )
    def test_a_server_may_speak_first_and_bytes_and_half_closes_pass(
        self, online, internet, network
    ):
        sandbox = online.create(network=network)
        with internet.serving((SPARE, 2525), echo):
            program = f"""
                import os, socket, threading
                link = socket.create_connection(("{SPARE}", 2525), {allow(5)})
                reader, data = link.makefile("rb"), os.urandom(5_000_000)
                assert reader.readline() == b"banner\\n"
                threading.Thread(target=lambda: (link.sendall(data), link.shutdown(1))).start()
                assert reader.read() == data + b"bye"
            """
            python(sandbox, program)
        eventually(
            lambda: log(online, sandbox, "bytesSent", "bytesReceived") == [(5_000_000, 5_000_010)]
        )

    def test_what_cannot_pass_fails_at_once(self, online):
        sandbox = online.create()
        udp = f"""
            import socket
            link = socket.socket(type=socket.SOCK_DGRAM)
            link.settimeout(60)  # gVisor wakes a poll with the error, but not a blocking read.
            link.connect(("{SPARE}", 443))
            try:
                link.send(b"x"), link.recv(1)
            except ConnectionRefusedError:
                print("refused")
        """
        with within(8):
            assert python(sandbox, udp) == "refused"
            assert attempt(sandbox, f"curl -sS http://{SPARE}:81").exit_code in (7, 55, 56)
        assert log(online, sandbox, "verdict") == [("failed",)]

    def test_a_denied_address_is_refused_by_name_and_never_reached(self, online, internet):
        sandbox = online.create(network={"deny_out": ["198.51.100.0/30"], "allow_out": [MAIN]})
        with within(10):
            for scheme in ("http", "https"):
                refused = attempt(sandbox, f"curl -sS --fail-with-body {scheme}://other.test")
                assert (
                    refused.stdout
                    == "Berth refused the request to other.test: denyOut 198.51.100.0/30\n"
                )
            assert "access denied" in attempt(sandbox, f"curl -sSk https://{OTHER}").stderr
            assert "reset" in attempt(sandbox, f"cat </dev/tcp/{OTHER}/22").stderr
        assert internet.connections == []
        assert (
            log(online, sandbox, "verdict", "rule") == [("denied", "denyOut 198.51.100.0/30")] * 4
        )
        assert reached(sandbox, "http://api.test") == MAIN

    def test_a_guest_at_its_limit_of_connections_starves_nobody(self, online, internet):
        greedy, neighbour = online.create(), online.create()
        program = (
            f"import socket; x = [socket.create_connection(('{SPARE}', 2525)) for _ in range(600)]"
        )
        with internet.serving((SPARE, 2525), echo):
            Reader(
                spawn(greedy, f'python -c "{program}; print(1, flush=True); input()"', stdin=True)
            ).until("1")
            eventually(lambda: len(internet.connections) == 512)
            assert reached(neighbour, "http://api.test") == MAIN
            assert internet.connections.count(SPARE) == 512


class TestNames:
    def test_with_the_internet_off_the_resolver_hears_only_allowed_names(self, online, internet):
        sandbox = online.create(allow_internet_access=False)
        with within(5):
            assert (
                "Could not resolve host: other.test"
                in attempt(sandbox, "curl -sS other.test").stderr
            )
        assert sandbox.get_info().allow_internet_access is False
        sandbox.update_network(allowing("api.test"))
        assert attempt(sandbox, "getent hosts other.test").exit_code == 2
        assert reached(sandbox, "https://api.test") == reached(sandbox, "http://API.test.") == MAIN
        assert set(internet.lookups) == {"api.test"}
        assert ("other.test", "denied") in log(online, sandbox, "name", "verdict", kinds=["dns"])

    def test_lookups_work_over_udp_and_tcp_to_any_address_and_garbage_goes_nowhere(
        self, online, internet
    ):
        program = f"""
assert udp(query("Api.Test"), "{SPARE}").endswith(socket.inet_aton("{MAIN}"))
assert tcp(query("api.test")).endswith(socket.inet_aton("{MAIN}"))
assert udp(query("api.test", 16))[2] & 2 and tcp(query("api.test", 16)).endswith(b"t" * 255)
assert tcp(query("leak.other.test", 16))[3] & 15 == 3
two = query("api.test")[:5] + b"\\2" + query("api.test")[6:] + query("other.test")[12:]
for bad in (two, query("api.test")[:-3], query("api.test")[:12] + b"\\xc0\\x0c\\0\\1\\0\\1"):
    assert udp(bad)[3] & 15 == 1
"""
        python(online.create(network=allowing("api.test")), DNS + program)
        assert set(internet.lookups) == {"api.test"}

    @pytest.mark.parametrize("network", [allowing("api.test"), {}], ids=["listed", "open"])
    def test_a_name_is_tied_to_the_hosts_own_answer(self, online, internet, network):
        sandbox = online.create(network={**network, "rules": rules("api.test", X_Key="real")})
        sh(sandbox, f"echo {OTHER} api.test >>/etc/hosts", user="root")
        assert reached(sandbox, "https://api.test") == MAIN
        assert internet.connections == [MAIN]

    def test_no_request_for_another_host_gets_through_an_allowed_one(self, online, internet):
        program = f"""
close = "Connection: close\\r\\n\\r\\n"
for port in (80, 443):
    for head in (
        "GET / HTTP/1.1\\r\\nHost: git.test\\r\\n",
        "GET / HTTP/1.1\\r\\nHost: api.test\\r\\nHost: git.test\\r\\n",
        "GET / HTTP/1.1\\r\\nHost: api.test:8443\\r\\n",
        "GET / HTTP/1.1\\r\\nHost: api.test@git.test\\r\\n",
        "GET / HTTP/1.0\\r\\n",
        "GET http://git.test/ HTTP/1.1\\r\\nHost: api.test\\r\\n",
        "CONNECT git.test:443 HTTP/1.1\\r\\nHost: api.test\\r\\n",
        "POST / HTTP/1.1\\r\\nHost: api.test\\r\\nContent-Length: 4\\r\\n"
        "Transfer-Encoding: chunked\\r\\n",
        "POST / HTTP/1.1\\r\\nHost: api.test\\r\\nTransfer-Encoding: xchunked\\r\\n",
    ):
        assert exchange("{MAIN}", port, head + close, "api.test")[9:12] in ("400", "403"), head
    first = "GET /fine HTTP/1.1\\r\\nHost: api.test\\r\\nUpgrade: h2c\\r\\n\\r\\n"
    second = "GET / HTTP/1.1\\r\\nHost: git.test\\r\\n"
    both = exchange("{MAIN}", port, first + second + close, "api.test")
    assert "200 OK" in both and "403" in both and "h2c" not in both
try:
    exchange("{MAIN}", 443, "GET / HTTP/1.1\\r\\nHost: api.test\\r\\n" + close)
except ssl.SSLError as error:
    print(error.reason)
"""
        assert "ACCESS_DENIED" in python(online.create(network=allowing("api.test")), RAW + program)
        assert [request.path for request in internet.requests] == ["/fine", "/fine"]

    def test_a_hello_in_fragments_is_read_whole(self, online, internet):
        program = f"""
def fragmented(name):
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    tls = ssl.create_default_context().wrap_bio(incoming, outgoing, server_hostname=name)
    link, first = socket.create_connection(("{MAIN}", 443)), True
    def step(action):
        nonlocal first
        while True:
            try:
                return action()
            except ssl.SSLWantReadError:
                data = outgoing.read()
                if first:
                    pieces = [data[at : at + 7] for at in range(5, len(data), 7)]
                    data, first = b"".join(data[:3] + len(p).to_bytes(2) + p for p in pieces), False
                    link.sendall(data[:150]), time.sleep(0.1)
                    data = data[150:]
                link.sendall(data)
                incoming.write(link.recv(65536))
    step(tls.do_handshake)
    tls.write(f"GET / HTTP/1.1\\r\\nHost: {{name}}\\r\\n\\r\\n".encode())
    return step(tls.read)[9:12].decode()
print(fragmented("api.test"), fragmented("git.test"))
"""
        assert python(online.create(network=allowing("api.test")), RAW + program) == "200 403"
        assert len(internet.requests) == 1

    def test_a_flood_of_denials_is_counted_and_pushes_nothing_out_of_the_log(self, online):
        sandbox = online.create(network=allowing("api.test"))
        reached(sandbox, "api.test")
        flood = "GET / HTTP/1.1\r\n\r\n" * 500 + "GET / HTTP/1.0\r\n\r\n"
        python(sandbox, f"{RAW}for _ in range(4): exchange('{OTHER}', 80, {flood!r})")
        reached(sandbox, "api.test")
        entries = Native(online, sandbox).get("/egress", limit=10_000)
        denied = sum((e["verdict"] == "denied") + e.get("unloggedDenials", 0) for e in entries)
        assert (denied, len(entries) < 1500) == (2004, True)

    def test_a_host_can_be_passed_through_and_then_gets_no_secret(self, online, internet):
        sandbox = online.create(network=allowing("api.test", rules=rules("api.test", X_Key="real")))
        assert "Berth" in sh(sandbox, ISSUER.format("api.test"))
        hosts = {"hosts": ["api.test", "other.test"]}
        assert Native(online, sandbox).call("PUT", "/pass-through", json=hosts).json() == hosts
        sandbox.update_network(allowing("api.test", rules=rules("api.test", X_Key="real")))
        assert "Mock" in sh(sandbox, ISSUER.format("api.test"))
        assert [request.headers["X-Key"] for request in internet.requests] == ["real", None]
        assert "refused" in sh(
            sandbox, f"curl -sk --resolve other.test:443:{OTHER} https://other.test"
        )


class TestUpdates:
    def test_an_update_cuts_only_what_it_denies_and_an_empty_one_clears_all(self, online, internet):
        sandbox = online.create()
        with internet.serving((SPARE, 2525), echo), internet.serving((OTHER, 2525), echo):
            script = "exec 3<>/dev/tcp/{}/2525; cat <&0 >&3 & cat <&3; echo cut $?"
            cut, kept = (
                Reader(spawn(sandbox, script.format(at), stdin=True)) for at in (SPARE, OTHER)
            )
            for reader in (cut, kept):
                reader.until("banner")
            sandbox.update_network({"deny_out": [SPARE]})
            cut.until("cut 1")
            kept.handle.send_stdin("alive")
            kept.until("alive")
            sandbox.update_network({})
            assert sh(sandbox, f"head -1 </dev/tcp/{SPARE}/2525") == "banner"

    def test_loosening_it_cuts_nothing(self, online, internet):
        loosened = threading.Event()

        def halves():
            yield b"first "
            loosened.wait(allow(60))
            yield b"second"

        internet.routes["api.test"] = lambda handler: handler.reply(halves())
        sandbox = online.create(network=allowing("api.test"))
        download = Reader(spawn(sandbox, "curl -sSN https://api.test"))
        download.until("first ")
        sandbox.update_network({})
        loosened.set()
        assert download.rest() == "second"

    def test_a_bad_one_is_named_and_the_old_policy_stays(self, online):
        sandbox = online.create(network=allowing("api.test"))
        with pytest.raises(SandboxException, match=r"'10.0.0.0/33'"):
            sandbox.update_network({"allow_out": ["10.0.0.0/33"]})
        assert sandbox.get_info().network["allow_out"] == ["api.test"]
        assert attempt(sandbox, "curl -sf other.test").exit_code != 0
        bad = {"templateID": "base", "network": {"denyOut": ["*.test"]}}
        assert "'*.test'" in refusal(online.api.post("/v2/sandboxes", json=bad), 400)

    def test_the_policy_holds_after_a_pause_a_fork_and_a_restart(self, new_server, internet):
        server = new_server(linger_seconds=0, **internet.flags).start()
        sandbox = server.create(network=allowing("api.test", rules=rules("api.test", X_Key="real")))
        before = sandbox.get_info().network
        sandbox.pause()
        (fork,) = sandbox.connect().fork(timeout=allow(600))
        server.stop()
        server.start()
        for one in (sandbox, fork):
            assert one.get_info().network == before
            assert json.loads(sh(one, "curl -sS https://api.test"))["X-Key"] == "real"
            assert "refused" in sh(one, f"curl -s {OTHER}")

    def test_a_fork_finds_its_inherited_connections_cut_and_its_parent_does_not(
        self, online, internet
    ):
        parent = online.create()
        with internet.serving((SPARE, 2525), echo):
            script = f"exec 3<>/dev/tcp/{SPARE}/2525; cat <&0 >&3 & cat <&3; touch cut"
            reader = Reader(spawn(parent, script, stdin=True))
            reader.until("banner")
            (fork,) = parent.fork(timeout=allow(600))
            eventually(lambda: fork.files.exists("cut"))
            reader.handle.send_stdin("alive")
            reader.until("alive")


class TestProxies:
    @pytest.fixture
    def socks(self, internet):
        """Where a SOCKS5 proxy was asked to go. It alone knows the name inside.test."""
        asked = []

        def serve(link, _):
            def read(size):
                return b"".join(link.recv(1) for _ in range(size))

            read(read(2)[1])
            link.sendall(b"\5\2")
            user, password = read(read(2)[1]), read(read(1)[0])
            link.sendall(b"\1\0" if (user, password) == (b"me", b"private") else b"\1\1")
            if header := read(4):
                host = read(read(1)[0]).decode() if header[3] == 3 else socket.inet_ntoa(read(4))
                asked.append((host, int.from_bytes(read(2))))
                address = {**NAMES, "inside.test": OTHER}.get(host, host)
                link.sendall(b"\5\0\0\1" + bytes(6))
                pump(link, socket.create_connection((address, asked[-1][1])))

        with (
            internet.serving((SPARE, 1080), serve),
            internet.serving((SPARE, 1443), serve, tls=True),
        ):
            yield asked

    @pytest.mark.parametrize("tls", [False, True])
    def test_socks_comes_after_the_policy_and_the_rules(self, online, internet, socks, tls):
        proxy = {
            "address": f"spare.test:{1443 if tls else 1080}",
            "username": "me",
            "password": "private",
        }
        proxy |= {"tls": {"ca_cert": internet.ca.read_text()}} if tls else {}
        network = allowing("api.test", "inside.test", MAIN, rules=rules("api.test", X_Key="real"))
        sandbox = online.create(network={**network, "egress_proxy": proxy})
        assert json.loads(sh(sandbox, "curl -sS https://api.test"))["X-Key"] == "real"
        assert [reached(sandbox, url) for url in ("inside.test", MAIN)] == [OTHER, MAIN]
        assert "refused" in sh(sandbox, f"curl -s {OTHER}")
        assert socks == [("api.test", 443), ("inside.test", 80), (MAIN, 80)]
        assert "private" not in online.api.get(f"/sandboxes/{sandbox.sandbox_id}").text

    @pytest.mark.parametrize(("port", "password"), [(1080, "wrong"), (1081, "private")])
    def test_socks_fails_closed(self, online, internet, socks, port, password):
        proxy = {"address": f"{SPARE}:{port}", "username": "me", "password": password}
        sandbox = online.create(network={"egress_proxy": proxy})
        assert attempt(sandbox, "curl -sf api.test").exit_code != 0
        assert internet.requests == []
        assert "SOCKS5" in log(online, sandbox, "error")[0][0]

    def test_a_companys_proxy_carries_all_but_its_exceptions(self, new_server, internet):
        asked = []

        def serve(link, _):
            head = b""
            while not head.endswith(b"\r\n\r\n"):
                head += link.recv(1) or b"\r\n\r\n"
            assert b"Proxy-Authorization: Basic " + base64.b64encode(b"me:p@ss") in head
            asked.append(head.split(b" HTTP/")[0].decode())
            if not head.startswith(b"CONNECT"):
                return link.sendall(b'HTTP/1.0 200 OK\r\n\r\n{"at": "proxy"}')
            link.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            pump(link, socket.create_connection((MAIN, 443)))

        flags = {"egress_proxy": f"http://me:p%40ss@{SPARE}:3128", "egress_no_proxy": "other.test"}
        sandbox = (
            new_server(**flags, **internet.flags)
            .start()
            .create(network={"rules": rules("api.test", A="b")})
        )
        with internet.serving((SPARE, 3128), serve):
            assert (
                reached(sandbox, "https://api.test")
                == reached(sandbox, "https://unknown.test", "-k")
                == MAIN
            )
            assert [reached(sandbox, url) for url in ("api.test/x", "other.test")] == [
                "proxy",
                OTHER,
            ]
        assert asked == [
            "CONNECT api.test:443",
            "CONNECT unknown.test:443",
            "GET http://api.test/x",
        ]
