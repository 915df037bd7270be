"""`tracer env` in real shells, each used as the manual says."""

import json
import os
import sys

import pytest

from tests.support import clients
from tests.support.commands import ROOT, TRACER

AWKWARD = (
    "a  b 'c' \"d\" $HOME $(e) `f` \\g\\\\ \\' %PATH% !h & ; # * ‘i’ ‚j‛ “k” é 日本 😀\tl\nm\\"
)
DUMP = "import json, os; print(json.dumps(dict(os.environ)))"
SCRIPTS = {
    "sh": 'eval "$({env})"; {then}',
    "fish": "{env} | source; {then}",
    "powershell": "{env} | Invoke-Expression; {then}",
    # On Windows, PowerShell reads a program's output in the console's code page.
    "powershell in code page 437": "[Console]::OutputEncoding = [Text.Encoding]::GetEncoding(437)\n"
    "{env} | Invoke-Expression; {then}",
}


@pytest.fixture(params=SCRIPTS)
def shell(request, tracer, tool):
    """Runs a Python script in a shell that has taken the variables."""
    kind = request.param.split()[0]
    name, *flags = {"sh": ["sh"], "fish": ["fish", "-N"], "powershell": ["pwsh", "-nop"]}[kind]
    program = [tool(str(ROOT / ".tools" / kind / "bin" / name), name), *flags, "-c"]
    tracer.env |= {"HOME": str(tracer.folder), "LC_ALL": "C.UTF-8"}
    tracer.env |= {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}

    def run(script, options=""):
        env, then = f"{TRACER} env --shell {kind} {options}", f"{sys.executable} {script}"
        result = tracer.run(SCRIPTS[request.param].format(env=env, then=then), program=program)
        assert not result.stderr
        return result.stdout

    return run


@pytest.mark.slow
def test_a_shell_gets_each_value_as_it_is(tracer, shell):
    home = tracer.folder / AWKWARD
    tracer.env |= {"TRACER_HOME": str(home), "NO_PROXY": "localhost"}
    tracer.env |= dict.fromkeys(("NODE_OPTIONS", "JAVA_TOOL_OPTIONS"), AWKWARD)
    tracer.env["PYTHONPATH"] = os.pathsep.join([str(ROOT), AWKWARD])
    got = json.loads(shell(tracer.write("dump.py", DUMP)))
    assert got["NODE_OPTIONS"].startswith(f'{AWKWARD} --require "')
    assert got["JAVA_TOOL_OPTIONS"].startswith(f"{AWKWARD} -D")
    assert got["PYTHONPATH"].split(os.pathsep)[1:] == [str(ROOT), AWKWARD]
    assert got["SSL_CERT_FILE"].startswith(str(home)) and os.path.isfile(got["SSL_CERT_FILE"])
    assert not got.get("NO_PROXY") and got["https_proxy"] == "http://127.0.0.1:8484"


@pytest.mark.slow
def test_a_program_in_the_shell_is_recorded(tracer, provider, shell):
    port = tracer.serve("record").url.rpartition(":")[2]
    tracer.env["LOCAL_URL"] = provider.url
    assert shell(f"{clients.__file__} local", f"--port {port}") == "You said: Hi\n"
    assert len(tracer.exported()) == 1


@pytest.mark.parametrize(
    ("path", "start"),
    [
        ("/usr/bin/fish", "set -gx "),
        ("/home/fisher/bin/zsh", "export "),
        ("/usr/local/bin/pwsh", "$env:"),
        (r"C:\Program Files\Git\usr\bin\bash.exe", "export "),
        ("", "$env:" if sys.platform == "win32" else "export "),
    ],
)
def test_the_usual_shell(tracer, path, start):
    tracer.env["SHELL"] = path
    assert tracer("env").stdout.startswith(start)


def test_cmd_gets_one_line_for_each_variable(tracer):
    tracer.env["NODE_OPTIONS"] = '--title="a & b"\n--no-warnings'
    lines = tracer("env", "--shell", "cmd").stdout.splitlines()
    assert all(line.startswith('set "') and line.endswith('"') for line in lines)
    assert 'set "NO_PROXY="' in lines
    assert any(line.startswith('set "NODE_OPTIONS=--title="a & b" --no-warn') for line in lines)
