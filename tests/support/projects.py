"""A project that uses the pytest plugin, in a folder and a process of its own."""

import os
import sys

from tests.support.commands import TRACER

AGENT = """
import json, os, urllib.request

def ask(text, base=None):
    url = (base or os.environ.get("OPENAI_BASE_URL", "https://llm.test/v1")) + "/chat/completions"
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]}).encode()
    with urllib.request.build_opener().open(url, body) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]
"""

THIN = os.environ.get("TRACER_PLUGIN_PYTHON")
"""Another interpreter, which has pytest-tracer and no Tracer."""


def as_project(tracer, provider, python=THIN):
    tracer.write("agent.py", AGENT)
    tracer.write("pytest.ini", "[pytest]\npythonpath = .")
    tracer.env = {
        "OPENAI_BASE_URL": f"{provider.url}/v1",
        "HARD_CODED": f"{provider.url}/v1",
        "COLUMNS": "200",
        # Only the plugins that matter here, since the others take seconds to import.
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        **({"PYTHONPATH": "", "TRACER_COMMAND": TRACER} if python else {}),
    }
    tracer.pytest_command = [python or sys.executable, "-m", "pytest", "-p", "tracer"]
    tracer.pytest = lambda *args, code=0: (
        tracer.run(*args, code=code, program=tracer.pytest_command).stdout
    )
    tracer.files = lambda: {
        path.name: path.read_text() for path in tracer.folder.glob("recordings/*/*.json")
    }
    return tracer
