"""Checks on the fields of a request. A field that is null counts as missing."""

import json
import os

from berth_interpreter.errors import Refusal
from berth_interpreter.languages import ALIASES, LANGUAGES

MAX_VARIABLE_BYTES = (128 << 10) - 1  # With a longer one, Linux would start no program.


def _check_text(what: str, value: object) -> str:
    if not isinstance(value, str):
        raise Refusal(400, f"{what} must be a string")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise Refusal(400, f"{what} holds half of a surrogate pair") from None
    return value


class Fields:
    def __init__(self, body: bytes) -> None:
        try:
            self._values = json.loads(body or b"{}")
        except (ValueError, RecursionError) as error:
            raise Refusal(400, f"the body is not JSON: {error}") from None
        if not isinstance(self._values, dict):
            raise Refusal(400, "the body must be a JSON object")

    def text(self, name: str) -> str | None:
        value = self._values.get(name)
        return None if value is None else _check_text(name, value)

    def code(self) -> str:
        return _check_text("code", self._values.get("code"))

    def language(self) -> str:
        given = self.text("language") or "python"
        name = given.strip().lower()
        name = ALIASES.get(name, name)
        if name not in LANGUAGES:
            choices = ", ".join(LANGUAGES)
            raise Refusal(400, f"there is no language {given[:40]!r}; choose from {choices}")
        return name

    def folder(self, default: str) -> str:
        folder = os.path.join(default, given) if (given := self.text("cwd")) else default
        if not os.path.isdir(folder):
            raise Refusal(400, f"cwd {folder[:200]!r} is not a folder")
        return folder

    def variables(self) -> dict[str, str]:
        variables = self._values.get("env_vars")
        if variables is None:
            return {}
        if not isinstance(variables, dict):
            raise Refusal(400, "env_vars must be an object")
        for name, value in variables.items():
            what = f"the variable {name[:40]!r}"
            entry = f"{_check_text(what, name)}={_check_text(what, value)}"
            if not name or "=" in name:
                raise Refusal(400, f"{what} needs a name, without '='")
            if "\0" in entry:
                raise Refusal(400, f"{what} holds a NUL")
            if len(entry.encode()) > MAX_VARIABLE_BYTES:
                raise Refusal(400, f"{what} must be shorter than 128 KiB")
        return variables
