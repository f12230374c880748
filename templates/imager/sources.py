"""Finding an image's settings and layers, and checking their digests."""

import hashlib
import json
import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streams import BadImage, Budget, decompressed, parts_of

MAX_JSON_BYTES = 4 << 20
MAX_LAYERS = 500
MAX_NESTING = 4

Json = dict[str, Any]
# Takes "manifests" or "blobs" and descriptors, and gives their files.
Fetch = Callable[[str, list[Json]], list[Path]]


class MissingBlobs(Exception):
    def __init__(self, wanted: list[Json]) -> None:
        super().__init__()
        self.wanted = wanted


@dataclass(eq=False)
class Layer:
    file: Path
    unpacked_digest: str


@dataclass
class Image:
    config: Json
    layers: list[Layer]

    def settings(self) -> dict[str, object]:
        config = self.config.get("config") or {}
        pairs = [entry.partition("=") for entry in config.get("Env") or []]
        return {
            "envs": {name: value for name, _, value in pairs if name},
            "user": config.get("User"),
            "workdir": config.get("WorkingDir"),
        }


def check_digest(found: str, expected: str) -> None:
    if f"sha256:{found}" != expected:
        raise BadImage(f"wrong digest: expected {expected}, but the data has sha256:{found}")


def verified(file: Path, digest: str) -> Path:
    with file.open("rb") as data:
        check_digest(hashlib.file_digest(data, "sha256").hexdigest(), digest)
    return file


def read_json(file: Path) -> Any:
    if file.stat().st_size > MAX_JSON_BYTES:
        raise BadImage("its description is larger than 4 MiB")
    return json.loads(file.read_bytes())


def platform_of(described: Json) -> str:
    return f"{described.get('os', 'linux')}/{described.get('architecture', 'amd64')}"


def require_platform(platforms: list[str]) -> None:
    if "linux/amd64" not in platforms:
        raise BadImage(f"it is for {', '.join(platforms)}, and sandboxes run on linux/amd64")


def assemble(config: Json, layer_files: Callable[[], list[Path]]) -> Image:
    require_platform([platform_of(config)])
    digests = config["rootfs"]["diff_ids"] or []
    if len(digests) > MAX_LAYERS:
        raise BadImage(f"it has more than {MAX_LAYERS} layers")
    return Image(config, [Layer(*pair) for pair in zip(layer_files(), digests, strict=True)])


def choose(index: Json) -> Json:
    entries: list[Json] = index["manifests"]
    platforms = [platform_of(entry.get("platform", {})) for entry in entries]
    require_platform(sorted(set(platforms) - {"unknown/unknown"}) or ["no platform"])
    fitting = [e for e, at in zip(entries, platforms, strict=True) if at == "linux/amd64"]
    if len({entry["digest"] for entry in fitting if "platform" not in entry}) > 1:
        raise BadImage("it holds several images; save one at a time")
    # A later variant needs a later processor.
    return min(fitting, key=lambda entry: entry.get("platform", {}).get("variant", ""))


def from_index(manifest: Json, fetch: Fetch) -> Image:
    def get(kind: str, descriptors: list[Json]) -> list[Path]:
        files = fetch(kind, descriptors)
        return [verified(file, d["digest"]) for file, d in zip(files, descriptors, strict=True)]

    for _ in range(MAX_NESTING):
        if "manifests" in manifest:
            manifest = read_json(*get("manifests", [choose(manifest)]))
    if "config" not in manifest:
        raise BadImage("its manifest is neither OCI's nor Docker's second version")
    config = read_json(*get("blobs", [manifest["config"]]))
    return assemble(config, lambda: get("blobs", manifest["layers"] or []))


def from_registry(digest: str) -> Image:
    def fetch(kind: str, descriptors: list[Json]) -> list[Path]:
        files = [Path("blobs", descriptor["digest"]) for descriptor in descriptors]
        if wanted := {file.name for file in files if not file.exists()}:
            raise MissingBlobs([{"kind": kind, "digest": name} for name in sorted(wanted)])
        return files

    return from_index({"manifests": [{"digest": digest}]}, fetch)


def split_archive(archive: Path, max_bytes: int) -> dict[str, Path]:
    """Stores each member under a number, so that no name in the archive is ever a path here."""
    budget = Budget(max_bytes, archive.stat().st_size)
    files: dict[str, Path] = {}
    links: dict[str, str] = {}
    with decompressed(archive, budget) as reader:
        for number, member in enumerate(reader.members(budget)):
            name = "/".join(parts_of(member.name))
            if member.isreg():
                files[name] = Path(f"member-{number}")
                with files[name].open("wb") as file:
                    file.writelines(reader.blocks(member.size))
            elif member.issym() or member.islnk():  # Docker stores a repeated layer so.
                folder = posixpath.dirname(name) if member.issym() else ""
                links[name] = posixpath.normpath(posixpath.join(folder, member.linkname))
    archive.unlink()
    if not files.keys() & {"manifest.json", "index.json"}:
        raise BadImage("the archive is neither from `docker save` nor an OCI layout")
    for name, target in links.items():
        if target not in files:
            raise BadImage(f"the link {name!r} leads outside the archive")
        files[name] = files[target]
    return files


def from_archive(archive: Path, max_bytes: int) -> Image:
    files = split_archive(archive, max_bytes)

    def member(name: str) -> Path:
        if (file := files.get("/".join(parts_of(name)))) is None:
            raise BadImage(f"the archive lacks {name!r}")
        return file

    def fetch(_: str, descriptors: list[Json]) -> list[Path]:
        return [member("blobs/" + d["digest"].replace(":", "/")) for d in descriptors]

    if "manifest.json" not in files:
        return from_index(read_json(files["index.json"]), fetch)
    saved, *others = read_json(files["manifest.json"])
    if others:
        raise BadImage("it holds several images; save one at a time")
    config = member(saved["Config"])
    if named := re.search(r"[0-9a-f]{64}", saved["Config"]):
        verified(config, f"sha256:{named[0]}")
    return assemble(read_json(config), lambda: [member(name) for name in saved["Layers"]])
