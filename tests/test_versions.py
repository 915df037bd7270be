"""The built wheel on each Python that Tracer claims, which `make test-versions` names."""

import os
import subprocess
import sys

import httpx
import pytest

from tests.support import agents
from tests.support.commands import ROOT
from tests.support.sessions import Served

PYTHONS = os.environ.get("TRACER_PYTHONS", "").split()
pytestmark = pytest.mark.skipif(not PYTHONS, reason="TRACER_PYTHONS is not set")


@pytest.mark.parametrize(
    ("python", "resolution"),
    [*((python, "lowest-direct") for python in PYTHONS[:1]), *((p, "highest") for p in PYTHONS)],
)
def test_it_records_and_replays(tracer, provider, tool, python, resolution):
    uv, home = tool(os.environ.get("UV", "uv")), tracer.folder / "venv"
    subprocess.run([uv, "build", "-q", "--wheel", "-o", tracer.folder, ROOT], check=True)
    [wheel] = tracer.folder.glob("*.whl")
    subprocess.run([uv, "venv", "-q", "--python", python, home], check=True)
    # Named as requirements, since only those count as direct.
    install = [uv, "pip", "install", "-q", "--python", home, "--resolution", resolution]
    subprocess.run([*install, "-r", ROOT / "pyproject.toml", "--extra", "otlp", wheel], check=True)
    tracer.program = home / "bin" / "tracer"
    tracer.env = {"PYTHONPATH": "", "OPENAI_BASE_URL": f"{provider.url}/v1"}

    assert "same answers" in tracer.run("demo").stdout
    agent = ["--", sys.executable, agents.__file__, "chat-stream"]
    assert "sunny" in tracer.run("record", "-o", "loop.json", *agent).stdout
    assert "sunny" in tracer.run("replay", "loop.json", "--speed", "9", *agent).stdout
    assert len(provider.requests) == 3
    assert agents.run_at(tracer.serve("replay", "loop.json").url, "chat").endswith("Paris.")

    served = Served(tracer, provider)
    assert served.run("a.json", "update", "a")[1]["saved"]
    assert served.run("a.json", "replay", "a")[1]["served"] == 1
    assert "get_weather" in httpx.get(f"{tracer.serve('ui').url}/-/tracer/r1").text
    assert "resourceSpans" in tracer.run("export", "--format", "otlp").stdout
