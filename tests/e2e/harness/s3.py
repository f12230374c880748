"""A real S3 server of the tests' own: MinIO, with credentials enforced."""

import os
import secrets
import socket
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import botocore.session
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from harness.clock import eventually
from harness.service import Service
from harness.settings import BUILD

MINIO = BUILD / "conda/minio/bin/minio"
BUCKET = "berth"


class S3(Service):
    def __init__(self, address: str = "127.0.0.1", port: int = 0, wrapper: Sequence[str] = ()):
        """With a `wrapper` that enters another network namespace, give a port."""
        if not MINIO.exists():
            pytest.skip(f"{MINIO} is missing: scripts/test installs it if micromamba is in PATH")
        if not port:
            with socket.create_server((address, 0)) as free:
                port = free.getsockname()[1]
        self.address, self.port, self.wrapper = address, port, wrapper
        self.url = f"http://{address}:{port}"
        (BUILD / "e2e").mkdir(exist_ok=True)
        self.home = Path(tempfile.mkdtemp(prefix="s3-", dir=BUILD / "e2e"))
        self.process: subprocess.Popen[bytes] | None = None
        user, password = "berth-tests", secrets.token_hex(16)
        # A server needs these options, and these variables.
        self.flags = {"bucket": f"{self.url}/{BUCKET}"}
        self.env = {"AWS_ACCESS_KEY_ID": user, "AWS_SECRET_ACCESS_KEY": password}
        self.client = botocore.session.get_session().create_client(
            "s3",
            region_name="us-east-1",
            endpoint_url=self.url,
            aws_access_key_id=user,
            aws_secret_access_key=password,
            config=Config(retries={"max_attempts": 0}, s3={"addressing_style": "path"}, proxies={}),
        )

    def start(self) -> Self:
        """After `stop`, it has the same port and objects."""
        settings = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "MINIO_ROOT_USER": self.env["AWS_ACCESS_KEY_ID"],
            "MINIO_ROOT_PASSWORD": self.env["AWS_SECRET_ACCESS_KEY"],
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
        }
        command = [MINIO, "server", "--quiet", f"--address={self.address}:{self.port}", "data"]
        with (self.home / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [*self.wrapper, *command], cwd=self.home, env=settings, stdout=log, stderr=log
            )

        def ready() -> bool:
            if self.process.poll() is not None:
                raise RuntimeError(f"MinIO exited at start:\n{self.log()}")
            try:
                if not self.client.list_buckets()["Buckets"]:
                    self.client.create_bucket(Bucket=BUCKET)
            except BotoCoreError, ClientError:
                return False
            return True

        eventually(ready, 30)
        return self

    def stop(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    kill = stop

    def keys(self, prefix: str = "") -> set[str]:
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=prefix)
        return {entry["Key"] for page in pages for entry in page.get("Contents", [])}

    def __contains__(self, key: str) -> bool:
        return key in self.keys(key)

    def read(self, key: str) -> bytes:
        return self.client.get_object(Bucket=BUCKET, Key=key)["Body"].read()

    def write(self, key: str, data: bytes) -> None:
        self.client.put_object(Bucket=BUCKET, Key=key, Body=data)
