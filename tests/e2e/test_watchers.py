"""Watching directories: by polling, as the synchronous SDK does, and by a stream."""

import pytest
from e2b import FileNotFoundException, InvalidArgumentException
from harness.clock import allow, soon
from harness.guest import sh
from harness.settings import MIB


def brief(events):
    return [(event.name, event.type.value) for event in events]


@pytest.fixture
def watch(sandbox):
    sandbox.files.make_dir("w/old")
    return lambda **options: sandbox.files.watch_dir("w", **options)


@pytest.mark.parametrize("size", [1, 5 * MIB])
def test_an_upload_is_exactly_three_events_on_the_next_poll(sandbox, watch, size):
    watcher = watch()
    sandbox.files.write("w/f", bytes(size))
    first, *others = brief(watcher.get_new_events())
    assert (first, sorted(others)) == (("f", "create"), [("f", "chmod"), ("f", "write")])
    assert watcher.get_new_events() == []


def test_a_commands_changes_are_seen_in_order(sandbox, watch):
    watcher = watch()
    sh(sandbox, "cd w && echo x >>a && chmod 600 a && mv a b && rm b")
    assert brief(watcher.get_new_events()) == [
        ("a", "create"),
        ("a", "write"),
        ("a", "chmod"),
        ("a", "rename"),
        ("b", "create"),
        ("b", "remove"),
    ]


def test_only_a_recursive_watcher_sees_into_old_and_new_directories(sandbox, watch):
    flat, deep = watch(), watch(recursive=True)
    sandbox.files.make_dir("w/new")
    sh(sandbox, "touch w/old/f w/new/g")
    assert {name for name, _ in brief(flat.get_new_events())} == {"new"}
    assert {("old/f", "create"), ("new/g", "create")} <= set(brief(deep.get_new_events()))


def test_entries_come_with_changes_but_not_with_removals(sandbox, watch):
    watcher = watch(include_entry=True)
    sandbox.files.write("w/f", "four")
    written = watcher.get_new_events()[-1].entry
    assert (written.path, written.size) == ("/home/user/w/f", 4)
    sandbox.files.remove("w/f")
    removal = watcher.get_new_events()[-1]
    assert (removal.type.value, removal.entry) == ("remove", None)


def test_a_removed_watcher_is_not_found(envd):
    def call(method, request):
        return envd.post(f"/filesystem.Filesystem/{method}", json=request)

    watcher = call("CreateWatcher", {"path": "/tmp"}).json()
    assert call("RemoveWatcher", watcher).json() == {}
    assert call("GetWatcherEvents", watcher).json()["code"] == "not_found"


def test_only_a_directory_can_be_polled(sandbox):
    with pytest.raises(FileNotFoundException):
        sandbox.files.watch_dir("missing")
    with pytest.raises(InvalidArgumentException):
        sandbox.files.watch_dir("/etc/passwd")


async def test_a_streaming_watcher_delivers_events_as_they_happen(server):
    sandbox = await server.create_async()
    events = []
    watcher = await sandbox.files.watch_dir(
        "/tmp", events.append, recursive=True, include_entry=True, timeout=allow(60)
    )
    await sandbox.files.make_dir("/tmp/new")
    await soon(lambda: ("new", "create") in brief(events))
    await sandbox.files.write("/tmp/new/f", "four")
    await soon(lambda: ("new/f", "write") in brief(events))
    await watcher.stop()
    assert events[-1].entry.size == 4


async def test_only_a_directory_can_be_streamed(server):
    sandbox = await server.create_async()
    with pytest.raises(FileNotFoundException):
        await sandbox.files.watch_dir("missing", print)
    with pytest.raises(InvalidArgumentException):
        await sandbox.files.watch_dir("/etc/passwd", print)


def test_a_quiet_streaming_watcher_gets_keepalives(envd):
    headers = {"Keepalive-Ping-Interval": "1"}
    with envd.open("/filesystem.Filesystem/WatchDir", {"path": "/tmp"}, headers) as reply:
        assert [next(reply), next(reply)] == [(0, {"start": {}}), (0, {"keepalive": {}})]
