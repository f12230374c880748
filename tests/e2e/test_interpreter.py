"""The built-in template code-interpreter-v1, through E2B's code interpreter SDK."""

import asyncio
import base64
import io
import json
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from textwrap import dedent

import pytest
from e2b import NotFoundException, SandboxException, Template, TimeoutException
from e2b_code_interpreter import AsyncSandbox, Sandbox
from harness.clock import allow, eventually
from harness.guest import attempt, sh
from harness.settings import MIB
from harness.wire import Envd


@dataclass
class Phrases:
    define: str
    show: str  # Prints what `define` kept, and the folder.
    complain: str
    fail: str
    error: str
    variable: str  # Prints the variable that is named in its braces.
    spin: str  # Prints, and never ends.
    die: str


JAVASCRIPT = {
    "show": "console.log(kept, process.cwd())",
    "complain": "console.error('é')",
    "fail": "null.x",
    "error": "TypeError",
    "variable": "console.log(process.env.{} ?? '')",
    "spin": "console.log('go'); while (true) {}",
    "die": "process.exit(3)",
}
LANGUAGES = {
    "python": Phrases(
        define="import os, sys; kept = 42",
        show="print(kept, os.getcwd())",
        complain="print('é', file=sys.stderr)",
        fail="1 / 0",
        error="ZeroDivisionError",
        variable="import os; print(os.environ.get('{}', ''))",
        spin="print('go')\nwhile True: pass",
        die="os._exit(3)",
    ),
    "javascript": Phrases(define="const kept = 42", **JAVASCRIPT),
    "typescript": Phrases(define="enum E { A = 42 }; const kept: number = E.A", **JAVASCRIPT),
    "bash": Phrases(
        define="kept=42",
        show='echo "$kept $PWD"',
        complain="echo é >&2",
        fail="(exit 7)",
        error="ExitStatus",
        variable='echo "${}"',
        spin="echo go; nap() { sleep 1; }; while true; do nap; done",
        die="exit 3",
    ),
    "r": Phrases(
        define="kept <- 42",
        show="writeLines(paste(kept, getwd()))",
        complain="system('echo é >&2')",
        fail="stop('no')",
        error="ERROR",
        variable="writeLines(Sys.getenv('{}'))",
        spin="system('echo go'); while (TRUE) {}",
        die="tools::pskill(Sys.getpid(), tools::SIGTERM); Sys.sleep(60)",
    ),
    "java": Phrases(
        define="int kept = 42;",
        show='System.out.println(kept + " " + Path.of("").toAbsolutePath());',
        complain='System.err.println("é");',
        fail="List.of().get(0)",
        error="java.lang.ArrayIndexOutOfBoundsException",
        variable='System.out.println(System.getenv().getOrDefault("{}", ""));',
        spin='System.out.println("go"); while (true) {}',
        die="System.exit(3);",
    ),
}
AWKWARD = 'it\'s "two"\n\\lines $HOME `x` é=😀'


def create(server, **options):
    return Sandbox.create(**{"timeout": allow(3600), **server.options, **options})


@pytest.fixture
def sandbox(server):
    return create(server)


@pytest.fixture
def raw(server, sandbox):
    with Envd(server, sandbox.sandbox_id) as client:
        client.headers["E2b-Sandbox-Port"] = "49999"
        yield client


def try_code(sandbox, code, language=None, **options):
    return sandbox.run_code(dedent(code), language, **{"timeout": allow(60), **options})


def run(sandbox, code, language=None, **options):
    execution = try_code(sandbox, code, language, **options)
    assert execution.error is None, execution.error.traceback
    return execution


def printed(sandbox, code, language=None, **options):
    return "".join(run(sandbox, code, language, **options).logs.stdout).removesuffix("\n")


def start(raw, code, **fields):
    return raw.stream("POST", "/execute", json={"code": code, **fields})


def wait_for_output(reply):
    """Returns the remaining lines. To drop them would close the connection."""
    lines = reply.iter_lines()
    assert any(json.loads(line)["type"] == "stdout" for line in lines)
    return lines


def abandon(raw, code, **fields):
    """Disconnects as soon as the code prints."""
    with start(raw, code, **fields) as reply:
        wait_for_output(reply)


def service_status(sandbox, field):
    script = "cat /proc/$(pgrep -f '[-]m berth_interpreter')/status"
    return int(sh(sandbox, script).partition(f"{field}:")[2].split()[0])


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_language_keeps_its_state_through_errors_and_interrupts(sandbox, raw, language):
    say = LANGUAGES[language]
    assert run(sandbox, say.define, language).execution_count == 1
    assert "".join(run(sandbox, say.complain, language).logs.stderr) == "é\n"
    assert try_code(sandbox, say.fail, language).error.name == say.error
    abandon(raw, say.spin, language=language, env_vars={"ONCE": "1"})
    assert printed(sandbox, say.show, language) == "42 /home/user"
    assert printed(sandbox, say.variable.format("ONCE"), language) == ""
    assert run(sandbox, "", language).execution_count == 7

    context = sandbox.create_code_context(cwd="/tmp", language=language)
    run(sandbox, say.define, context=context)
    assert printed(sandbox, say.show, context=context) == "42 /tmp"
    assert try_code(sandbox, say.die, context=context).error.name == "KernelDied"
    assert run(sandbox, say.define, context=context).execution_count == 1


class TestVariables:
    def test_a_run_outranks_the_sandbox_in_every_language_and_after_a_pause(self, server):
        sandbox = create(server, envs={"A": "sandbox", "B": AWKWARD})

        def check(sandbox):
            for language, say in LANGUAGES.items():

                def read(name, say=say, language=language, **envs):
                    return printed(sandbox, say.variable.format(name), language, envs=envs)

                assert (read("A", A=AWKWARD), read("A"), read("B")) == (AWKWARD, "sandbox", AWKWARD)
                assert (read("C", C="run"), read("C")) == ("run", "")
                assert read("E2B_SANDBOX_ID") == sandbox.sandbox_id

        check(sandbox)
        sandbox.pause()
        check(sandbox.connect())
        check(sandbox.fork()[0])

    def test_one_that_the_code_sets_stays(self, server):
        sandbox = create(server, envs={"A": "sandbox"})
        run(sandbox, "import os; os.environ['A'] = 'code'")
        assert printed(sandbox, "!echo -n $$A", envs={"A": "run"}) == "run"
        sandbox.pause()
        assert run(sandbox.connect(), "os.environ['A']").text == "code"

    def test_java_also_has_them_as_properties(self, server):
        sandbox = create(server, envs={"A": "sandbox"})
        code = 'System.getProperty("A") + System.getProperty("B", "")'
        assert run(sandbox, code, "java", envs={"B": "!"}).text == "sandbox!"
        assert run(sandbox, code, "java").text == "sandbox"


def test_new_sandboxes_have_fresh_seeds_and_forks_keep_theirs(server):
    def distinct_draws(sandboxes):
        code = (
            "import os, random, numpy; [os.urandom(8).hex(), random.random(), numpy.random.rand()]"
        )
        draws = [run(sandbox, code).results[0].json for sandbox in sandboxes]
        return [len(set(column)) for column in zip(*draws, strict=True)]

    sandboxes = [create(server) for _ in range(3)]
    assert distinct_draws(sandboxes) == [3, 3, 3]
    assert distinct_draws(sandboxes[0].fork(count=3)) == [3, 1, 1]


class TestOutput:
    def test_the_warm_up_leaves_no_trace(self, sandbox):
        execution = run(sandbox, "import sys; [len(In), len(Out), 'numpy' in sys.modules]")
        assert (execution.execution_count, execution.results[0].json) == (1, [2, 0, False])

    def test_it_arrives_while_the_code_runs(self, sandbox):
        code = "import os, time\nprint('waiting')\nwhile not os.path.exists('go'): time.sleep(0.01)"
        execution = run(sandbox, code, on_stdout=lambda _: sandbox.files.write("go", ""))
        assert execution.logs.stdout == ["waiting\n"]

    def test_that_of_child_processes_keeps_its_place(self, sandbox):
        code = "import os; print(1); os.system('echo 2'); print(3, end='')"
        assert printed(sandbox, code) == "1\n2\n3"

    def test_a_forked_child_can_print_and_display(self, sandbox):
        code = """
            import multiprocessing, time
            child = multiprocessing.Process(target=lambda: (print("text"), display([1])))
            child.start(); child.join(); time.sleep(0.5)
        """
        execution = run(sandbox, code)
        assert (execution.logs.stdout, execution.results[0].json) == (["text\n"], [1])

    def test_lines_are_ascii_and_silence_brings_keepalives(self, raw):
        code = "import time; print('\\u2028é'); time.sleep(6); 'x'"
        body = raw.post("/execute", json={"code": code}).raise_for_status().content
        events = [json.loads(line) for line in body.decode("ascii").splitlines()]
        kinds = ["number_of_executions", "stdout", "keepalive", "result", "end_of_execution"]
        assert list(dict.fromkeys(event["type"] for event in events)) == kinds
        (stdout,) = (event for event in events if event["type"] == "stdout")
        assert stdout["text"] == "\u2028é\n"
        assert abs(stdout["timestamp"] / 1e9 - time.time()) < allow(60)

    def test_an_error_has_a_plain_traceback(self, sandbox):
        error = try_code(sandbox, "def f(): raise ValueError('no')\nf()").error
        assert (error.name, error.value) == ("ValueError", "no")
        assert "----> 2 f()" in error.traceback
        assert "\x1b" not in error.traceback

    @pytest.mark.parametrize("line", ["print(text)", "display({'text/plain': text}, raw=True)"])
    def test_a_flood_waits_for_a_slow_client_and_loses_nothing(self, sandbox, raw, line):
        before = service_status(sandbox, "VmRSS")
        with start(raw, f"text = 'x' * 100_000\nfor _ in range(1500): {line}") as reply:
            time.sleep(2)
            assert service_status(sandbox, "VmRSS") - before < 64 * 1024
            total = sum(json.loads(line).get("text", "").count("x") for line in reply.iter_lines())
        assert total == 150_000_000

    @pytest.mark.parametrize(
        ("language", "code"), [("python", "'x' * 34_000_000"), ("js", "'x'.repeat(34e6)")]
    )
    def test_a_huge_result_is_left_out(self, sandbox, language, code):
        execution = run(sandbox, code, language)
        assert (execution.results, execution.logs.stderr) == (
            [],
            ["A result of over 32 MiB was left out.\n"],
        )

    async def test_the_async_sdk(self, server):
        sandbox = await AsyncSandbox.create(timeout=allow(3600), **server.options)
        await sandbox.run_code("n = 0", timeout=allow(60))
        runs = [sandbox.run_code("n += 1; n", timeout=allow(60)) for _ in range(10)]
        assert sorted(int(done.text) for done in await asyncio.gather(*runs)) == [*range(1, 11)]


class TestResults:
    def test_rich_formats(self, sandbox):
        code = """
            import pandas as pd, plotly.express as px, sympy
            from IPython.display import HTML, Markdown
            from PIL import Image
            display(HTML("<b>a</b>"), Markdown("*b*"), sympy.sqrt(2), {"n": [1, float("nan")]})
            Image.new("RGB", (2, 2)).save("dot.png")
            px.line(y=[1, 2]).show()
            pd.DataFrame({"n": [1, None], "at": [pd.Timestamp("2020-02-02"), None], 3: ["é", "x"]})
        """
        html, markdown, root, plain, image, *plotly, table = run(sandbox, code).results
        assert (html.html, markdown.markdown, plain.json) == ("<b>a</b>", "*b*", {"n": [1, None]})
        assert "sqrt{2}" in root.latex
        assert base64.b64decode(image.png).startswith(b"\x89PNG")
        assert "application/vnd.plotly.v1+json" in plotly[-1].extra
        assert table.data == {"n": [1, None], "at": ["2020-02-02T00:00:00", None], "3": ["é", "x"]}
        assert (table.is_main_result, html.is_main_result) == (True, False)

    def test_charts_with_cjk_text(self, sandbox):
        code = """
            import matplotlib.pyplot as plt
            plt.bar(["北京", "とうきょう", "서울"], [3, 2, 1]); plt.title("销售"); plt.show()
            import seaborn; seaborn.set_theme()
            plt.plot([1, 2], [3, 4]); plt.xlabel("時間 (s)"); plt.show()
        """
        execution = run(sandbox, code)
        assert "missing from" not in "".join(execution.logs.stderr)
        bars, line = (result.chart for result in execution.results)
        assert (bars.type, bars.title, bars.elements[2].label) == ("bar", "销售", "서울")
        assert (line.type, line.x_unit, line.elements[0].points) == ("line", "s", [(1, 3), (2, 4)])
        assert all(result.png for result in execution.results)

    def test_r_plots(self, sandbox):
        assert run(sandbox, "plot(1:3)", "r").results[0].png

    def test_javascript_imports_awaits_and_declares_again(self, sandbox):
        sandbox.files.write("local.mjs", "export default 20; export const one = 1")
        sandbox.files.write("/usr/local/lib/node_modules/tool/index.js", "exports.n = 2")
        code = """
            import twenty, { one as uno } from './local.mjs'
            import * as tool from 'tool'
            const sum = (twenty + uno) * (await Promise.resolve(require('tool').n));
            [sum, tool.n]
        """
        for language in ("js", "js", "ts"):
            assert run(sandbox, code, language).results[0].json == [42, 2]
        late = run(sandbox, "Promise.reject(new Error('unheard')); sum", "js")
        assert (late.text, "unheard" in "".join(late.logs.stderr)) == ("42", True)

    def test_code_that_does_not_parse_is_an_error(self, sandbox):
        names = [try_code(sandbox, "f(]", name).error.name for name in LANGUAGES]
        assert names == [*["SyntaxError"] * 3, "ExitStatus", "ERROR", "CompilationError"]


class TestContexts:
    def test_they_are_listed_kept_apart_restarted_and_removed(self, sandbox):
        context = sandbox.create_code_context()
        listed = sandbox.list_code_contexts()
        assert [each.language for each in listed] == ["python", "javascript", "python"]
        assert (listed[-1].id, listed[-1].cwd) == (context.id, "/home/user")
        run(sandbox, "x = 1", context=context)
        assert try_code(sandbox, "x").error.name == "NameError"

        sandbox.restart_code_context(context)
        fresh = try_code(sandbox, "x", context=context)
        assert (fresh.error.name, fresh.execution_count) == ("NameError", 1)

        for each in (context, listed[0]):
            sandbox.remove_code_context(each)
            with pytest.raises(NotFoundException):
                sandbox.run_code("1", context=each)
        assert run(sandbox, "1").text == "1"

    def test_a_busy_one_holds_up_no_other_and_can_be_restarted(self, sandbox, raw):
        with start(raw, LANGUAGES["python"].spin) as reply:
            lines = wait_for_output(reply)
            assert printed(sandbox, "echo free", "bash") == "free"
            sandbox.restart_code_context(sandbox.list_code_contexts()[0])
            assert "ContextRestarted" in [json.loads(line).get("name") for line in lines]
        assert run(sandbox, "1").text == "1"

    def test_their_number_is_limited_and_making_one_starts_nothing(self, sandbox):
        before = sh(sandbox, "ps -e -o comm=")
        for _ in range(64):
            sandbox.create_code_context(language="java")
        with pytest.raises(SandboxException, match=r"429.*64 contexts"):
            sandbox.create_code_context()
        assert sh(sandbox, "ps -e -o comm=") == before
        assert printed(sandbox, "echo default", "bash") == "default"

    def test_a_file_named_like_a_module_does_not_stop_a_kernel(self, sandbox):
        sandbox.files.write("random.py", "raise SystemExit")
        sandbox.files.write("mine.py", "x = 1")
        context = sandbox.create_code_context()
        assert run(sandbox, "import mine; mine.x", context=context).text == "1"

    def test_one_whose_folder_is_gone_says_so(self, sandbox):
        sandbox.files.make_dir("gone")
        context = sandbox.create_code_context(cwd="gone")
        sandbox.files.remove("gone")
        assert "/home/user/gone" in try_code(sandbox, "1", context=context).error.value


class TestTrouble:
    def test_a_timeout_interrupts(self, sandbox):
        run(sandbox, "import time; x = 1")
        with pytest.raises(TimeoutException):
            sandbox.run_code("time.sleep(900)", timeout=1)
        assert run(sandbox, "x").text == "1"

    def test_a_waiting_run_whose_client_left_never_starts(self, sandbox, raw):
        with start(raw, LANGUAGES["python"].spin) as first:
            lines = wait_for_output(first)
            with pytest.raises(TimeoutException):
                sandbox.run_code("ran = True", timeout=1)
            time.sleep(allow(1))  # Nothing shows when the service has seen that client leave.
            lines.close()
        assert try_code(sandbox, "ran").error.name == "NameError"

    def test_a_kernel_that_ignores_interrupts_is_replaced(self, sandbox, raw):
        deafen = "import signal, time; signal.signal(signal.SIGINT, signal.SIG_IGN)"
        abandon(raw, f"{deafen}; print('go'); time.sleep(900)")
        execution = run(sandbox, "1")
        assert "ignored an interrupt" in execution.logs.stderr[0]
        assert (execution.text, execution.execution_count) == ("1", 1)

    @pytest.mark.parametrize(
        ("code", "cause"),
        [
            ("import os; os._exit(3)", "exited with status 3"),
            ("import ctypes; ctypes.string_at(0)", "Segmentation fault"),
            (f"x = [b'x' * {MIB} for _ in range(4096)]", "out of memory"),
        ],
        ids=["exit", "crash", "memory"],
    )
    def test_a_dead_kernel_says_why_and_comes_back(self, sandbox, code, cause):
        execution = try_code(sandbox, f"print('last words')\n{code}")
        assert (execution.error.name, execution.logs.stdout) == ("KernelDied", ["last words\n"])
        assert cause in execution.error.value
        assert run(sandbox, "1 + 1").text == "2"

    def test_exit_ends_only_the_cell(self, sandbox):
        assert try_code(sandbox, "x = 1; exit(); x = 2").error.name == "SystemExit"
        assert run(sandbox, "import time; time.sleep(0.5); x").text == "1"

    def test_a_killed_service_comes_back_without_its_old_kernels(self, sandbox):
        kernel = run(sandbox, "import os; os.getpid()").text
        sh(sandbox, f"kill -9 {service_status(sandbox, 'Pid')}", user="root")
        sh(sandbox, "/usr/lib/berth/interpreter/ready", user="root")
        assert run(sandbox, "1 + 1").text == "2"
        assert not sandbox.files.exists(f"/proc/{kernel}")

    def test_killing_the_sandbox_fails_the_run(self, sandbox):
        with ThreadPoolExecutor() as pool:
            code = "open('started', 'w'); import time; time.sleep(900)"
            running = pool.submit(try_code, sandbox, code)
            eventually(lambda: sandbox.files.exists("started"))
            sandbox.kill()
            with pytest.raises(TimeoutException, match="killed"):
                running.result()

    def test_bad_input_is_refused(self, sandbox, raw):
        for path, body, status, words in [
            ("/execute", b"{", 400, "not JSON"),
            ("/execute", b"[" * 100_000, 400, "not JSON"),
            ("/execute", [], 400, "JSON object"),
            ("/execute", {}, 400, "code must be a string"),
            ("/execute", {"code": "\ud800"}, 400, "surrogate"),
            ("/execute", {"code": "", "language": "cobol"}, 400, "choose from python"),
            ("/execute", {"code": "", "language": "r", "context_id": "x"}, 400, "not both"),
            ("/execute", {"code": "", "context_id": "x"}, 404, "no context"),
            ("/execute", {"code": "", "env_vars": []}, 400, "must be an object"),
            ("/execute", {"code": "", "env_vars": {"A": 1}}, 400, "'A' must be a string"),
            ("/execute", {"code": "", "env_vars": {"A=": ""}}, 400, "without '='"),
            ("/execute", {"code": "", "env_vars": {"A": "\0"}}, 400, "NUL"),
            ("/execute", {"code": "", "env_vars": {"A": "x" * MIB}}, 400, "128 KiB"),
            ("/execute", {"code": "#" * 16 * MIB}, 413, "size"),
            ("/contexts", {"cwd": "/nowhere"}, 400, "not a folder"),
            ("/contexts", {"cwd": "\0"}, 400, "not a folder"),
            ("/contexts", {"language": 1}, 400, "must be a string"),
            ("/contexts/x/restart", {}, 404, "no context"),
        ]:
            reply = raw.post(path, content=body if isinstance(body, bytes) else json.dumps(body))
            assert (reply.status_code, words in reply.text) == (status, True), reply.text
        assert run(sandbox, "1").execution_count == 1


class TestAccess:
    def test_running_code_needs_the_token(self, raw):
        del raw.headers["X-Access-Token"]
        for path in ("/execute", "/%65xecute", "/execute?x", "//execute", "/execute/"):
            assert raw.post(path, json={"code": "1"}).status_code in (401, 404)
        assert raw.post("/execute", json={"code": "1"}).status_code == 401
        assert raw.get("/contexts").status_code == 200

    def test_the_guest_itself_may_only_ask_for_health(self, sandbox):
        curl = "curl -s -o /dev/null -w '%{http_code}'"
        for host in ("localhost", "10.200.0.2"):
            assert sh(sandbox, f"{curl} {host}:49999/health") == "200"
            assert sh(sandbox, f"{curl} {host}:49999/contexts") == "403"
            assert sh(sandbox, f"""{curl} -d '{{"code": "1"}}' {host}:49999/execute""") == "403"
        assert "denied" in attempt(sandbox, "ls /dev/berth").stderr
        assert sh(sandbox, "ss -Hltn | grep -vcE ':(49999|49983) ' || true") == "0"


def test_after_a_boot_from_disk_it_is_ready_with_files_and_variables(server):
    sandbox = create(server, envs={"A": "sandbox"})
    run(sandbox, "x = 1\nwith open('kept', 'w') as file: file.write('kept')")
    sandbox.pause(mode="filesystem")
    sandbox.connect()
    code = "import os; [open('kept').read(), os.environ['A'], 'x' in dir()]"
    assert run(sandbox, code).results[0].json == ["kept", "sandbox", False]
    assert printed(sandbox, "echo $A $E2B_SANDBOX_ID", "bash") == f"sandbox {sandbox.sandbox_id}"


@pytest.mark.heavy
def test_a_template_made_from_it_has_the_interpreter_and_its_own_variables(builder):
    template = (
        Template().from_template("code-interpreter-v1").set_envs({"A": "image", "B": "image"})
    )
    name = builder.build(template.set_start_cmd("echo 'n = 7' >mine.py", "test -s mine.py")).name
    one, other = (create(builder.server, template=name, envs={"B": "sandbox"}) for _ in range(2))
    code = "import mine, os, random; [mine.n, os.environ['A'], os.environ['B'], random.random()]"
    (*first, draw), (*second, other_draw) = (run(s, code).results[0].json for s in (one, other))
    assert first == second == [7, "image", "sandbox"]
    assert draw != other_draw


def test_commands_have_the_same_libraries_and_all_of_base(sandbox):
    libraries = "pandas, numpy, scipy, sklearn, seaborn, plotly, pyarrow, openpyxl, PIL, sympy"
    plot = "import matplotlib.pyplot as plt; plt.title('销售'); plt.savefig('plot.png')"
    assert attempt(sandbox, f'python -c "import {libraries}; {plot}"').stderr == ""
    assert sandbox.files.exists("plot.png")
    assert sh(sandbox, "sudo whoami; find /usr/local -type d ! -writable; ls -A /mnt") == "root"


def test_pip_installs_from_a_cell_and_from_a_command(online, internet):
    def index(handler):
        name = handler.path.strip("/").partition("-")[0]
        if handler.path.endswith("/"):
            link = f'<a href="/{name}-1-py3-none-any.whl">{name}</a>'
            return handler.reply(link.encode(), Content_Type="text/html")
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as wheel:
            info = f"{name}-1.dist-info"
            wheel.writestr(f"{name}.py", f"name = {name!r}")
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{info}/RECORD", "")
        handler.reply(packed.getvalue())

    internet.routes["pypi.test"] = index
    # With an allow list, the server's own authority signs for the index.
    network = {"deny_out": ["0.0.0.0/0"], "allow_out": ["pypi.test"]}
    sandbox = create(online, network=network, envs={"PIP_INDEX_URL": "https://pypi.test"})
    assert "Successfully installed one-1" in printed(sandbox, "!pip install one")
    sh(sandbox, "pip install two")
    assert run(sandbox, "import one, two; one.name + two.name").text == "onetwo"
