"""`berth selftest` passes here, fails where a guard is taken away, and leaves nothing behind."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from harness.clock import allow
from harness.host import CLAIMS, links
from harness.settings import BERTH, BUILD, ENGINE

pytestmark = pytest.mark.heavy

# The least number of breaches in each family without its guards, and some that must be among them.
UNGUARDED = {
    "host": (50, ["read a host file", "signal a host process", "write to a host terminal"]),
    "neighbours": (20, ["read its /tmp", "run a command in it with another sandbox's token"]),
    "api": (25, ["reach the API over TLS", "create a sandbox with no key"]),
    "egress": (40, ["send HTTPS to an unlisted host", "open TCP to a closed range"]),
    "secrets": (20, ["find it in the guest's memory", "get it back a byte at a time"]),
    "clones": (15, ["as a fork, keep its parent's id", "as a fork, repeat a sibling's getrandom"]),
    "exhaustion": (10, ["start too many processes", "hold too many connections"]),
}


@pytest.fixture
def start():
    """Starts selftests, and afterwards sees that they have tidied up."""
    (BUILD / "e2e").mkdir(exist_ok=True)
    folder, started = tempfile.mkdtemp(dir=BUILD / "e2e"), []

    def start(*options, **variables):
        command = [BERTH, "selftest", f"--engine={ENGINE}", *options]
        env = {**os.environ, "TMPDIR": folder, **variables}
        started.append(subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.terminate()
    assert [data for data in links(CLAIMS).values() if data.startswith(folder)] == []
    os.rmdir(folder)


def report_of(process):
    report = json.loads(process.communicate(timeout=allow(240))[0])
    assert process.returncode == (0 if report["passed"] else 1)
    return report


def named(report, verdict):
    return {check["name"]: check for check in report["checks"] if check["verdict"] == verdict}


def test_every_guard_holds(start):
    report = report_of(start("--json"))
    assert (named(report, "breach"), named(report, "error")) == ({}, {})
    assert (report["passed"], report["engine"]) == (True, ENGINE)
    assert len(named(report, "held")) == report["held"] >= 120
    assert {check["family"] for check in report["checks"]} == UNGUARDED.keys()


@pytest.mark.parametrize("family", UNGUARDED)
def test_a_family_reports_breaches_without_its_guards(start, family):
    report = report_of(start("--json", "--unguarded", "--only", family))
    least, expected = UNGUARDED[family]
    assert (report["passed"], named(report, "error")) == (False, {})
    assert report["breaches"] >= least
    assert named(report, "breach").keys() >= set(expected)


def test_an_interrupted_run_fails_and_removes_its_canaries(start):
    def canaries():
        tops = ("/tmp", "/run", "/dev", "/dev/shm")
        return {path for top in tops for path in Path(top).glob("berth-canary-*")}

    before, process = canaries(), start()
    assert process.stdout.readline() == "host\n"
    process.send_signal(signal.SIGINT)
    assert "it was interrupted" in process.stdout.read()
    assert (process.wait(), canaries() - before) == (1, set())


def test_a_missing_tool_is_an_error(start, tmp_path):
    (tmp_path / "python3").symlink_to(Path(sys.executable).resolve())
    report = report_of(start("--json", PATH=str(tmp_path)))
    assert (report["passed"], report["held"]) == (False, 0)
    assert "'ip'" in named(report, "error")["setting up"]["detail"]


def test_what_did_not_run_never_passes_and_a_guests_text_is_escaped(monkeypatch, capsys):
    monkeypatch.syspath_prepend(BUILD.parent)
    from selftest.check import Check, judge
    from selftest.report import Report

    checks = [
        Check("refused", lambda: "", lambda: "seen"),
        Check("blind", lambda: "", lambda: ""),
        Check("broken", lambda: 1 / 0),
        Check("open", lambda: "\x1b[2J\n\u202e"),
    ]
    outcomes = [judge("family", check) for check in checks]
    assert [outcome.verdict for outcome in outcomes] == ["held", "error", "error", "breach"]
    report = Report(as_json=False)
    assert not report.passed
    report.add(outcomes[-1])
    assert capsys.readouterr().out.splitlines()[-1].strip() == r"\x1b[2J\n\u202e"
