"""What the base template promises."""

import io
import json
import zipfile

import pytest
from harness.clock import allow, eventually
from harness.guest import sh

TOOLS = (
    "bash python python3 pip node npm git curl wget ssh gcc g++ make pkg-config tar gzip bzip2 xz "
    "zip unzip ps ip jq rg tmux tput less file sudo"
)
# Only so that the installers ask no registry for anything, their own updates included.
OFFLINE = {
    "PIP_NO_INDEX": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "npm_config_offline": "true",
    "npm_config_audit": "false",
    "npm_config_update_notifier": "false",
}
WHEEL = "greet-1.0-py3-none-any.whl"


def wheel():
    files = {
        "greet.py": "def main(): print('hello from', __file__)",
        "greet-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n",
        "greet-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "greet-1.0.dist-info/entry_points.txt": "[console_scripts]\ngreet = greet:main\n",
        "greet-1.0.dist-info/RECORD": "",
    }
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()


def test_the_tools_are_on_the_path(sandbox):
    missing = f"for tool in {TOOLS}; do command -v $tool >/dev/null || echo $tool; done"
    assert sh(sandbox, missing) == ""


def test_the_guest_sees_its_own_size(sandbox):
    assert sh(sandbox, "nproc") == "2"
    assert 450 <= int(sh(sandbox, "free -m | awk '/^Mem/ {print $2}'")) <= 512


def test_sudo_needs_no_password_and_warns_of_nothing(sandbox):
    assert sh(sandbox, "sudo -n id -un 2>&1") == "root"


def test_the_locale_is_utf8(sandbox):
    assert sh(sandbox, "locale charmap 2>&1; word=日本語; echo ${#word}") == "UTF-8\n3"


def test_python_trusts_the_usual_certificate_authorities(sandbox):
    script = "import ssl; print(ssl.create_default_context().cert_store_stats()['x509_ca'])"
    assert int(sh(sandbox, f'python -c "{script}"')) > 100


@pytest.mark.heavy
def test_pip_installs_without_sudo(sandbox):
    sandbox.files.write(WHEEL, wheel())
    sh(sandbox, f"pip install ./{WHEEL}", envs=OFFLINE)
    assert sh(sandbox, "greet").startswith("hello from /usr/local/")


@pytest.mark.heavy
def test_a_virtual_environment_has_its_own_pip(sandbox):
    sandbox.files.write(WHEEL, wheel())
    install = f"python -m venv env && env/bin/pip install ./{WHEEL}"
    sh(sandbox, install, envs=OFFLINE, timeout=allow(120))
    assert sh(sandbox, "env/bin/greet").startswith("hello from /home/user/env/")


@pytest.mark.heavy
def test_npm_installs_globally_without_sudo(sandbox):
    manifest = {"name": "greet", "version": "1.0.0", "bin": {"greet": "cli.js"}}
    sandbox.files.write("package/package.json", json.dumps(manifest))
    sandbox.files.write("package/cli.js", "#!/usr/bin/env node\nconsole.log(__dirname)")
    sh(sandbox, "tar czf greet.tgz package && npm install -g ./greet.tgz", envs=OFFLINE)
    assert sh(sandbox, "greet") == "/usr/local/lib/node_modules/greet"


@pytest.mark.parametrize("source", ["answer.c", "answer.cc"])
def test_make_builds_c_and_cpp(sandbox, source):
    sandbox.files.write(source, '#include <stdio.h>\nint main() { printf("%d", 6 * 7); }')
    assert sh(sandbox, "make -s answer && ./answer") == "42"


def test_git_commits_and_clones(sandbox):
    commit = "git -c user.name=A -c user.email=a@example.test commit -q --allow-empty -m first"
    sh(sandbox, f"git init -q one && cd one && {commit} && git clone -q . /code/two")
    assert sh(sandbox, "git -C /code/two log --format=%s") == "first"


def test_tmux_keeps_a_session_between_commands(sandbox):
    sh(sandbox, "tmux new-session -d -s work 'echo $((6 * 7)); sleep infinity'")
    eventually(lambda: sh(sandbox, "tmux capture-pane -p -t work") == "42")
