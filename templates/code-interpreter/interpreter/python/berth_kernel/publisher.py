"""ipykernel's publishing thread, without its timer and its TCP port."""

import os
import sys

import zmq
from ipykernel.iostream import IOPubThread
from zmq.eventloop.zmqstream import ZMQStream


class Publisher(IOPubThread):
    async def _run_event_pipe_gc(self) -> None:
        """It would wake an idle sandbox. The kernel collects after each cell instead."""

    def _setup_pipe_in(self) -> None:
        """Forked children send their displays here, beside the connection file."""
        self._pipe_address = f"ipc://{os.path.dirname(sys.argv[-1])}/children"
        self._pipe_uuid = b"child"
        socket = self.socket.context.socket(zmq.PULL)
        socket.linger = 0
        socket.bind(self._pipe_address)
        self._pipe_in = ZMQStream(socket, self.io_loop)
        self._pipe_in.on_recv(self._handle_pipe_msg)

    def _setup_pipe_out(self) -> tuple[zmq.Context[zmq.Socket[bytes]], zmq.Socket[bytes]]:
        context = zmq.Context()
        socket = context.socket(zmq.PUSH)
        socket.linger = 3000
        socket.connect(self._pipe_address)
        return context, socket
