"""Usage: python -P -m berth_kernel -f CONNECTION_FILE"""

import io
import sys

from ipykernel import kernelapp
from traitlets.config import Config

from berth_kernel.kernel import Kernel
from berth_kernel.publisher import Publisher

config = Config()
config.IPKernelApp.kernel_class = Kernel
# The service reads the real descriptors, so a cell's output stays in order with its children's.
config.IPKernelApp.outstream_class = None
config.InteractiveShell.colors = "nocolor"
config.InteractiveShell.display_page = True
config.HistoryManager.enabled = False
config.Session.check_pid = False  # Forked children may display, too.
config.PlainTextFormatter.max_seq_length = 0

for stream in (sys.stdout, sys.stderr):
    assert isinstance(stream, io.TextIOWrapper)
    stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)

vars(kernelapp)["IOPubThread"] = Publisher  # No setting names this class.
kernelapp.IPKernelApp.launch_instance(config=config)
