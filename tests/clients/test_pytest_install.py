"""The plugin as people install it: alone, from git, and beside Tracer's own copy."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import ROOT
from tests.support.projects import as_project

pytestmark = pytest.mark.slow

TEST = """
import json, os, urllib.request

def test_loop(tracer_recording):
    tools = [{"type": "function", "function": {"name": "get_city_code"}}]
    body = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "tools": tools}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    urllib.request.urlopen(url, json.dumps(body).encode()).read()
    [call], [run] = tracer_recording.tool_calls, tracer_recording.runs
    [step] = tracer_recording.exchanges
    assert (call.name, call.args, run.text) == ("get_city_code", {"city": "Paris"}, "")
    assert step.request.messages[0].text == run.input == "Hi" and step.usage.input_tokens == 100
    assert step.exchange.request_body == json.dumps(body).encode()
    print("It is a", type(run).__name__)
"""


def test_each_distribution_alone_and_both_together(tracer, provider, tool):
    uv, home = tool(os.environ.get("UV", "uv")), tracer.folder / "venv"

    def pip(*args):
        subprocess.run([uv, "pip", args[0], "-q", "--python", home, *args[1:]], check=True)

    for source in (ROOT, ROOT / "clients" / "python"):
        subprocess.run([uv, "build", "-q", "--wheel", "-o", tracer.folder, source], check=True)
    [thin], [whole] = (list(tracer.folder.glob(f"{n}*.whl")) for n in ("pytest_tracer", "tracer_"))
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, home], check=True)
    pip("install", "-c", ROOT / "constraints.txt", thin)
    project = as_project(tracer, provider, home / "bin" / "python")
    project.pytest_command[3:] = ["-s", "test_loop.py"]
    del project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]
    project.write("test_loop.py", TEST)

    command = project.env.pop("TRACER_COMMAND")
    project.env["PATH"] = str(home / "bin")
    assert "Install it once with: uv tool install" in project.pytest(code=1)
    project.env["PATH"] = os.path.dirname(command)
    assert "It is a View" in project.pytest("--tracer-mode=update")
    provider.stop()

    # Tracer's own dependencies are lent to it, which is quicker than installing them.
    [site] = home.glob("lib/*/site-packages")
    lent = tracer.folder / "lent"
    lent.mkdir()
    for path in Path(pytest.__file__).parents[1].iterdir():
        # Some libraries read their own version from their metadata, but no other plugin is wanted.
        points = path / "entry_points.txt"
        is_wanted = not (points.is_file() and "[pytest11]" in points.read_text())
        if is_wanted and not path.name.startswith(("tracer", "_editable", "_tracer")):
            (lent / path.name).symlink_to(path)
    (site / "lent.pth").write_text(str(lent))
    pip("install", "--no-deps", whole)
    project.env["PATH"] = ""
    assert "It is a View" in project.pytest()
    both = ["-p", "no:tracer", "-p", "pytest_tracer.plugin", "-p", "tracer.testing.plugin"]
    assert "--tracer-mode" in project.pytest(*both, "--help")
    pip("uninstall", "pytest-tracer")
    assert "It is a View" in project.pytest()

    in_git = (ROOT / ".git").exists() and shutil.which("git")
    pip("install", f"git+{ROOT.as_uri()}#subdirectory=clients/python" if in_git else thin)
    pip("uninstall", "tracer-proxy")
    project.env["TRACER_COMMAND"] = command
    assert "It is a View" in project.pytest()
