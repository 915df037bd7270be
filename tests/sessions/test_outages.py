"""An agent that falls back on errors passes its test, and must not spoil its recording."""

import sys
import threading
import uuid
from contextlib import suppress

import httpx
import pytest

from tests.support.commands import IS_WINDOWS
from tests.support.provider import HANG_UP, Script, closed_port
from tests.support.traffic import chunk, sse
from tests.tools.test_shim import BARE, calling, talk

OUTAGES = {
    **{str(n): Script(b'{"error": {"message": "No"}}', status=n) for n in (500, 429, 401)},
    "cut": Script([*sse(chunk(content="Hal")), HANG_UP]),
    "silence": HANG_UP,
}


def falling_back(served, name, mode, texts, outage=None, **options):
    """The last of the texts meets the outage."""
    session = served.open(name, mode, **options)
    for text in texts:
        if outage and text == texts[-1]:
            served.provider.scripts.append(OUTAGES[outage])
        with suppress(httpx.TransportError):
            session.ask(text, stream=True)
    served.provider.scripts.clear()
    return session.finish()


@pytest.fixture
def name():
    return f"{uuid.uuid4().hex}.json"


@pytest.mark.parametrize("outage", OUTAGES)
@pytest.mark.parametrize("mode", ["update", "record"])
@pytest.mark.parametrize("before", ["", "a"])
@pytest.mark.slow
def test_a_failure_never_replaces_an_answer(served, name, mode, outage, before):
    falling_back(served, name, "update", f"{before}b")
    good = (served.folder / name).read_bytes()
    verdict = falling_back(served, name, mode, f"{before}c", outage)
    assert "an error would replace an answer" in verdict["failure"] and not verdict["ok"]
    assert (served.folder / name).read_bytes() == good
    assert falling_back(served, name, mode, f"{before}c", outage, expect_errors=True)["saved"]


@pytest.mark.parametrize(
    ("outage", "is_asked_again"), [("500", True), ("429", True), ("401", False)]
)
def test_an_error_in_a_first_recording_is_named(served, name, outage, is_asked_again):
    notes = falling_back(served, name, "update", "ab", outage)["notes"]
    assert f"it holds an error: step 2 got status {outage}" in notes[-1]
    assert not falling_back(served, name, "update", "ab", expect_errors=True)["live"]
    assert falling_back(served, name, "update", "ab")["live"] == is_asked_again


SERVER = """
import json, sys, time
for line in sys.stdin:
    message = json.loads(line)
    if message["method"] == "tools/call":
        %s
    result = {"content": [{"type": "text", "text": "Another"}]}
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""


@pytest.mark.parametrize("script", ["raise SystemExit(1)", SERVER % "sys.exit(3)", SERVER % "pass"])
def test_a_server_on_stdio_that_is_down_crashes_or_answers_otherwise(served, name, script):
    def run(command):
        session = served.open(name, "record")
        with suppress(OSError if IS_WINDOWS else BrokenPipeError):
            talk(served.tracer, session, calling("echo"), command=command)
        return session.finish()

    run(BARE)
    good = (served.folder / name).read_bytes()
    verdict = run([sys.executable, served.tracer.write("bare_server.py", script)])
    if script == SERVER % "pass":
        assert (
            "behaviour changed" in verdict["notes"][-1] and "echo: result" in verdict["notes"][-1]
        )
    else:
        assert not verdict["ok"] and (served.folder / name).read_bytes() == good


@pytest.mark.parametrize("trouble", ["down", "hanging", "500"])
def test_a_server_on_http_that_is_down_or_hangs(served, name, trouble):
    def run(url, timeout=30):
        session = served.open(name, "record")
        with suppress(httpx.TransportError):
            call = {"jsonrpc": "2.0", "id": 1, **calling("echo")}
            httpx.post(f"{url}/mcp", json=call, proxy=session.env["HTTP_PROXY"], timeout=timeout)
        return session.finish()

    served.provider.will(b'{"jsonrpc": "2.0", "id": 1, "result": {"content": []}}')
    assert run(served.provider.url)["saved"]
    good, gate = (served.folder / name).read_bytes(), threading.Event()
    if trouble == "down":
        verdict = run(f"http://127.0.0.1:{closed_port()}")
    else:
        served.provider.scripts.append(OUTAGES.get(trouble, Script([gate])))
        verdict = run(served.provider.url, timeout=0.5)
    gate.set()
    assert not verdict["ok"] and (served.folder / name).read_bytes() == good
