"""The `json`, `data` and `chart` of a result. No library is imported before the user's code has."""

import sys
from collections.abc import Callable
from typing import Any

import orjson
from IPython.core.formatters import BaseFormatter, DisplayFormatter

MAX_CELLS = 1_000_000
MAX_JSON_BYTES = 8 << 20


def _is_a(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _plain(value: object, default: Callable[[Any], object] | None = None) -> object:
    """As JSON's own types, with null for NaN. None if it is too large."""
    text = orjson.dumps(value, default, orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)
    return orjson.loads(text) if len(text) <= MAX_JSON_BYTES else None


def _scalar(value: Any) -> object:
    if _is_a(value, "pandas.api.typing", "NaTType") or _is_a(value, "pandas.api.typing", "NAType"):
        return None
    for method in ("isoformat", "tolist"):
        if hasattr(value, method):
            return getattr(value, method)()
    return str(value)


def _json(value: object) -> object:
    return _plain(value) if isinstance(value, list | dict) else None


def _data(value: Any) -> object:
    if not _is_a(value, "pandas", "DataFrame") or value.size > MAX_CELLS:
        return None
    return _plain({str(name): column.tolist() for name, column in value.items()}, _scalar)


def _chart(value: object) -> object:
    if not _is_a(value, "matplotlib.figure", "Figure"):
        return None
    from e2b_charts import chart_figure_to_dict

    return _plain(chart_figure_to_dict(value), _scalar) or None


class _Formatter(BaseFormatter):
    def __init__(self, convert: Callable[[Any], object], fallback: BaseFormatter | None) -> None:
        super().__init__()
        self._convert = convert
        self._fallback = fallback

    def __call__(self, value: object) -> object:
        try:
            converted = self._convert(value)
        except Exception:
            converted = None  # The result still has its other formats.
        return self._fallback(value) if converted is None and self._fallback else converted


def install(display: DisplayFormatter) -> None:
    for kind, convert in (("application/json", _json), ("e2b/data", _data), ("e2b/chart", _chart)):
        display.formatters[kind] = _Formatter(convert, display.formatters.get(kind))
