"""Berth's own API. Every reply is checked against docs/openapi.yaml."""

import re
from typing import Any

import httpx
import jsonschema
import yaml
from e2b import Sandbox

from harness.server import Server
from harness.settings import BUILD

SPEC = yaml.safe_load((BUILD.parent / "docs/openapi.yaml").read_text())


def call(server: Server, method: str, path: str, **options: Any) -> httpx.Response:
    reply = server.api.request(method, f"/berth/v1{path}", **options)
    (route,) = (r for r in SPEC["paths"] if re.fullmatch(r.replace("{id}", "[^/]+"), path))
    responses = SPEC["paths"][route][method.lower()]["responses"]
    described = responses[str(reply.status_code) if reply.is_success else "default"]
    if "$ref" in described:
        described = SPEC["components"]["responses"][described["$ref"].split("/")[-1]]
    if "content" in described:
        schema = described["content"]["application/json"]["schema"]
        jsonschema.validate(reply.json(), {**schema, "components": SPEC["components"]})
    return reply


class Native:
    """One sandbox."""

    def __init__(self, server: Server, sandbox: Sandbox | str) -> None:
        self.server = server
        self.id = sandbox if isinstance(sandbox, str) else sandbox.sandbox_id

    def call(self, method: str, part: str = "", **options: Any) -> httpx.Response:
        return call(self.server, method, f"/sandboxes/{self.id}{part}", **options)

    def get(self, part: str = "", **parameters: Any) -> Any:
        return self.call("GET", part, params=parameters).raise_for_status().json()

    @property
    def state(self) -> str:
        return self.get()["state"]

    def set(self, **settings: Any) -> dict[str, Any]:
        return self.call("PATCH", json=settings).raise_for_status().json()

    def roll_back(self, snapshot_id: str, **options: Any) -> httpx.Response:
        return self.call("POST", "/rollback", json={"snapshotID": snapshot_id, **options})

    def events(self, *kinds: str) -> list[dict[str, Any]]:
        """Without their numbers and times."""
        return [
            {name: value for name, value in event.items() if name not in ("sequence", "time")}
            for event in self.get("/history", limit=10_000)
            if not kinds or event["kind"] in kinds
        ]
