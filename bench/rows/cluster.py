"""What a cluster adds. Its nodes, its stores and the client all share this machine."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from harness.s3 import MINIO

from bench import guest_protocol, host
from bench.client import Connection
from bench.cluster import Stores, install_stand_in, stores
from bench.context import Context
from bench.errors import require
from bench.results import Figure, Row, Target, within
from bench.server import Api, Sandbox, new_folder, running, serving

_STAND_IN = "STAND-IN engine"
_CLIENTS = 32
_LEAST_RATE = 1000


def _real_rows(context: Context) -> Iterator[Row]:
    with ExitStack() as stack:
        shared = stack.enter_context(stores(context.scratch))
        single, node, other = (
            stack.enter_context(serving(context.engine, *options))
            for options in ([], shared.options_for("a"), shared.options_for("b"))
        )
        links = {
            server: stack.enter_context(closing(Connection(server.address)))
            for server in (single, node, other)
        }
        creates: dict[Api, list[float]] = {single: [], node: []}
        for _ in range(1 + (3 if context.quick else 30)):
            for server in (single, node):
                context.quiet.wait()
                started = time.perf_counter()
                reply = links[server].call(server.create_request)
                creates[server].append(time.perf_counter() - started)
                server.kill(Sandbox.created_by(reply).id)
                server.settle()

        sandbox = Sandbox.created_by(links[node].call(node.create_request))
        node.settle(in_use=1)  # Which also shows that it is this node's.
        command = guest_protocol.start(sandbox.headers, "/bin/true")
        context.quiet.wait()
        pairs = [
            [guest_protocol.time_command(links[server], command) for server in (node, other)]
            for _ in range(1 + (50 if context.quick else 1000))
        ]

    # Each side's first sample only warms the caches.
    engine = node.engine
    yield Row(
        "Create from the pool, through a cluster's node",
        Figure.of_seconds("a node", engine, creates[node][1:]),
        Figure.of_seconds("a single machine", engine, creates[single][1:]),
        within(2),
    )
    direct, forwarded = (
        Figure.of_seconds(name, engine, [pair[side] for pair in pairs[1:]])
        for side, name in enumerate(("its owner", "another node"))
    )
    yield Row("Run `/bin/true` through a node that forwards it", forwarded, direct)
    yield Row(
        "Time that forwarding adds to it",
        Figure("Berth", engine, "ms", [forwarded.median - direct.median]),
        target=Target("under 0.5 ms", under=0.5),
    )


def _add_paused(shared: Stores, node: Api, count: int) -> None:
    """Copies the record of a real create. The node takes them on when it next starts."""
    with closing(Connection(node.address)) as connection:
        model = Sandbox.created_by(connection.call(node.create_request)).id
    shared.postgres.sql(f"""
        SET session_replication_role = replica; -- No triggers: they are slow in bulk.
        INSERT INTO sandboxes SELECT copy.*
        FROM sandboxes model, generate_series(1, {count}) n, jsonb_populate_record(model,
          jsonb_build_object('id', left(md5(model.id || n), 24), 'state', 'paused', 'slot', 0,
            'artifact', 'snapshot-' || model.id || n, 'has_memory', 1,
            'started_at_ms', model.started_at_ms - n)) copy
        WHERE model.id = '{model}';
        VACUUM ANALYZE; CHECKPOINT""")
    node.kill(model)


def _stand_in_rows(context: Context) -> Iterator[Row]:
    program = install_stand_in(context.scratch / "stand-in")
    records, seconds = (10_000, 5) if context.quick else (100_000, 30)
    with ExitStack() as stack:
        shared = stack.enter_context(stores(context.scratch))
        nodes = []
        for name in "ab":
            folder = stack.enter_context(new_folder())
            options = shared.options_for(name)
            with running(program, folder, "gvisor", *options) as pid:
                _add_paused(shared, Api(pid, folder), records // 2)
            pid = stack.enter_context(running(program, folder, "gvisor", *options))
            nodes.append(Api(pid, folder))
        database = shared.postgres.process
        assert database

        def ticks() -> list[int]:
            parts = ([node.pid for node in nodes], host.family(database.pid))
            return [host.cpu_ticks(pids) for pids in parts]

        context.quiet.wait()
        before, start = ticks(), time.monotonic()
        with ThreadPoolExecutor(_CLIENTS) as clients:
            turns = nodes * (_CLIENTS // len(nodes))
            done = clients.map(lambda node: node.churn(start + seconds), turns)
            times = [at for some in done for at in some]
        used = [after - earlier for earlier, after in zip(before, ticks(), strict=True)]
        counts = shared.postgres.sql("SELECT state, COUNT(*) FROM sandboxes GROUP BY 1 ORDER BY 1")
        expected = f"ended|{len(times) + len(nodes)}\npaused|{records}"
        require(counts == expected, f"the records hold {counts!r}, and not {expected!r}")

    rates = [sum(0 <= at - start - n < 1 for at in times) for n in range(seconds)]
    rate = Figure("two nodes", _STAND_IN, "/s", rates)
    yield Row(
        f"Control plane alone: sandboxes created and killed, beside {records:,} paused ones",
        rate,
        target=Target(f"{_LEAST_RATE:,} a second", least_median=_LEAST_RATE),
    )
    for name, spent in zip(("the nodes", "PostgreSQL"), used, strict=True):
        each = spent / host.TICKS_PER_SECOND / len(times)
        yield Row(
            f"Control plane alone: processor time of {name} for each",
            Figure.of_seconds(name, _STAND_IN, [each]),
        )


def measure(context: Context) -> Iterator[Row]:
    """a node beside a single machine; the control plane, with a stand-in engine"""
    require(MINIO.exists(), f"the cluster rows need {MINIO}, which needs micromamba in PATH")
    yield from _real_rows(context)
    yield from _stand_in_rows(context)
