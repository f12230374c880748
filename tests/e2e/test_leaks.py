"""Sandboxes that have ended leave nothing behind."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from harness.clock import eventually
from harness.guest import sh
from harness.host import Host, peak_bytes
from harness.settings import MIB, sized
from harness.wire import Envd, bash, output


def use_and_end(server, number):
    """Ends a sandbox that has a file, a child and an open stream: by kill, or else by expiry."""
    with server.client() as api:
        created = api.post("/v2/sandboxes", json={"templateID": "base", "timeout": 86_400})
        sandbox_id = created.raise_for_status().json()["sandboxID"]
        with Envd(server, sandbox_id, api) as envd:
            assert output(envd.events("Start", bash("head -c 2M /dev/urandom >f; ls"))) == b"f\n"
            with envd.open("/process.Process/Start", bash("sleep infinity & wait")) as reply:
                next(reply)
                if number % 4:
                    ended = api.delete(f"/sandboxes/{sandbox_id}")
                else:
                    ended = api.post(f"/sandboxes/{sandbox_id}/timeout", json={"timeout": 0})
                assert ended.status_code == 204


@pytest.mark.heavy
def test_after_many_creates_and_kills_the_host_is_back_where_it_began(new_server):
    server = new_server(pool_size=2).start()
    host = Host(server)
    before = host.settled_footprint(slots=3)  # Two warm sandboxes and a spare slot.
    disk, memory = host.disk_bytes("host"), peak_bytes(server.process.pid)

    rounds = sized(30, 1000)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: use_and_end(server, number), range(rounds)))

    eventually(lambda: host.assert_footprint(before), 60)
    assert host.disk_bytes("host") < disk + MIB
    # The records stay for a week, and SQLite's log keeps its largest size.
    assert host.disk_bytes("server") < 6 * MIB + rounds * 4096
    assert peak_bytes(server.process.pid) < memory + 16 * MIB
    ended = server.query("SELECT id FROM sandboxes WHERE end_reason IN ('killed', 'timeout')")
    assert len(ended) == rounds


def test_the_footprint_shows_a_sandbox_that_is_still_there(new_server):
    server = new_server().start()
    host = Host(server)
    idle, disk = host.settled_footprint(slots=0), host.disk_bytes("host")
    sh(server.create(), "head -c 8M /dev/urandom >f")
    busy = host.settled_footprint(slots=1)
    assert busy.cgroups > idle.cgroups > 0
    assert busy.network_namespaces > idle.network_namespaces
    assert busy.descriptors > idle.descriptors
    assert idle.mounts > 0
    eventually(lambda: host.disk_bytes("host") >= disk + 8 * MIB)
