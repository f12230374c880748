"""Kernels that speak Jupyter's protocol, over Unix sockets."""

import asyncio
import json
import shutil
import tempfile
from abc import abstractmethod
from contextlib import suppress
from typing import Any

import zmq
from jupyter_client.connect import ConnectionFileMixin

from berth_interpreter.kernel import MAX_MESSAGE_BYTES, Cell, Kernel, Launch
from berth_interpreter.variables import PRIVATE_FOLDER

_GREETING_SECONDS = 0.1
_MESSAGES_PER_TURN = 64


class _Connection(ConnectionFileMixin):
    def open(self, kind: int, port: int) -> zmq.Socket[bytes]:
        socket: zmq.Socket[bytes] = zmq.Context.instance().socket(kind)
        socket.linger = 0
        socket.reconnect_ivl = 20
        socket.rcvhwm = 0  # At a limit, the kernel would drop messages.
        socket.connect(f"ipc://{self.ip}-{port}")
        return socket


class JupyterKernel(Kernel):
    @abstractmethod
    def _command(self, connection_file: str) -> list[str]: ...

    def _prepare(self) -> Launch:
        folder = tempfile.mkdtemp(dir=PRIVATE_FOLDER)
        self._resources.callback(shutil.rmtree, folder, ignore_errors=True)
        connection = _Connection(
            transport="ipc", ip=f"{folder}/socket", connection_file=f"{folder}/connection.json"
        )
        connection.write_connection_file()
        self._session = connection.session
        self._shell = self._resources.enter_context(
            connection.open(zmq.DEALER, connection.shell_port)
        )
        self._iopub = self._resources.enter_context(connection.open(zmq.SUB, connection.iopub_port))
        self._iopub.subscribe(b"")

        loop = asyncio.get_running_loop()
        loop.add_reader(self._iopub.fileno(), self._receive)
        self._resources.callback(loop.remove_reader, self._iopub.fileno())
        self._request_id: str | None = None
        self._greeting = asyncio.create_task(self._greet())
        self._resources.callback(self._greeting.cancel)
        return Launch(self._command(connection.connection_file))

    async def _greet(self) -> None:
        # What a kernel publishes is lost until the subscription has reached it.
        while not self._idle.is_set():
            self._request("kernel_info_request", {})
            await asyncio.sleep(_GREETING_SECONDS)
            self._receive()

    def _send(self, cell: Cell) -> None:
        self._execute(cell.code)

    def _execute(self, code: str, metadata: dict[str, Any] | None = None) -> None:
        content = {
            "code": code,
            "silent": False,
            "store_history": True,
            "user_expressions": {},
            "allow_stdin": False,
            "stop_on_error": False,
        }
        self._request_id = self._request("execute_request", content, metadata)

    def _request(
        self, kind: str, content: dict[str, Any], metadata: dict[str, Any] | None = None
    ) -> str:
        message = self._session.msg(kind, content, metadata=metadata)
        self._shell.send_multipart(self._session.serialize(message))
        # Replies say nothing that is not also published.
        with suppress(zmq.Again):
            while True:
                self._shell.recv(zmq.NOBLOCK)
        return str(message["msg_id"])

    def _receive(self) -> None:
        for _ in range(_MESSAGES_PER_TURN):
            if self._iopub.closed or not self._iopub.get(zmq.EVENTS):
                return
            self._handle(self._iopub.recv_multipart())
        # The descriptor does not signal again for messages that are already there.
        asyncio.get_running_loop().call_soon(self._receive)

    def _handle(self, frames: list[bytes]) -> None:
        # Only root reaches the socket, so signatures go unchecked, and dates unparsed.
        _, header, parent, _, body, *_ = frames[frames.index(b"<IDS|MSG>") + 1 :]
        if self._request_id is None:
            self._greeting.cancel()
            self._become_idle()
        elif self._request_id.encode() not in parent:
            return
        elif len(body) > MAX_MESSAGE_BYTES:
            self._report_oversize()
        else:
            content = json.loads(body.decode(errors="replace"))
            self._dispatch(json.loads(header)["msg_type"], content)

    def _dispatch(self, kind: str, content: dict[str, Any]) -> None:
        if kind == "stream":
            self._print(content["name"], content["text"])
        elif kind != "status":
            self._publish(kind, content)
        elif content["execution_state"] == "idle":
            self._become_idle()
