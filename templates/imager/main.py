"""Makes a template's image. The server runs it in a sandbox of its own, with no network.

    main.py registry MAX_BYTES DIGEST   from the files of ./blobs
    main.py archive MAX_BYTES           from ./archive, as `docker save` or an OCI tool wrote it
    main.py root                        from ./archive, a whole root file system

It writes ./image, and prints the image's settings as JSON. If blobs are missing it prints
{"wanted": [...]} instead. Lines on stderr are for the user.
"""

import json
import subprocess
import sys
import tarfile
from pathlib import Path

from adapt import adapt
from flatten import write_tar
from layers import Tree
from sources import Image, MissingBlobs, from_archive, from_registry
from streams import BadImage, Budget

# gVisor reads neither extended attributes, nor inline data, nor compressed files.
MKFS = ["mkfs.erofs", "--quiet", "--tar=f", "-x-1", "-Enoinline_data", "image"]


def convert(image: Image, max_bytes: int) -> None:
    tree = Tree()
    budget = Budget(max_bytes, sum(layer.file.stat().st_size for layer in image.layers))
    for layer in image.layers:
        tree.apply(layer, budget)
    adapt(tree)
    with subprocess.Popen(MKFS, stdin=subprocess.PIPE, stdout=sys.stderr, pipesize=1 << 20) as mkfs:
        assert mkfs.stdin is not None
        write_tar(tree, mkfs.stdin)
    if mkfs.returncode != 0:
        raise BadImage("its files could not be packed")


def run(mode: str, arguments: list[str]) -> dict[str, object]:
    archive = Path("archive")
    if mode == "root":
        subprocess.run([*MKFS, archive], stdout=sys.stderr, check=True)
        return {}
    max_bytes = int(arguments[0])
    try:
        image = (
            from_archive(archive, max_bytes) if mode == "archive" else from_registry(arguments[1])
        )
    except MissingBlobs as missing:
        return {"wanted": missing.wanted}
    convert(image, max_bytes)
    return image.settings()


if __name__ == "__main__":
    try:
        print(json.dumps(run(sys.argv[1], sys.argv[2:])))
    except (BadImage, OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
    except tarfile.TarError as error:
        sys.exit(f"it is not a whole tar archive: {error}")
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        sys.exit(f"its description is malformed: {error!r}")
