"""pytest, with one server that a fixture starts for all of xdist's workers."""

import json
import shutil
from itertools import count

import pytest

from tests.browser_tests.test_playwright import APP
from tests.support.projects import as_project
from tests.support.provider import Provider, closed_port
from tracer import Text

pytestmark = pytest.mark.slow

TESTS = """
import json, os, socket, subprocess, sys, time
from pathlib import Path
import httpx, pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.tracer
PORT = os.environ["PORT"]

def wait(until):
    deadline = time.time() + 90
    while not until():
        assert time.time() < deadline
        time.sleep(0.05)

def is_up():
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(PORT))) == 0

@pytest.fixture(scope="session")
def app(worker_id):
    command = [sys.executable, "-m", "uvicorn", "server:asgi", "--port", PORT]
    server = subprocess.Popen(command) if worker_id == "gw0" else None
    wait(is_up)
    yield f"http://localhost:{PORT}"
    Path(f"{PORT}.{worker_id}").touch()
    if server:
        wait(Path(f"{PORT}.gw1").exists)
        server.kill()

@pytest.fixture(scope="session")
def browser_type_launch_args():
    return {"executable_path": os.environ["CHROMIUM"]}

@pytest.fixture
def note(request):
    def note(said):
        with open("answers.jsonl", "a") as log:
            print(json.dumps([request.node.name, said]), file=log)
    return note

@pytest.mark.parametrize("n", range(4))
def test_page(app, page, note, n):
    page.goto(app)
    page.evaluate("(url) => fetch(url, { mode: 'no-cors' }).then(() => {})", os.environ["OTHER_SITE"])
    page.get_by_label("Message").fill("Hi")
    page.get_by_text("Send").click()
    expect(page.locator("output")).to_contain_text("Done.", timeout=20_000)
    note(page.locator("output").text_content())

@pytest.mark.parametrize("n", range(4))
def test_client(app, note, n):
    httpx.get(os.environ["OTHER_SITE"])
    note(httpx.post(f"{app}/chat", content="Hi", timeout=20).text)
"""  # noqa: E501


def test_a_browser_and_a_plain_client_name_their_test(tracer, provider, tool):
    project, numbers = as_project(tracer, provider, python=None), count()
    provider.brain = lambda request: [Text(text=f"Answer {next(numbers)}.")]
    shutil.copytree(APP, tracer.folder, dirs_exist_ok=True)
    tracer.write("test_chat.py", TESTS)
    plugins = "xdist", "pytest_playwright.pytest_playwright"

    def run(*args, **env):
        tracer.env |= {"PORT": str(closed_port()), "OTHER_SITE": other.url, **env}
        project.pytest(*(f"-p{name}" for name in plugins), "-n2", *args)
        lines = (log := tracer.folder / "answers.jsonl").read_text().splitlines()
        log.unlink()
        return dict(map(json.loads, lines))

    with Provider() as other:
        tracer.env["CHROMIUM"] = tool("chromium", "chromium-browser")
        answers = run("--tracer-mode=update", OPENAI_API_KEY="test")
        assert len(set(answers.values())) == 8
        assert len(project.files()) == 9 == len(provider.requests)
        assert run(OPENAI_API_KEY="") == answers
    assert len(provider.requests) == 9
    assert len(other.requests) == 16
    assert not any("tracer" in str(seen.headers).lower() for seen in other.requests)
