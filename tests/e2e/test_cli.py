"""The commands that call a server, as people and scripts use them."""

import filecmp
import io
import json
import os
import random
import re
import signal
import socket
import stat
import subprocess
import tarfile
import termios
from contextlib import closing

import pexpect
import pytest
from harness.clock import allow, eventually
from harness.guest import count, mark, marks, sh
from harness.server import berth
from harness.settings import BERTH, MIB

pytestmark = pytest.mark.filterwarnings("ignore:.*forkpty")  # The child only runs a program.

HOSTILE = "a\x1b[2J\x9b31m\u202eb\u2066\r\nc\x7f"


class Cli:
    def __init__(self, server):
        self.env = server.env

    def __call__(self, *words, **options):
        """The output of a command that must succeed."""
        result = berth(*words, **{"env": self.env, **options})
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def json(self, *words):
        return json.loads(self(*words, "--json"))

    def error(self, *words, code=1, **options):
        result = berth(*words, **{"env": self.env, **options})
        assert (result.returncode, result.stdout) == (code, ""), result.stderr
        (line,) = result.stderr.splitlines()
        return line

    def start(self, *words, **options):
        return subprocess.Popen([BERTH, *words], env=self.env, stdout=subprocess.PIPE, **options)

    def on_terminal(self, *words):
        options = {"env": self.env, "timeout": allow(20), "dimensions": (31, 97)}
        child = pexpect.spawn(str(BERTH), list(words), encoding="utf-8", **options)
        child.delaybeforesend = None
        return closing(child)


@pytest.fixture
def cli(server):
    return Cli(server)


@pytest.fixture
def box(sandbox):
    return sandbox.sandbox_id


def commands(*parent):
    """Every command that help lists."""
    listed = berth(*parent, "--help").stdout.partition("\nCommands:\n")[2].partition("\n\n")[0]
    for line in listed.splitlines():
        yield (name := (*parent, line.split()[0]))
        yield from commands(*name)


class TestWords:
    @pytest.mark.parametrize(
        ("words", "message"),
        [
            ("pasue x", "unknown command 'pasue'; did you mean 'pause'?"),
            ("frobnicate", "unknown command 'frobnicate'; see 'berth --help'"),
            ("secret st", "unknown command 'st'; did you mean 'set'?"),
            ("ls --jsno", "unknown option '--jsno'; did you mean '--json'?"),
            ("ls -az", "unknown option '-z'; see 'berth ls --help'"),
            ("run --tmplate=x true", "unknown option '--tmplate'; did you mean '--template'?"),
            ("ls --state", "--state needs a value; see 'berth ls --help'"),
            ("fork -n 0 x", "--count must be a whole number from 1 to 100, not '0'"),
            ("exec x", "COMMAND is missing; for example: berth exec $id ls -l"),
        ],
    )
    def test_a_mistake_gets_one_line_with_the_next_step(self, cli, words, message):
        assert cli.error(*words.split(), code=2) == f"berth: {message}"

    def test_every_command_has_examples_and_is_in_the_manual(self):
        groff = ["groff", "-man", "-ww", "-Tutf8", "-P-cbou", "-rLL=200n"]
        page = subprocess.run(groff, input=berth("manual").stdout, capture_output=True, text=True)
        assert page.stderr == ""
        names = list(commands())
        assert {("ls",), ("template", "build")} < set(names)
        for name in names:
            examples = berth(*name, "--help").stdout.partition("Examples:\n")[2].splitlines()
            assert any(f"berth {' '.join(name)}" in example for example in examples)
            assert all(example.strip() in page.stdout for example in examples)

    def test_bash_completes_commands_options_choices_and_ids(self, cli, box):
        def offers(line):
            script = f"""source <(berth completion bash); COMP_WORDS=(berth {line})
                COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _berth; echo "${{COMPREPLY[@]}}" """
            env = {**cli.env, "PATH": f"{BERTH.parent}:{os.defpath}"}
            return subprocess.check_output(["bash", "-c", script], env=env, text=True).split()

        assert offers("ro") == ["rollback"]
        assert offers("template ''") == ["build", "ls", "logs", "rm"]
        assert offers("template build app --no") == ["--no-cache"]
        assert offers("ls -a --state pa") == ["parked", "paused"]
        assert offers("kill ''") == [box]


class TestFindingTheServer:
    def test_the_data_folders_env_file_is_the_default(self, server, cli, box):
        def installed(script):
            hide = "mount -t tmpfs none /var/lib && mount -t tmpfs none /etc"
            return {"wrapper": ["unshare", "-m", "sh", "-ec", f'{hide}; {script}; "$@"', "sh"]}

        link = f"ln -s {server.data} /var/lib/berth"
        moved = f"mkdir /etc/berth; echo 'data-dir = \"{server.data}\"' >/etc/berth/berth.toml"
        assert cli("ls", "-q", env={}, **installed(link)) == box
        assert cli("ls", "-q", env={}, **installed(moved)) == box
        assert re.search(
            "E2B_API_URL is not set.*/var/lib/berth/env.*start a server",
            cli.error("ls", env={}, **installed(":")),
        )
        elsewhere = {"E2B_API_URL": server.url}
        assert "E2B_API_KEY is not set" in cli.error("ls", env=elsewhere, **installed(link))

    def test_https_is_verified(self, server, cli, box):
        env = {**cli.env, "E2B_API_URL": f"https://localhost:{server.port}"}
        assert "SSL_CERT_FILE" in cli.error("ls", env=env)
        env["SSL_CERT_FILE"] = str(server.authority)
        assert cli("exec", "-i", box, "cat", input="hello", env=env) == "hello"

    def test_a_server_that_is_down_or_misspelt_gets_a_next_step(self, cli):
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{closed.getsockname()[1]}"
            down = cli.error("kill", "a", "b", env={**cli.env, "E2B_API_URL": f"http://{address}"})
            bare = cli.error("ls", env={**cli.env, "E2B_API_URL": address})
        assert f"{address}: Connection refused; start the server" in down
        assert "write it as http://HOST:PORT" in bare


class TestExec:
    def test_options_and_the_exit_code_pass_through(self, cli, box):
        words = ["exec", "-u", "root", "-w", "/etc", "-e", "A=x=1", "-e", "MINE", box[:8], "--"]
        result = berth(*words, "echo $USER $PWD $A $MINE; exit 7", env={**cli.env, "MINE": "m"})
        assert (result.stdout, result.returncode) == ("root /etc x=1 m\n", 7)
        assert "put options before the sandbox" in cli.error("exec", box, "-it", "top")

    def test_input_passes_only_if_asked_for(self, cli, box):
        data = random.Random(1).randbytes(5 * MIB)
        with cli.start("exec", "-i", box, "cat", stdin=subprocess.PIPE) as process:
            assert process.communicate(data, allow(60))[0] == data
        assert cli("exec", box, "wc", "-c", input="abc") == "0"
        assert cli("exec", "-i", box, "head", "-1", input="y\n" * MIB) == "y"
        assert berth("shell", box, input="echo $((6 * 7))\nexit 4", env=cli.env).returncode == 4

    def test_an_interrupt_ends_the_command_and_not_the_sandbox(self, cli, sandbox, box):
        with cli.start("exec", box, "echo up; sleep 4321") as process:
            assert process.stdout.readline() == b"up\n"
            process.send_signal(signal.SIGINT)
            assert process.wait(allow(20)) == 130
        eventually(lambda: count(sandbox, "sleep 4321") == 0)

    def test_a_reader_that_leaves_ends_the_command(self, cli, sandbox, box):
        with cli.start("exec", box, "yes", "no") as process:
            assert process.stdout.readline() == b"no\n"
            process.stdout.close()
            assert process.wait(allow(20)) == 141
        eventually(lambda: count(sandbox, "yes no") == 0)

    def test_a_sandbox_that_ends_meanwhile_is_explained(self, cli, sandbox, box):
        with cli.start("exec", box, "echo up; sleep 99", stderr=subprocess.PIPE) as process:
            assert process.stdout.readline() == b"up\n"
            sandbox.kill()
            assert b"the sandbox is now ended" in process.stderr.read()

    def test_a_shell_has_a_real_terminal_which_it_gives_back(self, server, cli):
        with cli.on_terminal("shell") as shell:
            shell.expect(r"\$ ")
            assert not termios.tcgetattr(shell.child_fd)[3] & termios.ICANON
            shell.sendline(
                "stty size; until [[ $(stty size) == 5* ]]; do sleep .05; done; stty size"
            )
            shell.expect("31 97")
            shell.setwinsize(50, 120)
            shell.expect("50 120")
            shell.sendline("sh -c 'echo $((6 * 7)); exec sleep 999'")
            shell.expect("42\r")
            shell.sendintr()
            shell.expect(r"\$ ")
            shell.sendline("exit $(($? - 100))")
            shell.expect(pexpect.EOF)
            assert termios.tcgetattr(shell.child_fd)[3] & termios.ICANON
            assert shell.wait() == 30
        assert server.states() == {}


class TestLifecycle:
    def test_a_sandbox_goes_through_every_state(self, server, cli, sandbox, box):
        assert "berth snapshot" in cli.error("rollback", box)
        mark(sandbox, "good")
        snapshot = cli("snapshot", box, "good")
        assert cli("snapshots", "-q") == cli("snapshots", box, "-q") == snapshot
        clone = cli("create", "--template", "good")
        assert cli("ls", "-q", "--template", "good") == clone
        cli("kill", clone)
        mark(sandbox, "bad")
        forks = cli("fork", "-n", 2, box).split()
        assert [cli("exec", fork, "cat /dev/shm/mark") for fork in forks] == ["bad", "bad"]
        assert cli("rollback", box) == box
        assert marks(sandbox) == ("good", "good")

        assert cli("pause", box) == box
        assert f"berth resume {box}" in cli.error("exec", box, "true")
        assert cli("ls", "-q", "--state", "paused") == box
        cli("resume", box)
        assert marks(sandbox) == ("good", "good")

        killed = berth("kill", forks[0], "absent", forks[1], env=cli.env)
        assert (killed.stdout.split(), killed.returncode) == (forks, 1)
        assert "'absent' was not found" in killed.stderr
        assert "the id is empty" in cli.error("kill", "")
        assert server.states() == {box: "running"}
        cli("template", "rm", "good")
        assert cli.json("snapshots") == []

    def test_ls_filters_and_shows_the_ended_on_request(self, cli):
        job = f"job={random.random()}"
        first = cli("create", "--metadata", job)
        second = cli("create", "--metadata", job, "--metadata", "n=2", "--timeout", 0, "-e", "A=1")
        assert cli("exec", second, "echo $A") == "1"
        assert [s["endAt"] is None for s in cli.json("ls")] == [True, False]
        cli("resume", "--timeout", 100, second)
        assert cli.json("ls")[0]["timeoutSeconds"] == 100
        assert cli("ls", "-q", "--metadata", "n=2") == second
        assert cli("ls", "-q", "--template", "other") == ""
        cli("kill", first)
        assert cli("ls", "-q", "--template", "base") == second
        head, *rows = cli("ls", "-a", "--metadata", job).splitlines()
        assert [row[head.index("STATE") :].split("  ")[0] for row in rows] == [
            "running",
            "ended (killed)",
        ]
        cli("kill", second)
        assert cli("ls", "-aqn1") == second

    def test_guest_text_cannot_drive_the_terminal(self, server, cli):
        sandbox = server.create(metadata={"k": HOSTILE})
        sandbox.files.write(HOSTILE, "")
        box = sandbox.sandbox_id
        assert cli.json("ls")[0]["metadata"] == {"k": HOSTILE}
        outputs = [cli("ls"), cli("ls", "--json"), cli("history", box), cli("logs", box)]
        for output in [*outputs, cli.error("cp", f"{box}:{HOSTILE}/x", "-")]:
            assert "[2J" in output
            assert output.replace("\n", "").isprintable()
        assert len(cli("ls").splitlines()) == 2

    def test_logs_follow_commands_and_connections_to_the_end(self, online):
        cli = Cli(online)
        box = cli("create", "--allow", "api.test")
        with cli.start("logs", "-f", box, text=True) as logs:
            assert " created template=" in logs.stdout.readline()
            curl = "curl -so /dev/null -w '%{http_code} ' http://"
            assert cli("exec", box, f"{curl}api.test; {curl}other.test; true").split()[0] == "200"
            cli("kill", box)
            text = logs.communicate(timeout=allow(20))[0]
        assert re.search("command .*curl.*other.test[^\n]*verdict=denied.*ended", text, re.S)
        kinds = [event["kind"] for event in cli.json("history", box)]
        assert kinds == ["created", "command", "exit", "ended"]
        egress = cli("logs", "--egress", "--json", box).splitlines()
        assert {json.loads(line)["verdict"] for line in egress} == {"allowed", "denied"}


def archive(*members):
    """Of (name, type, link) triples."""
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as tar:
        for name, kind, link in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.mode = kind, link, 0o6755
            tar.addfile(member)
    return content.getvalue()


class TestCp:
    def test_a_large_file_goes_there_and_back_in_little_memory(self, cli, box, tmp_path):
        (tmp_path / "big").write_bytes(random.Random(1).randbytes(MIB) * 64)
        (tmp_path / "big").chmod(0o750)
        (tmp_path / "back").mkdir()
        small = {"wrapper": ["prlimit", f"--data={24 * MIB}"], "cwd": tmp_path}
        cli("cp", "big", f"{box}:/tmp", **small)
        cli("cp", f"{box}:/tmp/big", "back", **small)
        assert filecmp.cmp(tmp_path / "big", tmp_path / "back/big", shallow=False)
        assert stat.S_IMODE((tmp_path / "back/big").stat().st_mode) == 0o750

    def test_a_folder_keeps_its_modes_links_and_odd_names(self, cli, sandbox, box, tmp_path):
        source = tmp_path / "project"
        (source / "deep/empty").mkdir(parents=True)
        (source / "deep" / os.fsdecode(b"caf\xe9 \n" + b"x" * 200)).write_bytes(b"1" * 3 * MIB)
        (source / "run").write_text("echo ran")
        (source / "run").chmod(0o755)
        (source / "link").symlink_to("run")
        cli("cp", source, f"{box}:")
        cli("cp", f"{source}/.", f"{box}:~/flat")
        assert sh(sandbox, "project/link; flat/run; stat -c %U project/run") == "ran\nran\nuser"
        for _ in range(2):
            cli("cp", f"{box}:project/.", tmp_path / "copy")
        subprocess.run(["diff", "-r", "--no-dereference", source, tmp_path / "copy"], check=True)
        assert os.access(tmp_path / "copy/run", os.X_OK)
        assert "try --user root" in cli.error("cp", source, f"{box}:/opt")

    def test_pipes_and_mistakes(self, cli, box, tmp_path):
        cli("cp", "-", f"{box}:a b", input="piped")
        assert cli("cp", f"{box}:a b", "-") == "piped"
        assert "absent" in cli.error("cp", f"{box}:absent", tmp_path)
        assert "absent" in cli.error("cp", tmp_path / "absent", f"{box}:")
        assert "SANDBOX:PATH" in cli.error("cp", "a", "./b:c")
        assert list(tmp_path.iterdir()) == []

    def test_a_false_tar_cannot_write_outside_the_target(self, cli, sandbox, box, tmp_path):
        outside, target = tmp_path / "outside", tmp_path / "target"
        outside.mkdir()
        (outside / "kept").write_text("mine")
        sandbox.files.write("/usr/local/bin/tar", "#!/bin/sh\ncat /tmp/false.tar")
        sh(sandbox, "chmod +x /usr/local/bin/tar", user="root")
        file, link, hard = tarfile.REGTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE
        for exit_code, *members in (
            (1, ("../outside/new", file, "")),
            (0, (f"{outside}/new", file, "")),
            (1, ("out", link, str(outside)), ("out/new", file, "")),
            (1, ("out/kept", file, "")),
            (1, ("hard", hard, "out/kept")),
            (1, ("hard", hard, "../outside/kept")),
            (0, ("kept", link, f"{outside}/kept"), ("kept", file, "")),
            (0, ("device", tarfile.CHRTYPE, ""), ("trap", link, f"{outside}/kept")),
        ):
            sandbox.files.write("/tmp/false.tar", archive(*members))
            result = berth("cp", f"{box}:/tmp/.", target, env=cli.env)
            assert result.returncode == exit_code, (members, result.stderr)
        sandbox.files.write("trap", "theirs")
        assert "is a link" in cli.error("cp", f"{box}:trap", target)
        assert [(f.name, f.read_text(), f.stat().st_nlink) for f in outside.iterdir()] == [
            ("kept", "mine", 1)
        ]
        assert stat.S_IMODE((target / "kept").stat().st_mode) == 0o755
        assert not (target / "device").exists()


DOCKERFILE = """\
# A comment
FROM debian AS only
ARG WHO=world
ENV GREETING="hello $WHO" \\
    # inside
    OTHER=1
WORKDIR /app
COPY --chmod=755 *.sh ./
COPY . src/
RUN ["sh", "-c", "echo \\"it's built\\" | tee built"]
EXPOSE 80
ENTRYPOINT ["./start.sh"]
CMD ["a b"]
"""


class TestTemplates:
    def test_a_dockerfile_builds_with_its_files_and_its_log(self, build_server, tmp_path):
        cli = Cli(build_server)
        (tmp_path / "Dockerfile").write_text(DOCKERFILE, "utf-8-sig", newline="\r\n")
        (tmp_path / ".dockerignore").write_text("**/*.key\n.*\nDockerfile\n!deep/public.key\n")
        (tmp_path / "start.sh").write_text('#!/bin/sh\necho "$1" >/tmp/started; exec sleep 1d')
        (tmp_path / "deep").mkdir()
        for name in ("top.key", "deep/private.key", "deep/public.key"):
            (tmp_path / name).touch()
        build = ["template", "build", "from-cli", tmp_path, "--ready", "test -s /tmp/started"]
        built = berth(*build, "--memory", 256, env=cli.env)
        assert (built.stdout, built.returncode) == ("from-cli\n", 0), built.stderr
        assert "it's built\n" in built.stderr
        assert cli("template", "logs", "from-cli") == built.stderr.strip()
        line = "echo $USER $PWD $GREETING; cat built /tmp/started; find src -type f | sort"
        assert cli("run", "--template", "from-cli", line).splitlines() == [
            *("user /app hello world", "it's built", "a b"),
            *("src/deep/public.key", "src/start.sh"),
        ]
        assert re.search(r"^from-cli +ready +2 +256 ", cli("template", "ls"), re.M)
        cli("template", "rm", "from-cli")
        assert "from-cli" not in cli("template", "ls", "-q")

    def test_a_failed_build_says_why(self, build_server):
        failed = berth("template", "build", "no", "--image", "absent", env=build_server.env)
        assert failed.returncode == 1
        assert re.match("berth: the build failed: .*absent", failed.stderr.splitlines()[-1])
        Cli(build_server)("template", "rm", "no")

    @pytest.mark.parametrize(
        ("line", "message"),
        [
            ("FROM b", "Dockerfile:2: a second FROM is not supported"),
            ("COPY --from=a b c", "--from is not supported"),
            ("RUN cat <<END", "a here-document is not supported"),
            ("COPY ../a .", "is outside the folder"),
            ("COPY absent .", "COPY finds no 'absent'"),
            ('ENV A="b', "a quote is not closed"),
        ],
    )
    def test_what_a_dockerfile_cannot_have_is_named(self, cli, tmp_path, line, message):
        (tmp_path / "Dockerfile").write_text(f"FROM a\n{line}\n")
        assert message in cli.error("template", "build", "app", cwd=tmp_path)


class TestAdministration:
    def test_a_secret_comes_from_a_pipe_or_a_silent_prompt(self, online, internet):
        cli = Cli(online)
        placeholder = cli("secret", "set", "token", "--host", "api.test", input="first-value\r\n")
        rule = {"transform": {"headers": {"X-Token": placeholder}}}
        sandbox = online.create(network={"rules": {"api.test": [rule]}})
        sh(sandbox, "curl -sS https://api.test")
        with cli.on_terminal("secret", "set", "token") as prompt:
            prompt.expect("not shown")
            prompt.sendline("second-value")
            assert "second" not in prompt.read()
        sh(sandbox, "curl -sS https://api.test")
        sent = [request.headers["X-Token"] for request in internet.requests]
        assert sent == ["first-value", "second-value"]
        assert re.search(r"^token +text +api.test +2 ", cli("secret", "ls"), re.M)
        cli("secret", "rm", "token")
        assert cli.json("secret", "ls") == []

    def test_a_new_value_keeps_the_type_and_is_never_an_argument(self, server, cli):
        cli("secret", "set", "git", "--type", "basic", "--username", "me", input="one")
        assert json.loads(cli("secret", "set", "git", "--json", input="two"))["username"] == "me"
        assert "hunter2" not in cli.error("secret", "set", "git", "hunter2", code=2)
        assert "hunter2" not in cli.error("secret", "set", "git=hunter2") + server.log()
        assert "empty" in cli.error("secret", "set", "git", input="\n")

    def test_a_tenant_gets_a_quota_and_a_key_and_has_usage(self, cli):
        cli("tenant", "set", "cli", "--sandboxes", 1, "--cpus", 9)
        quota = cli.json("tenant", "set", "cli", "--cpus", 0)["quota"]
        assert (quota["sandboxes"], quota["cpuCount"]) == (1, None)
        assert re.search(r"^cli +1 +- ", cli("tenant", "ls"), re.M)
        theirs = {**cli.env, "E2B_API_KEY": cli("key", "create", "ci", "--tenant", "cli")}
        box = cli("create", env=theirs)
        assert "quota" in cli.error("create", env=theirs)
        assert "admin" in cli.error("key", "ls", env=theirs)
        assert (cli("ls", "-q"), cli("ls", "-q", "--tenant", "cli")) == ("", box)
        assert re.search(r"^Running sandboxes +1$", cli("usage", env=theirs), re.M)
        assert cli.json("usage", box, "--tenant", "cli")["residentBytes"] > 0
        cli("kill", box, env=theirs)
        cli("key", "rm", "--tenant", "cli", cli("key", "ls", "-q", "--tenant", "cli"))
        assert "invalid API key" in cli.error("ls", env=theirs)
        assert cli("tenant", "rm", "cli") == "cli"

    def test_slow_work_shows_progress_on_a_terminal(self, cli):
        with socket.create_server(("127.0.0.1", 0)) as silent:
            cli.env = {**cli.env, "E2B_API_URL": f"http://127.0.0.1:{silent.getsockname()[1]}"}
            with cli.on_terminal("run", "true") as waiting:
                waiting.expect("Starting a sandbox: 0 s")
                waiting.sendintr()
                assert waiting.read().endswith("\r\x1b[K")
                assert waiting.wait() == 130
