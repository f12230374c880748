"""How each language's kernel is started, and how it is given a cell and its variables."""

import base64
import json
import re
import shlex
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path

from berth_interpreter.jupyter import JupyterKernel
from berth_interpreter.kernel import Cell, Kernel, Launch
from berth_interpreter.output import Output
from berth_interpreter.piped import PipedKernel
from berth_interpreter.variables import PRIVATE_FOLDER

_KERNELS = Path(__file__).parents[2]


class Python(JupyterKernel):
    def _command(self, connection_file: str) -> list[str]:
        return ["/usr/bin/python3", "-P", "-m", "berth_kernel", "-f", connection_file]

    def _send(self, cell: Cell) -> None:
        self._execute(cell.code, {"lasting": cell.lasting, "temporary": cell.temporary})

    async def warm(self) -> None:
        for code in ("1 + 1", "[]", "get_ipython().kernel.forget_after_this_cell()"):
            await self.run(Cell(code), Output())


class R(JupyterKernel):
    def _command(self, connection_file: str) -> list[str]:
        return ["/usr/bin/R", "--no-echo", "-e", "IRkernel::main()", "--args", connection_file]

    async def run(self, cell: Cell, output: Output) -> None:
        # IRkernel has no hook for variables, so they take cells of their own.
        if not cell.lasting and not cell.temporary:
            return await super().run(cell, output)
        try:
            await self._run_hidden(self._assign(cell.lasting) + self._override(cell.temporary))
            await super().run(cell, output)
        finally:
            if cell.temporary and not self.loss:
                await self._run_hidden(self._RESTORE)

    async def _run_hidden(self, code: str) -> None:
        await super().run(Cell(f"invisible(local({{\n{code}}}))"), Output())

    _RESTORE = """
        earlier <- getOption("berth.earlier")
        options(berth.earlier = NULL)
        Sys.unsetenv(as.character(names(earlier)))
        if (any(!is.na(earlier))) do.call(Sys.setenv, as.list(earlier[!is.na(earlier)]))
    """

    @classmethod
    def _override(cls, variables: Mapping[str, str]) -> str:
        if not variables:
            return ""
        names = ", ".join(map(cls._quote, variables))
        remember = f"options(berth.earlier = Sys.getenv(c({names}), NA, names = TRUE))\n"
        return remember + cls._assign(variables)

    @classmethod
    def _assign(cls, variables: Mapping[str, str | None]) -> str:
        return "".join(
            f"Sys.unsetenv({cls._quote(name)})\n"
            if value is None
            else f"Sys.setenv({cls._quote(name)} = {cls._quote(value)})\n"
            for name, value in variables.items()
        )

    @staticmethod
    def _quote(text: str) -> str:
        return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("\r", r"\r") + '"'


class Node(PipedKernel):
    def __init__(self, language: str) -> None:
        super().__init__()
        self._language = language

    def _command(self) -> list[str]:
        script = f"{_KERNELS}/javascript/kernel.js"
        return ["/usr/bin/node", "--disable-warning=ExperimentalWarning", script, self._language]

    def _encode(self, cell: Cell) -> str:
        return json.dumps(asdict(cell))


class Java(PipedKernel):
    def _command(self) -> list[str]:
        return [
            "/usr/bin/java",
            "--add-opens=java.base/java.util=ALL-UNNAMED",
            "-XX:+UseSerialGC",
            "-XX:MaxRAMPercentage=60",
            "-XX:-UsePerfData",
            f"--class-path={_KERNELS}/java",
            "Kernel",
        ]

    def _encode(self, cell: Cell) -> str:
        def entries(variables: Mapping[str, str | None]) -> list[str]:
            return [n if value is None else f"{n}={value}" for n, value in variables.items()]

        return "\n".join(
            " ".join(base64.b64encode(word.encode()).decode() for word in line)
            for line in (entries(cell.lasting), entries(cell.temporary), [cell.code])
        )


class Bash(PipedKernel):
    def _command(self) -> list[str]:
        return ["/bin/bash", "--rcfile", f"{_KERNELS}/bashrc", "--noediting", "-i"]

    def _prepare(self) -> Launch:
        folder = tempfile.TemporaryDirectory(dir=PRIVATE_FOLDER)
        self._script = Path(self._resources.enter_context(folder), "cell")
        return super()._prepare()

    def _encode(self, cell: Cell) -> str:
        def words(variables: Mapping[str, str | None]) -> list[str]:
            return [
                f"-n {name}" if value is None else f"{name}={self._quote(value)}"
                for name, value in variables.items()
                if name.isascii() and name.isidentifier()
            ]

        self._script.write_text(cell.code, encoding="utf-8")
        # It must be one line, as the shell reports the end of each.
        exports = "".join(f"builtin export {word}; " for word in words(cell.lasting))
        source = f"source {self._script} </dev/null 2>&$__stderr"
        return exports + " ".join([*words(cell.temporary), source])

    @staticmethod
    def _quote(text: str) -> str:
        return shlex.quote(text).replace("\n", r"'$'\n''")


LANGUAGES: dict[str, Callable[[], Kernel]] = {
    "python": Python,
    "javascript": partial(Node, "javascript"),
    "typescript": partial(Node, "typescript"),
    "bash": Bash,
    "r": R,
    "java": Java,
}
ALIASES = {"js": "javascript", "ts": "typescript"}
