import os
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack

import pytest
from e2b import Sandbox

pytest.register_assert_rewrite("harness")

from harness.clock import allow  # noqa: E402
from harness.server import Server  # noqa: E402
from harness.settings import BERTH, ENGINE, LONG, SLOWDOWN, sized  # noqa: E402
from harness.wire import Envd  # noqa: E402


def pytest_sessionstart() -> None:
    # The SDKs fall back to public hosts when a setting is missing.
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise pytest.UsageError(
            "these tests run only in a network namespace that has nothing but loopback; "
            "use scripts/test"
        )
    if os.geteuid() != 0 or not BERTH.exists():
        raise pytest.UsageError(f"these tests need root and {BERTH}; use sudo scripts/test")
    for name in list(os.environ):
        if name.startswith("E2B_") or name.lower().endswith("_proxy"):
            del os.environ[name]
    # Sandboxes outlive their server, so a run that is told to end must still unwind its fixtures.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def pytest_report_header() -> str:
    return f"engine: {ENGINE}, slowdown: {SLOWDOWN:g}, sizes: {'full' if LONG else 'short'}"


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        seconds = sized(300, 1800) if item.get_closest_marker("heavy") else sized(120, 600)
        item.add_marker(pytest.mark.timeout(allow(seconds)))
        for engine in {"gvisor", "firecracker"} - {ENGINE}:
            if item.get_closest_marker(engine):
                item.add_marker(pytest.mark.skip(reason=f"needs {engine}, not {ENGINE}"))


@pytest.fixture(scope="session")
def shared_server() -> Iterator[Server]:
    server = Server(pool_size=4)
    try:
        yield server.start()
        assert server.process.poll() is None, f"the server has died:\n{server.log()}"
    finally:
        server.close()


@pytest.fixture
def server(shared_server: Server) -> Iterator[Server]:
    """The shared server, with no sandboxes. Those that the test makes are killed after it."""
    seen = len(shared_server.log())
    yield shared_server
    print(shared_server.log()[seen:], end="")
    shared_server.kill_all()


@pytest.fixture
def new_server() -> Iterator[Callable[..., Server]]:
    """Makes servers of the test's own, not yet started and by default without a warm pool."""
    with ExitStack() as servers:

        def make(**flags: object) -> Server:
            server = Server(**{"pool_size": 0, **flags})
            servers.callback(server.close)
            servers.callback(lambda: print(server.log(), end=""))
            return server

        yield make


@pytest.fixture
def sandbox(server: Server) -> Sandbox:
    return server.create()


@pytest.fixture
def envd(server: Server, sandbox: Sandbox) -> Iterator[Envd]:
    """A raw client of `sandbox`."""
    with Envd(server, sandbox.sandbox_id) as client:
        yield client
