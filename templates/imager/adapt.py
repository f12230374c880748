"""Gives an image what the engines and the SDKs need of it."""

import re
import sys
import tarfile
from pathlib import Path

from layers import PROFILE, Node, Tree
from streams import parts_of

AUTHORITIES = "/etc/ssl/certs/ca-certificates.crt"
HOSTS = b"127.0.0.1 localhost\n127.0.1.1 sandbox\n::1 localhost ip6-localhost ip6-loopback\n"
# An assignment that takes no notice of what PATH was.
PATH_RESET = re.compile(rb"""^([ \t]*)((?:export +)?PATH=["']?/[\w/:.-]*["']?)[ \t]*$""", re.M)


def put(tree: Tree, path: str, node: Node) -> None:
    *above, name = parts_of(path)
    tree.folder(above).children[name] = node


def file(content: bytes, mode: int = 0o644) -> Node:
    return Node(tarfile.REGTYPE, mode, size=len(content), content=content)


def has(tree: Tree, *paths: str) -> str | None:
    return next((path for path in paths if tree.find(parts_of(path))), None)


def add_bash(tree: Tree) -> None:
    if has(tree, "/bin/bash"):
        return
    if elsewhere := has(tree, "/usr/bin/bash", "/usr/local/bin/bash"):
        put(tree, "/bin/bash", Node(tarfile.SYMTYPE, 0o777, link=elsewhere))
    else:
        print("The image has no bash, which the SDKs need, so one is added.", file=sys.stderr)
        put(tree, "/bin/bash", file(Path("/usr/bin/bash-static").read_bytes(), 0o755))


def keep_path(tree: Tree) -> None:
    """Every SDK command runs in a login shell, which would otherwise lose the image's PATH."""
    profile = tree.find(PROFILE)
    if profile is not None and profile.content is not None:
        text = PATH_RESET.sub(rb"\1: # \2", profile.content)
        profile.content = text.replace(b"$(id -u)", b"${EUID:-$(id -u)}")  # It saves a process.
        profile.size = len(profile.content)


def adapt(tree: Tree) -> None:
    for mount_point in ("/dev", "/proc", "/sys", "/.berth"):
        put(tree, mount_point, Node(tarfile.DIRTYPE))
    for folder, mode in (("/tmp", 0o1777), ("/root", 0o700)):
        if not has(tree, folder):
            put(tree, folder, Node(tarfile.DIRTYPE, mode))
    # gVisor replaces an empty /tmp with a tmpfs, whose files would count as memory.
    put(tree, "/tmp/.keep", file(b""))
    put(tree, "/etc/resolv.conf", file(b""))
    put(tree, "/etc/hosts", file(HOSTS))
    put(tree, "/etc/hostname", file(b"sandbox\n"))
    if not has(tree, AUTHORITIES):  # Sandboxes' variables point programs at it.
        put(tree, AUTHORITIES, file(Path(AUTHORITIES).read_bytes()))
    add_bash(tree)
    keep_path(tree)
    if not has(tree, "/usr/bin/sudo", "/bin/sudo", "/usr/local/bin/sudo"):
        print("The image has no sudo. Install it, or run commands as 'root'.", file=sys.stderr)
