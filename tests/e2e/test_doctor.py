"""`berth doctor` finds what is wrong. Flaws of the host are faked in its mount namespace."""

import json
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from harness.clock import allow
from harness.postgres import Postgres
from harness.s3 import S3
from harness.server import berth
from harness.settings import BERTH, BUILD, ENGINE


@pytest.fixture
def doctor(tmp_path):
    def examine(*arguments, config="", setup=":", wrapper=()):
        """Returns the findings by name. The shell line `setup` runs in a new mount namespace."""
        file = tmp_path / "berth.toml"
        file.write_text(f'data-dir = "data"\nlisten = "127.0.0.1:0"\n{config}')
        claims = set(Path("/run/berth/claims").glob("*"))
        wrapper = ["unshare", "--mount", "sh", "-ec", f'{setup}; exec "$@"', "sh", *wrapper]
        arguments = ["--json", "--config", file, "--engine", ENGINE, *arguments]
        done = berth("doctor", *arguments, wrapper=wrapper, cwd=tmp_path)

        findings = {row["check"]: row for row in json.loads(done.stdout)}
        assert done.returncode == any(row["status"] == "fault" for row in findings.values())
        assert all(bool(row["mend"]) == (row["status"] != "ok") for row in findings.values())
        assert list(BUILD.glob("berth-doctor-*")) == []
        new_claims = set(Path("/run/berth/claims").glob("*")) - claims
        assert [claim for claim in new_claims if "berth-doctor" in str(claim.resolve())] == []
        return {name: "{status}: {detail}. {mend}".format(**row) for name, row in findings.items()}

    return examine


def cover(path, text):
    """A shell line that shows other text at that path."""
    return f"fake=$(mktemp -p .); printf '{text}' >$fake; mount --bind $fake {path}"


def test_a_sound_host_has_no_fault_and_its_server_is_left_alone(doctor, server, sandbox):
    found = doctor("--data-dir", server.data, "--listen", f"127.0.0.1:{server.port}")

    assert [text for text in found.values() if text.startswith("fault")] == []
    assert found["engine"].startswith(f"ok: a guest booted on {ENGINE}")
    assert found["server"].startswith(f"ok: process {server.process.pid} is ready")
    assert sandbox.commands.run("echo alive").stdout == "alive\n"


def test_a_server_that_hangs_is_a_fault_and_one_that_is_stopped_a_warning(doctor, new_server):
    server = new_server().start()
    server.process.send_signal(signal.SIGSTOP)
    try:
        assert "is not ready: asking it timed out" in doctor("--data-dir", server.data)["server"]
    finally:
        server.process.send_signal(signal.SIGCONT)
    server.stop()

    (server.data / "env").chmod(0o644)
    found = doctor("--data-dir", server.data)
    assert found["server"].startswith("warning: none is running")
    assert f"chmod 600 {server.data}/env" in found["data-folder"]

    (server.data / "master.key").unlink()
    assert "master.key is missing" in doctor("--data-dir", server.data)["data-folder"]


@pytest.mark.parametrize(
    ("setup", "complaint", "remedy"),
    [
        ("mount -t tmpfs none /sys/fs/cgroup; mkdir /sys/fs/cgroup/cpu", "'memory'", "writable"),
        pytest.param(
            cover("/proc/sys/user/max_user_namespaces", "0"),
            "user namespaces",
            "sudo sysctl",
            marks=pytest.mark.gvisor,
        ),
    ],
    ids=["cgroups", "user namespaces"],
)
def test_what_the_kernel_lacks_is_named_with_its_remedy(doctor, setup, complaint, remedy):
    finding = doctor(setup=setup)["engine"]
    assert finding.startswith("fault")
    assert complaint in finding
    assert remedy in finding


@pytest.mark.gvisor
def test_no_kvm_is_a_fault_only_if_firecracker_is_demanded(doctor):
    setup = cover("/proc/cpuinfo", "flags: none")
    assert doctor("--engine=firecracker", setup=setup)["engine"].startswith("fault")
    finding = doctor("--engine=auto", setup=setup)["engine"]
    assert finding.startswith("warning: a guest booted on gvisor")
    assert "vmx" in finding


def test_many_flaws_are_all_reported_at_once(doctor):
    flaws = [
        "mkdir data; mount -t tmpfs -o size=1m,mode=700 none data",
        f"mount -t tmpfs none {BUILD}/images",
        "ulimit -n 1024",
        cover("/etc/nsswitch.conf", "hosts: files"),
        cover("/proc/swaps", r"Filename\n/swap\n"),
        "cd /sys/devices/system/cpu; mount -t tmpfs none $PWD; cd $PWD; mkdir smt vulnerabilities",
        "echo 1 >smt/active; echo Vulnerable >vulnerabilities/mds",
    ]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"--listen=127.0.0.1:{taken.getsockname()[1]}"
        found = doctor(listen, setup="; ".join(flaws), wrapper=["setarch", "--uname-2.6"])

    expected = {
        "kernel": "fault: Linux 2.6",
        "disk": "fault: 1",
        "files": f"fault: {BUILD} lacks images/base.erofs, images/code-interpreter-v1.erofs",
        "port": "fault: cannot listen",
        "descriptors": "warning: 1024 files",
        "names": "warning: *.localhost does not resolve",
        "sharing": "warning: sandboxes could spy through SMT, swap",
        "processor": "warning: it is open to mds",
    }
    assert {name: found[name][: len(start)] for name, start in expected.items()} == expected


def test_wrong_settings_are_named(doctor, tmp_path):
    assert "pool-size" in doctor(config="pool-sise = 1")["configuration"]
    assert not (tmp_path / "data").exists()

    (tmp_path / "data").mkdir()
    found = doctor(
        "--listen=0.0.0.0:0",
        config='egress-ca = ["absent.pem"]',
        setup=cover("/etc/hosts", "127.0.0.1 80-sandbox.localhost"),
    )
    assert "absent.pem" in found["engine"]
    assert found["port"].startswith("warning: 0.0.0.0:0 is open to other machines")
    assert found["names"].startswith("ok")
    assert list((tmp_path / "data").iterdir()) == []

    (tmp_path / "data").chmod(0o777)
    assert "chmod 700" in doctor(config='runsc = "absent"')["data-folder"]


def test_the_database_and_the_bucket_are_tried(doctor):
    with Postgres() as postgres, S3() as s3:

        def examine(suffix):
            config = f'database = "{postgres.url}{suffix}"\nbucket = "{s3.flags["bucket"]}{suffix}"'
            found = doctor(config=config, wrapper=["env", *map("=".join, s3.env.items())])
            return found["database"], found["bucket"]

        assert [text[:3] for text in examine("")] == ["ok:", "ok:"]
        database, bucket = examine("-mistyped")
    assert database.startswith("fault: cannot reach the database")
    assert bucket.startswith("fault: the server's bucket refuses it (404 NoSuchBucket)")


def test_without_root_it_asks_for_sudo_in_a_report_for_people():
    with BERTH.open("rb") as file:  # Other users may not be able to reach its folder.
        done = subprocess.run(
            [f"/proc/self/fd/{file.fileno()}", "doctor"],
            pass_fds=[file.fileno()],
            user=65534,
            capture_output=True,
            text=True,
            timeout=allow(60),
        )
    finding, remedy, *_, total = done.stdout.splitlines()
    assert done.returncode == 1
    assert finding.split()[:4] == ["fault", "root", "without", "root,"]
    assert remedy.strip() == "Run `sudo berth doctor`."
    assert total.startswith("Faults: ")
