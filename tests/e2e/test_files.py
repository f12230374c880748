"""The file calls other than transfers and watchers."""

from datetime import UTC, datetime

import pytest
from e2b import AuthenticationException, FileNotFoundException, FileType, InvalidArgumentException
from harness.guest import sh


def test_a_file_is_described_in_full(sandbox):
    sandbox.files.write("note.txt", "hello")
    sh(sandbox, "touch -d 2020-01-02T03:04:05Z note.txt")
    info = sandbox.files.get_info("note.txt")
    assert (info.name, info.path, info.type) == ("note.txt", "/home/user/note.txt", FileType.FILE)
    assert (info.size, info.mode, info.permissions) == (5, 0o644, "-rw-r--r--")
    assert (info.owner, info.group) == ("user", "user")
    assert info.modified_time == datetime(2020, 1, 2, 3, 4, 5, tzinfo=UTC)


def test_a_link_has_its_targets_type_and_a_resolved_target(sandbox):
    sh(sandbox, "mkdir real && ln -s real first && ln -s first second && ln -s gone dangling")
    info = sandbox.files.get_info("second")
    assert (info.name, info.symlink_target) == ("second", "/home/user/real")
    assert info.symlink_target_type == FileType.DIR
    assert "dangling" in [entry.name for entry in sandbox.files.list(".")]


def test_relative_paths_start_at_the_callers_home(sandbox):
    assert sandbox.files.write("~/a", "").path == "/home/user/a"
    assert sandbox.files.write("../b", "").path == "/home/b"
    assert sandbox.files.write("c", "", user="root").path == "/root/c"
    assert sandbox.files.get_info("/root/c").owner == "root"
    with pytest.raises(InvalidArgumentException):
        sandbox.files.get_info("~root/c")


def test_an_unknown_user_is_refused(sandbox):
    with pytest.raises(AuthenticationException, match="invalid username: 'ghost'"):
        sandbox.files.list(".", user="ghost")
    with pytest.raises(AuthenticationException, match="invalid username: 'ghost'"):
        sandbox.files.write("a", "", user="ghost")


def test_a_missing_path_is_not_found(sandbox):
    assert sandbox.files.exists("missing") is False
    for call in (sandbox.files.get_info, sandbox.files.list, sandbox.files.read):
        with pytest.raises(FileNotFoundException, match="missing"):
            call("missing")
    with pytest.raises(FileNotFoundException):
        sandbox.files.rename("missing", "other")


def test_make_dir_makes_parents_and_tells_if_it_was_there(sandbox):
    assert sandbox.files.make_dir("a/b/c") is True
    assert sandbox.files.make_dir("a/b/c") is False
    info = sandbox.files.get_info("a/b")
    assert (info.type, info.mode, info.permissions) == (FileType.DIR, 0o755, "drwxr-xr-x")
    assert info.size > 0
    with pytest.raises(InvalidArgumentException):
        sandbox.files.make_dir("/etc/passwd")


def test_every_new_directory_belongs_to_the_caller(sandbox):
    sandbox.files.make_dir("/logs/agent")
    sandbox.files.write("/logs/a/b/f", "x")
    sandbox.files.rename("/logs/a/b/f", "/logs/a/c/d/f")
    assert set(sh(sandbox, "find /logs -printf '%u:%g\n'").split()) == {"user:user"}
    assert sh(sandbox, "touch /logs/agent/x && rm -r /logs/a && ls /logs") == "agent"
    assert sandbox.files.get_info("/").owner == "root"


def test_rename_moves_files_and_directories(sandbox):
    sandbox.files.write("old/f", "content")
    assert sandbox.files.rename("old", "/tmp/new").path == "/tmp/new"
    assert sandbox.files.read("/tmp/new/f") == "content"
    assert not sandbox.files.exists("old")


def test_a_file_of_the_image_can_be_changed_moved_and_removed(sandbox):
    sandbox.files.write("/etc/debian_version", "changed")
    sandbox.files.rename("/etc/debian_version", "/etc/moved")
    assert sh(sandbox, "cat /etc/moved") == "changed"
    sandbox.files.remove("/etc/skel")
    assert not sandbox.files.exists("/etc/skel")


def test_remove_is_recursive_repeatable_and_follows_no_link(sandbox):
    sh(sandbox, "mkdir -p kept doomed/a/b && touch kept/f doomed/a/b/f && ln -s ~/kept doomed/l")
    sandbox.files.remove("doomed")
    sandbox.files.remove("doomed")
    assert sh(sandbox, "ls . kept").split() == [".:", "kept", "kept:", "f"]


@pytest.mark.parametrize(
    ("depth", "expected"),
    [(1, "a b link"), (2, "a a/x b b/y link"), (3, "a a/x a/x/deep b b/y link")],
)
def test_a_listing_is_sorted_depth_first_and_stays_out_of_links(sandbox, depth, expected):
    sh(sandbox, "mkdir -p /tmp/t/{b,a/x} && cd /tmp/t && touch b/y a/x/deep && ln -s a link")
    paths = [entry.path for entry in sandbox.files.list("/tmp/t", depth=depth)]
    assert paths == [f"/tmp/t/{name}" for name in expected.split()]


def test_a_listing_follows_a_link_at_its_root_and_refuses_a_file(sandbox):
    sh(sandbox, "mkdir real && touch real/f && ln -s real link")
    assert [entry.name for entry in sandbox.files.list("link")] == ["f"]
    with pytest.raises(InvalidArgumentException):
        sandbox.files.list("real/f")


def test_a_large_directory_is_listed_whole(sandbox):
    sh(sandbox, "mkdir many && cd many && seq -w 5000 | xargs touch")
    assert [e.name for e in sandbox.files.list("many")] == [f"{n:04}" for n in range(1, 5001)]


def test_awkward_names_survive_an_upload_of_several_files(sandbox):
    names = ['say "hi"', "two\r\nlines", "50%25 off", "back\\slash", "é; x=y"]
    sandbox.files.write_files([{"path": f"odd/{name}", "data": name} for name in names])
    assert [sandbox.files.read(f"odd/{name}") for name in names] == names


def test_a_name_that_is_not_utf8_does_not_break_a_listing(sandbox):
    sh(sandbox, "mkdir odd && touch odd/$'a\\xff' odd/b")
    assert [entry.name for entry in sandbox.files.list("odd")] == ["a\ufffd", "b"]


class TestMetadata:
    @pytest.mark.parametrize("octet_stream", [False, True])
    def test_it_is_stored_listed_and_kept_by_a_rename(self, sandbox, octet_stream):
        metadata = {"Author": "A. N. Other", "kind": "note"}
        written = sandbox.files.write("d/f", "x", metadata=metadata, use_octet_stream=octet_stream)
        expected = {"author": "A. N. Other", "kind": "note"}
        assert written.metadata == expected
        assert sandbox.files.rename("d/f", "d/g").metadata == expected
        assert [entry.metadata for entry in sandbox.files.list("d")] == [expected]

    def test_each_write_replaces_the_whole_set(self, sandbox):
        sandbox.files.write("f", "1", metadata={"a": "1", "b": "1"})
        sandbox.files.write("f", "2", metadata={"b": "2"})
        assert sandbox.files.get_info("f").metadata == {"b": "2"}
        sandbox.files.write("f", "3")
        assert not sandbox.files.get_info("f").metadata

    def test_it_is_the_files_extended_attributes(self, sandbox):
        sandbox.files.write("f", "x", metadata={"outside": "1"})
        script = (
            "import os; os.setxattr('f', 'user.e2b.inside', os.getxattr('f', 'user.e2b.outside'))"
        )
        sh(sandbox, f'python3 -c "{script}"')
        assert sandbox.files.get_info("f").metadata == {"outside": "1", "inside": "1"}
