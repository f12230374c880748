"""The events of E2B's protocol, and their making from Jupyter's messages."""

import re
from typing import Any

Event = dict[str, Any]

_FORMATS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
    "e2b/data": "data",
    "e2b/chart": "chart",
}
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def count(number: int) -> Event:
    return {"type": "number_of_executions", "execution_count": number}


def error(name: str, value: str, traceback: str = "") -> Event:
    traceback = _COLOUR.sub("", traceback) or f"{name}: {value}"
    return {"type": "error", "name": name, "value": value, "traceback": traceback}


def result(formats: dict[str, Any], is_main: bool) -> Event:
    event: Event = {"type": "result", "is_main_result": is_main}
    for kind, value in formats.items():
        if kind in _FORMATS:
            event[_FORMATS[kind]] = value
        else:
            event.setdefault("extra", {})[kind] = value
    text = event.get("text")
    if isinstance(text, str) and len(text) > 1 and text[0] == text[-1] and text[0] in "'\"`":
        event["text"] = text[1:-1]
    return event


def from_jupyter(kind: str, content: dict[str, Any]) -> Event | None:
    if kind in ("execute_result", "display_data", "update_display_data"):
        return result(content["data"], is_main=kind == "execute_result")
    if kind == "error":
        return error(content["ename"], content["evalue"], "\n".join(content.get("traceback", ())))
    return None
