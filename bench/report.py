"""The results, as Markdown or JSON."""

import json
import os
from collections.abc import Sequence

from bench import host
from bench.context import Context
from bench.results import Figure, Row


def _warnings(context: Context, rows: Sequence[Row]) -> list[str]:
    warnings = [f"SKIPPED: {why}" for why in dict.fromkeys(row.skipped for row in rows) if why]
    warnings += [f"FAILED: {row.failed}" for row in rows if row.failed]
    if context.quick:
        warnings.append("QUICK: too few samples, and some sizes too small, to be quoted.")
    if context.quiet.noisy:
        warnings.append(
            f"NOISY: other work kept the machine busy before {context.quiet.noisy} of "
            f"{context.quiet.waits} measurements."
        )
    return warnings


def _number(value: float) -> str:
    if 0 < value < 0.1:
        return f"{value:.2g}"
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def _figure_cell(figure: Figure | None) -> str:
    if figure is None:
        return ""
    label = f"{figure.name} [{figure.engine}]" if figure.engine else figure.name
    text = f"{label}: **{_number(figure.median)} {figure.unit}**"
    if len(figure.samples) > 1:
        kind, value = figure.tail
        text += f" ({kind} {_number(value)}, n={len(figure.samples)})"
    return text


def _cells(row: Row) -> list[str]:
    suffix = "x as fast" if row.target and row.target.speed_up else " of it"
    return [
        row.what,
        _figure_cell(row.berth),
        "**SKIPPED**" if row.skipped else _figure_cell(row.beside),
        "" if row.ratio is None else f"{row.ratio:.2f}{suffix}",
        row.target.text if row.target else "",
        {True: "yes", False: "**NO**", None: "unknown" if row.target else ""}[row.met],
    ]


def as_markdown(context: Context, rows: Sequence[Row]) -> str:
    table = [["What", "Berth", "Beside", "Ratio", "Target", "Met"], ["---"] * 6, *map(_cells, rows)]
    return "\n\n".join(
        [
            f"{host.cpu_model()}, {host.cores()} cores, Linux {os.uname().release}. Medians.",
            "\n".join(f"| {' | '.join(cells)} |" for cells in table),
            *(f"**{warning}**" for warning in _warnings(context, rows)),
        ]
    )


def _figure_object(figure: Figure | None) -> dict[str, object] | None:
    if figure is None:
        return None
    kind, value = figure.tail
    return {"median": figure.median, kind: value, **vars(figure)}


def as_json(context: Context, rows: Sequence[Row]) -> str:
    objects = [
        {
            "what": row.what,
            "berth": _figure_object(row.berth),
            "beside": _figure_object(row.beside),
            "ratio": row.ratio,
            "target": row.target.text if row.target else None,
            "met": row.met,
            "skipped": row.skipped or None,
            "failed": row.failed or None,
        }
        for row in rows
    ]
    machine = {"cpu": host.cpu_model(), "cores": host.cores(), "kernel": os.uname().release}
    return json.dumps({**machine, "rows": objects, "warnings": _warnings(context, rows)}, indent=2)
