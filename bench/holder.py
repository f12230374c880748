"""Commands for a guest: a process that holds random data in memory, and a check of it."""

import shlex

# It listens before it detaches, so that the first caller waits until the memory is full.
_HOLDER = """\
import hashlib, os, socket, sys
listener = socket.create_server("\\0holder", family=socket.AF_UNIX)
if os.fork():
    sys.exit()
os.setsid()
data = os.urandom(int(sys.argv[1]))
while True:
    with listener.accept()[0] as caller:
        caller.sendall(f"{len(data)} {hashlib.sha256(data).hexdigest()}".encode())
"""
_CALLER = """\
import socket
holder = socket.socket(socket.AF_UNIX)
holder.connect("\\0holder")
print(holder.makefile().read())
"""

FILL = f"python3 -c {shlex.quote(_HOLDER)} $BYTES </dev/null >/dev/null 2>&1"
DIGEST = f"python3 -c {shlex.quote(_CALLER)}"  # Prints the data's size and then its hash.
