"""The sandbox's variables, which berth-guest writes to a file at each create, resume and fork."""

import json
from pathlib import Path

# Only root can enter it. The kernels' sockets are here too.
PRIVATE_FOLDER = Path("/dev/berth")
_FILE = str(PRIVATE_FOLDER / "variables.json")


def sandbox_variables() -> dict[str, str]:
    """Empty until the first restore. Till then, the service's own environment is up to date."""
    try:
        with open(_FILE, "rb", buffering=0) as file:
            return dict(json.loads(file.read()))
    except (OSError, ValueError):
        return {}


def changes(old: dict[str, str], new: dict[str, str]) -> dict[str, str | None]:
    """None stands for a variable that is gone."""
    return {name: new.get(name) for name in old | new if old.get(name) != new.get(name)}
