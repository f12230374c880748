"""Writing a merged tree as one tar stream."""

import tarfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import IO

from layers import Node, Tree
from sources import Layer
from streams import decompressed


def walk(tree: Tree) -> Iterator[tuple[str, Node]]:
    left = [(".", tree.root)]
    while left:
        path, node = left.pop()
        yield path, node
        left += [(f"{path}/{name}", child) for name, child in node.children.items()]


def header(path: str, node: Node, same_as: str = "") -> bytes:
    info = tarfile.TarInfo(path)
    info.mode, info.uid, info.gid, info.mtime = node.mode, node.uid, node.gid, max(node.mtime, 0)
    info.type, info.size, info.linkname = (
        (tarfile.LNKTYPE, 0, same_as) if same_as else (node.type, node.size, node.link)
    )
    return info.tobuf(tarfile.GNU_FORMAT, "utf-8")


def write_tar(tree: Tree, output: IO[bytes]) -> None:
    names: dict[Node, list[str]] = defaultdict(list)
    for path, node in walk(tree):
        names[node].append(path)

    def write(node: Node, blocks: Iterable[bytes]) -> None:
        first, *others = names[node]
        output.write(header(first, node))
        output.writelines(blocks)
        output.write(bytes(-node.size % tarfile.BLOCKSIZE))
        output.writelines(header(path, node, first) for path in others)

    in_layer: dict[Layer, list[Node]] = defaultdict(list)
    for node in names:
        if node.layer is not None and node.size > 0 and node.content is None:
            in_layer[node.layer].append(node)
        else:
            write(node, [node.content or b""])
    for layer, nodes in in_layer.items():
        with decompressed(layer.file) as reader:
            for node in sorted(nodes, key=lambda node: node.offset):
                reader.seek(node.offset)
                write(node, reader.blocks(node.size))
    output.write(bytes(2 * tarfile.BLOCKSIZE))
