"""Work that once grew faster than its input: shared files, renamed modules and embeddings."""

import json
import os
import resource
import subprocess
import sys
from pathlib import Path

from benchmarks import traffic
from benchmarks.harness import Figure, tracer, upstream
from tracer import decode, open_store
from tracer.formats.files import read_file
from tracer.formats.recording.shape import Owner
from tracer.formats.recording.write import write_recording
from tracer.settings import Settings

_EMBEDDINGS = 2000
_SUITE = """
import json, urllib.request, pytest

@pytest.mark.tracer({path!r})
@pytest.mark.parametrize("number", range({tests}))
def test_ticket(number):
    asked = [{{"role": "user", "content": f"{words} {{number}}"}}]
    body = json.dumps({{"model": "gpt-4o", "stream": True, "messages": asked}}).encode()
    with urllib.request.urlopen(f"{url}?seed={{number}}&events=8", body) as answer:
        assert answer.read().endswith(b"[DONE]\\n\\n")
"""


def _cpu_of_pytest(folder, mode, **suite):
    """The seconds of pytest and its server, from the command to its end."""
    (folder / "pytest.ini").touch()
    (folder / "test_new.py").write_text(_SUITE.format(**suite))
    env = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tracer", f"--tracer-mode={mode}"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert f"{suite['tests']} passed" in done.stdout and not done.returncode, done.stdout[-2000:]
    return sum(after[:2]) - sum(before[:2])


def _old_step(url, number):
    body = {"model": "gpt-4o", "stream": True}
    body["messages"] = [traffic.message("user", f"Ticket {number}")]
    exchange = traffic.exchange(body, b"".join(traffic.frames(number, 8)))
    return decode(exchange.replace(url=f"{url}?seed={number}&events=8"))


def shared_file():
    def update(tests, url):
        path = Path(f"{tests}/recordings/all.json")
        steps = [
            _old_step(url, n).replace(test=f"test_new.py::test_ticket[{n}]") for n in range(tests)
        ]
        write_recording(path, sorted(steps, key=lambda step: step.exchange.test), Settings())
        suite = {"path": path.name, "tests": tests, "url": url}
        cpu = _cpu_of_pytest(path.parents[1], "update", words="Complaint", **suite)
        assert path.read_text().count("Complaint") == tests and "Ticket" not in path.read_text()
        return cpu

    with upstream() as provider:
        url = f"http://127.0.0.1:{provider.port}/v1/chat/completions"
        few, many = update(20, url), update(200, url)
    yield Figure("CPU for updating 200 tests that share a file, against 20", many, few, "s", 12)


def renamed_module():
    def move(tests):
        # Nothing listens there, so a live call would fail its test.
        url, folder = "http://127.0.0.1:9/v1/chat/completions", Path(f"{tests}/recordings")
        for number in range(tests):
            name = f"test_ticket[{number}]"
            owner = Owner(runner="pytest", file="../../test_old.py", test=name)
            path = folder / "test_old" / f"{name}.json"
            write_recording(path, [_old_step(url, number)], Settings(), owner=owner)
        suite = {"path": None, "tests": tests, "url": url}
        cpu = _cpu_of_pytest(folder.parent, "update", words="Ticket", **suite)
        assert os.listdir(folder) == ["test_new"] and len(os.listdir(folder / "test_new")) == tests
        return cpu

    few, many = move(200), move(2000)
    yield Figure("CPU for a renamed module of 2,000 recordings, against 200", many, few, "s", 12)


def _embed(server, url, calls):
    for call in range(calls):
        texts = [f"Passage {call}.{number}" for number in range(_EMBEDDINGS // calls)]
        body = {"model": "text-embedding-3-small", "input": texts, "encoding_format": "float"}
        server.call(f"{url}/v1/embeddings", traffic.encoded(body))


def _vectors_in(exchanges):
    answers = (json.loads(exchange.response_body) for exchange in exchanges)
    return sum(len(each["embedding"]) == 1536 for answer in answers for each in answer["data"])


def embeddings():
    with upstream() as provider:
        origin = f"http://127.0.0.1:{provider.port}"
        for calls, how in ((1, "in one batch"), (200, "in 200 calls")):
            what = f"peak memory for 2,000 embeddings {how}"
            with tracer("record", "--db", f"{calls}.db") as server:
                _embed(server, origin, calls)
                peak = server.peak_mb()
            with open_store(f"{calls}.db") as store:
                assert _vectors_in(step.exchange for step in store.steps("last")) == _EMBEDDINGS
            yield Figure(f"{what}, under `record`", peak, 300, "MB", 1)
            with tracer("serve", "--upstream", origin) as server:
                id = server.control("sessions", recording=f"{calls}.json", mode="record")["id"]
                _embed(server, f"/_session/{id}", calls)
                assert server.control(f"sessions/{id}/finish", passed=True)["ok"]
                peak = server.peak_mb()
            assert _vectors_in(read_file(Path(f"recordings/{calls}.json"))) == _EMBEDDINGS
            yield Figure(f"{what}, in a test session", peak, 300, "MB", 1)
