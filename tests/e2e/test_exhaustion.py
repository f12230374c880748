"""A guest that runs out of memory, processes or disk stays usable, and so do its neighbours."""

import pytest
from e2b import CommandExitException, NotEnoughSpaceException, SandboxState, TimeoutException
from harness.clock import allow, eventually
from harness.guest import Reader, attempt, count, sh, spawn
from harness.host import Host
from harness.settings import MIB

pytestmark = pytest.mark.heavy

WORKERS = """
import os, sys, time
for _ in range(64):
    if os.fork() == 0:
        held = b"x" * (50 << 20)
        time.sleep(int(sys.argv[1]))
        os._exit(0)
sys.exit(any([os.wait()[1] for _ in range(64)]))
"""

# Every process forks for as long as it can. The first to be refused says so.
BOMB = """
#include <fcntl.h>
#include <unistd.h>
int main(void) {
  while (fork() >= 0) {}
  if (open("/tmp/refused", O_CREAT | O_EXCL, 0600) >= 0) write(1, "refused\\n", 8);
  for (;;) pause();
}
"""


@pytest.fixture
def hog(server):
    """A sandbox whose cgroup is known to bound it."""
    sandbox, host = server.create(), Host(server)
    assert host.limits(host.slot_of(sandbox.sandbox_id))["memory"] <= 1024 * MIB
    return sandbox


def test_one_process_that_takes_all_memory_is_killed_and_told_why(hog):
    bystander = spawn(hog, "cat", stdin=True)
    result = attempt(hog, """exec python3 -c 'x = [b"x" * (1 << 20) for _ in range(4096)]'""")
    assert result.exit_code == -1
    assert "memory" in result.error
    bystander.send_stdin("alive")
    bystander.close_stdin()
    assert bystander.wait().stdout == "alive"


def test_many_workers_that_take_all_memory_do_not_take_the_sandbox_down(server, hog):
    neighbour = server.create()
    hog.files.write("workers.py", WORKERS)
    result = attempt(hog, f"python3 workers.py {allow(4)}", timeout=allow(120))
    assert result.exit_code != 0
    assert "memory" in result.error
    assert (sh(hog, "echo ok"), sh(neighbour, "echo ok")) == ("ok", "ok")
    assert hog.get_info().state == SandboxState.RUNNING


@pytest.mark.gvisor  # Its own memory keeps the host's count above the size while the guest rests.
def test_growth_after_a_rest_near_the_limit_is_still_caught(hog):
    script = f"""import time
held = b"x" * (490 << 20)
time.sleep({allow(4)})
print("rested", flush=True)
more = [b"x" * (1 << 20) for _ in range(4096)]"""
    result = attempt(hog, f"exec python3 -c '{script}'")
    assert (result.stdout, "memory" in result.error) == ("rested\n", True)
    assert sh(hog, "echo ok") == "ok"


@pytest.mark.gvisor  # Each process takes host memory that the guest does not count.
def test_many_processes_within_the_size_are_not_held_back(hog):
    script = 'x = b"x" * (380 << 20); print(len(x) >> 20)'
    assert (
        sh(hog, f"for i in $(seq 250); do sleep 999 & done >/dev/null 2>&1; python3 -c '{script}'")
        == "380"
    )


def test_most_of_the_memory_can_be_used(hog):
    script = 'import time; x = b"x" * (400 << 20); time.sleep(0.5); print(len(x) >> 20)'
    assert sh(hog, f"python3 -c '{script}'") == "400"


@pytest.mark.parametrize("user", ["user", "root"])
def test_a_fork_bomb_meets_a_limit_and_can_be_killed(server, hog, user):
    neighbour = server.create()
    hog.files.write("bomb.c", BOMB)
    sh(hog, "gcc -static -o bomb bomb.c")
    bomb = Reader(spawn(hog, "exec /home/user/bomb", user=user, timeout=allow(120)))
    bomb.until("refused\n")
    assert sh(neighbour, "echo ok") == "ok"
    assert hog.files.exists("bomb.c")
    assert bomb.handle.kill() is True
    eventually(lambda: count(hog, "/home/user/bomb") == 0)


@pytest.mark.parametrize("user", ["user", "root"])
def test_a_shell_fork_bomb_ends_with_its_command(hog, user):
    before = len(hog.files.list("/proc"))
    bomb = spawn(hog, "f() { f | f & }; f; sleep infinity", user=user, timeout=allow(6))
    with pytest.raises((TimeoutException, CommandExitException)):
        bomb.wait()
    eventually(lambda: hog.commands.list() == [], 60)
    eventually(lambda: len(hog.files.list("/proc")) < before + 20, 60)
    assert sh(hog, "echo ok") == "ok"


def test_a_full_disk_refuses_writes_keeps_old_content_and_recovers(new_server):
    server = new_server(disk_mib=64).start()
    host, sandbox, neighbour = Host(server), server.create(), server.create()
    before = host.disk_bytes("host")
    sandbox.files.write("keep.txt", "precious")
    assert "No space left" in attempt(sandbox, "head -c 200M /dev/zero >filler").stderr
    assert host.disk_bytes("host") - before < 80 * MIB

    for size in (50 * MIB, 100_000):
        with pytest.raises(NotEnoughSpaceException):
            sandbox.files.write("keep.txt", bytes(size))
        assert sandbox.files.read("keep.txt") == "precious"
    neighbour.files.write("f", bytes(50 * MIB))

    assert sh(sandbox, "rm filler && ls") == "keep.txt"
    sandbox.files.write("keep.txt", bytes(50 * MIB))
    assert sandbox.files.get_info("keep.txt").size == 50 * MIB
