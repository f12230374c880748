"""An image's layers, merged into one tree in memory. File contents stay in the layers."""

import tarfile
from dataclasses import dataclass, field

from sources import Layer, check_digest
from streams import BLOCK, BadImage, Budget, decompressed, parts_of

MAX_LINKS = 40
WHITEOUT = ".wh."
OPAQUE = ".wh..wh..opq"
# The one file whose text adapt.py needs.
PROFILE = ["etc", "profile"]


@dataclass(eq=False, slots=True)
class Node:
    """One inode: hard links share it."""

    type: bytes
    mode: int = 0o755
    uid: int = 0
    gid: int = 0
    mtime: int = 0
    size: int = 0
    link: str = ""
    layer: Layer | None = None  # The last that named it.
    offset: int = 0  # Of its data in that layer.
    content: bytes | None = None
    children: dict[str, "Node"] = field(default_factory=dict)

    def is_folder(self) -> bool:
        return self.type == tarfile.DIRTYPE


class Tree:
    def __init__(self) -> None:
        self.root = Node(tarfile.DIRTYPE)

    def find(
        self, parts: list[str], writer: Layer | None = None, make: bool = False
    ) -> Node | None:
        """Follows links as a process inside the image would. It may make missing folders."""
        trail, left, links = [self.root], parts[::-1], 0
        while left:
            name, folder = left.pop(), trail[-1]
            if not folder.is_folder():
                return None
            if name == "..":
                self.require_inside(writer is None or len(trail) > 1, parts)
                trail = trail[:-1] or trail
                continue
            if make and name not in folder.children:
                folder.children[name] = Node(tarfile.DIRTYPE, layer=writer)
            node = folder.children.get(name)
            if node is None or (links := links + (node.type == tarfile.SYMTYPE)) > MAX_LINKS:
                return None
            if node.type != tarfile.SYMTYPE:
                trail.append(node)
                continue
            if node.link.startswith("/"):
                # No real layer writes through a link that it has itself just made.
                self.require_inside(writer is None or node.layer is not writer, parts)
                trail = [self.root]
            left += [part for part in node.link.split("/")[::-1] if part not in ("", ".")]
        return trail[-1]

    @staticmethod
    def require_inside(inside: bool, parts: list[str]) -> None:
        if not inside:
            raise BadImage(f"{'/'.join(parts)!r} leads outside the image, through a link")

    def folder(self, parts: list[str], writer: Layer | None = None) -> Node:
        found = self.find(parts, writer, make=True)
        if found is None or not found.is_folder():
            raise BadImage(f"{'/'.join(parts)!r} has files in it, and is not a folder")
        return found

    def apply(self, layer: Layer, budget: Budget) -> None:
        with decompressed(layer.file, budget) as reader:
            for member in reader.members(budget) if layer.file.stat().st_size else []:
                parts = parts_of(member.name)
                node = self.add(parts, member, layer) if parts else None
                if node and member.isreg() and parts == PROFILE and member.size <= BLOCK:
                    node.content = b"".join(reader.blocks(member.size))
            check_digest(reader.hash.hexdigest(), layer.unpacked_digest)

    def add(self, parts: list[str], member: tarfile.TarInfo, layer: Layer) -> Node | None:
        folder, name = self.folder(parts[:-1], layer), parts[-1]
        if name == OPAQUE:
            hide_lower(folder, list(folder.children), layer)
        elif name.startswith(WHITEOUT):
            hide_lower(folder, [name.removeprefix(WHITEOUT)], layer)
        elif member.islnk():
            folder.children[name] = self.link_target(member, layer)
        elif member.isreg() or member.isdir() or member.issym() or member.isfifo():
            kind = tarfile.REGTYPE if member.isreg() else member.type
            node = Node(kind, member.mode & 0o7777, member.uid, member.gid, int(member.mtime))
            node.size, node.offset = member.size if member.isreg() else 0, member.offset_data
            node.link, node.layer = member.linkname, layer
            if member.isdir() and name in folder.children:
                node.children = folder.children[name].children
            folder.children[name] = node
            return node
        else:  # The engine supplies the devices.
            folder.children.pop(name, None)
        return None

    def link_target(self, member: tarfile.TarInfo, layer: Layer) -> Node:
        *above, name = parts_of(member.linkname) or [""]
        folder = self.find(above, layer)
        target = folder.children.get(name) if folder else None
        if target is None or target.is_folder():
            raise BadImage(f"the link {member.name!r} leads outside the image's files")
        return target


def hide_lower(folder: Node, names: list[str], layer: Layer) -> None:
    """A whiteout leaves what its own layer has brought."""
    for name in names:
        if (node := folder.children.get(name)) is None:
            continue
        hide_lower(node, list(node.children), layer)
        if node.layer is not layer and not node.children:
            del folder.children[name]
