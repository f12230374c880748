"""mitmproxy as a reverse proxy that adds the key to each request. It masks nothing."""

from contextlib import AbstractContextManager
from pathlib import Path

from bench.programs import listening
from bench.upstream import KEY, Upstream


def serving(
    mitmdump: Path,
    folder: Path,
    address: tuple[str, int],
    upstream: Upstream,
    upstream_address: tuple[str, int],
) -> AbstractContextManager[None]:
    """Listens on this thread's network, under the upstream's own certificate."""
    options = {
        # By default it listens on every address, and writes to the home folder.
        "listen_host": address[0],
        "listen_port": address[1],
        "confdir": folder / "mitmproxy",
        "mode": f"reverse:https://{upstream_address[0]}:{upstream_address[1]}",
        "certs": upstream.identity,
        "ssl_verify_upstream_trusted_ca": upstream.authority,
        "modify_headers": f"/~q/X-Api-Key/{KEY}",
        # Small bodies it handles whole, which is faster. Nor does it print each request.
        "stream_large_bodies": "64k",
        "flow_detail": 0,
        "termlog_verbosity": "warn",
    }
    settings = (f"--set={name}={value}" for name, value in options.items())
    return listening([mitmdump, *settings], address, folder / "mitmproxy.log")
