"""The package as someone installs it, away from the checkout."""

import os
import shlex
import subprocess
import sys

import httpx
import pytest

from tests.support import documents
from tests.support.commands import ROOT

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("source", ["readme", "wheel", "git"])
def test_the_demo_and_the_inspector_work_when_installed(tracer, tool, source):
    uv, target = tool(os.environ.get("UV", "uv")), tracer.folder / "site"
    commands = "".join(documents.blocks((ROOT / "README.md").read_text(), "sh")).splitlines()
    [line] = [command for command in commands if command.startswith("uv tool install")]
    install = ["pip", "install"]
    if source == "readme":
        _, *install, package = shlex.split(line.replace("PATH/TO/tracer", str(ROOT)), comments=True)
        places = {"UV_TOOL_DIR": str(tracer.folder), "UV_TOOL_BIN_DIR": str(target)}
        pinned = ["-q", "-c", ROOT / "constraints.txt", "--python", sys.executable]
        subprocess.run([uv, *install, package, *pinned], check=True, env=os.environ | places)
        tracer.program, tracer.env["PYTHONPATH"] = target / "tracer", ""
    elif source == "wheel":
        subprocess.run([uv, "build", "-q", "--wheel", "-o", tracer.folder, ROOT], check=True)
        [package] = tracer.folder.glob("*.whl")
    elif (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this is not a git checkout")
    if source != "readme":
        aside = ["-q", "--no-deps", "--python", sys.executable, "--target", target]
        subprocess.run([uv, *install, package, *aside], check=True)
        tracer.env["PYTHONPATH"] = str(target)
        where = tracer.run("-c", "import tracer; print(tracer.__file__)", program=[sys.executable])
        assert where.stdout.startswith(str(target))

    assert "same answers" in tracer.run("demo").stdout
    url = tracer.serve("ui").url
    assert "get_weather" in httpx.get(f"{url}/-/tracer/r1").text
    assert httpx.get(f"{url}/-/tracer/assets/inspector.css").status_code == 200
