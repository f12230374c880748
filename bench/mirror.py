"""A mock package index and git remote, as plain files behind a web server."""

import secrets
import sys
import zipfile
from contextlib import AbstractContextManager
from pathlib import Path

from bench.programs import listening, run
from bench.upstream import ADDRESS

_PORT = 8080
URL = f"http://{ADDRESS}:{_PORT}"
_MODULES = 20  # In a package.
_FUNCTIONS = 30  # In a module, or in a C file.
_MAKEFILE = "CFLAGS = -O2\nmain: $(patsubst %.c,%.o,$(wildcard *.c))\n"


def add_packages(root: Path, count: int) -> str:
    """Returns the name of a package that needs all the others. Its module's COUNT counts them."""
    names = [f"mock{count}_{n}" for n in range(count)]
    for name, needs in zip(names, [names[1:], *[[]] * (count - 1)], strict=True):
        info = f"{name}-1.0.dist-info"
        files = {
            f"{name}/__init__.py": "".join(f"import {other}\n" for other in needs)
            + f"COUNT = {1 + len(needs)}\n",
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n"
            + "".join(f"Requires-Dist: {other}\n" for other in needs),
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/RECORD": "",
        }
        for module in range(_MODULES):
            files[f"{name}/part{module}.py"] = "".join(
                f"def f{n}():\n    return '{secrets.token_hex(100)}'\n" for n in range(_FUNCTIONS)
            )
        folder = root / "simple" / name.replace("_", "-")
        folder.mkdir(parents=True)
        with zipfile.ZipFile(
            folder / f"{name}-1.0-py3-none-any.whl", "w", zipfile.ZIP_DEFLATED
        ) as wheel:
            for path, text in files.items():
                wheel.writestr(path, text)
    return names[0]


def add_project(root: Path, count: int) -> tuple[str, int]:
    """Returns the URL of a repository with that many C files, and what its `main` prints."""
    project = root / f"project{count}"
    project.mkdir(parents=True)
    terms = {f"f{n}": secrets.randbelow(1000) for n in range(count * _FUNCTIONS)}
    functions = [f"int {name}(int x) {{ return x + {term}; }}\n" for name, term in terms.items()]
    for n in range(count):
        (project / f"part{n}.c").write_text("#include <stdio.h>\n" + "".join(functions[n::count]))
    calls = "".join(f"  int {name}(int);\n  x = {name}(x);\n" for name in terms)
    main = f'#include <stdio.h>\nint main() {{\n  int x = 0;\n{calls}  printf("%d\\n", x);\n}}\n'
    (project / "main.c").write_text(main)
    (project / "Makefile").write_text(_MAKEFILE)
    git = ("git", "-C", project, "-c", "user.name=bench", "-c", "user.email=bench@example.com")
    for words in ("init", "add .", "commit --message=Start", "gc", "update-server-info"):
        run(*git, *words.split())
    return f"{URL}/{project.name}/.git", sum(terms.values())


def serving(root: Path, log: Path) -> AbstractContextManager[None]:
    """Listens on this thread's network, to which ADDRESS must be local."""
    options = ("--bind", ADDRESS, "--directory", root, str(_PORT))
    return listening((sys.executable, "-m", "http.server", *options), (ADDRESS, _PORT), log)
