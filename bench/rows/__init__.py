"""The table's rows, in groups that share a setup. A function's docstring is its line of --help."""

from collections.abc import Callable, Iterable

from bench.context import Context
from bench.results import Row
from bench.rows import (
    burst,
    calls,
    cli,
    cluster,
    cost,
    create,
    daemon,
    growth,
    idle,
    interpreter,
    jobs,
    lifecycle,
    load,
    memory,
    miss,
    neighbour,
    network,
    sdk,
    templates,
)

GROUPS: dict[str, Callable[[Context], Iterable[Row]]] = {
    "create": create.measure,
    "sdk": sdk.measure,
    "cli": cli.measure,
    "calls": calls.measure,
    "jobs": jobs.measure,
    "miss": miss.measure,
    "burst": burst.measure,
    "sustained": load.sustained,
    "refilling": load.refilling,
    "crowd": load.crowd,
    "daemon": daemon.measure,
    "memory": memory.measure,
    "network": network.measure,
    "lifecycle": lifecycle.measure,
    "growth": growth.measure,
    "idle": idle.measure,
    "neighbour": neighbour.measure,
    "templates": templates.measure,
    "interpreter": interpreter.measure,
    "cluster": cluster.measure,
    "cost": cost.measure,
}
