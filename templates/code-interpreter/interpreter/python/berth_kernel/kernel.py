"""What happens around each cell."""

import gc
import site
import sys
from typing import Any

from ipykernel.ipkernel import IPythonKernel

from berth_kernel import formats, libraries, variables


class Kernel(IPythonKernel):
    shell: Any

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)  # type: ignore[no-untyped-call]
        self._execute_sleep = 0  # It is for clients that take the reply for the end of the output.
        self._forget = False
        # exit() would let the cell go on, and then end the kernel during a later one.
        self.shell.ask_exit = sys.exit
        # The context's folder comes after the standard library, so no file there can break that.
        sys.path.insert(sys.path.index(site.getsitepackages()[0]), "")
        formats.install(self.shell.display_formatter)
        libraries.install()

    def forget_after_this_cell(self) -> None:
        """The service calls this at the end of its warm-up."""
        self._forget = True

    async def execute_request(self, stream: Any, ident: Any, parent: dict[str, Any]) -> None:
        variables.assign(parent["metadata"].get("lasting", {}))
        with variables.overridden(parent["metadata"].get("temporary", {})):
            await super().execute_request(stream, ident, parent)  # type: ignore[no-untyped-call]
        await self.iopub_thread._event_pipe_gc()
        if self._forget:
            self._forget = False
            self.shell.reset(new_session=True)
            # A full collection would touch every page of a restored sandbox.
            gc.collect()
            gc.freeze()
