"""One server of an application, two workers of Playwright, and Chromium."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.clients.test_node import installed, project  # noqa: F401
from tests.support.projects import AGENT
from tests.support.provider import Provider, closed_port

pytestmark = pytest.mark.slow

APP = Path(__file__).with_name("app")
NODE = "node server.mjs"
UVICORN = f"{sys.executable} -m uvicorn server:asgi --port $PORT"
GUNICORN = f"{sys.executable} -m gunicorn server:wsgi --threads 2 --bind 127.0.0.1:$PORT"


def results_in(suite):
    for spec in suite.get("specs", []):
        yield from ((spec["title"], test) for test in spec["tests"])
    for inner in suite.get("suites", []):
        yield from results_in(inner)


@pytest.fixture
def run(project, tool):  # noqa: F811
    tracer = project.tracer
    shutil.copytree(APP, tracer.folder, dirs_exist_ok=True)
    tracer.write("agent.py", AGENT)
    tracer.env |= {"CHROMIUM": tool("chromium", "chromium-browser"), "APP": NODE}
    del tracer.env["TMPDIR"]  # That path is too long for Chromium's socket.

    def run(*args, code=0, **env):
        before = tracer.env
        tracer.env = before | {"PORT": str(closed_port()), "OTHER_SITE": run.other.url} | env
        command = [project.node, "node_modules/@playwright/test/cli.js", "test"]
        run.result = tracer.run(*args, program=command, code=code)
        tracer.env = before
        run.report = json.loads((tracer.folder / "report.json").read_text())
        return dict(results_in(run.report))

    with Provider() as run.other:
        run.project = project
        run.files = lambda: {p.name for p in tracer.folder.glob("recordings/*/*.json")}
        run.update = lambda *a, **env: run(*a, TRACER_MODE="update", OPENAI_API_KEY="test", **env)
        yield run


@pytest.mark.parametrize(
    "app, ways, args",
    [
        (NODE, "child", []),
        (UVICORN, "generator,pool,thread,child", []),
        (GUNICORN, "pool,thread", ["--grep-invert", "socket"]),
    ],
    ids=["vercel", "fastapi", "flask"],
)
def test_each_test_gets_its_own_answers_from_one_server(run, provider, app, ways, args):
    run.update(*args, APP=app, WAYS=ways)
    answers, calls = run.project.take_answers(), len(provider.requests)
    assert len(set(answers.values())) == len(answers) == calls - 1
    assert all(said.startswith("Answer ") for said in answers.values())
    assert run.files() == {"boot.json", *(f"{title}.json" for title in answers)}
    assert "wrote recordings/webServer/boot.json" in run.result.stderr

    run(*args, APP=app, WAYS=ways)
    assert run.project.take_answers() == answers
    assert len(provider.requests) == calls
    assert "Tracer" not in run.result.stderr
    assert len(run.other.requests) == 2
    assert not any("tracer" in str(seen.headers).lower() for seen in run.other.requests)
    run.project.wait_for_the_servers_to_end()


def test_a_miss_fails_its_test_and_is_attached(run, provider):
    run.update("-g", "at_once")
    calls = len(provider.requests)
    tests = run("-g", "at_once|known_to_fail", PROMPT="Hello", code=1)
    assert {test["status"] for test in tests.values()} == {"unexpected"}
    [result] = tests["at_once_left"]["results"]
    assert "step 1 of 1 differs" in result["error"]["message"]
    assert "tracer" in [each["name"] for each in result["attachments"]]
    assert "2 tests missed" in run.result.stderr

    run("-g", "at_once", GREETING="Other", code=1)
    assert "recordings/webServer/boot.json" in run.result.stdout + run.result.stderr
    assert len(provider.requests) == calls


def test_retries_projects_and_shards(run, provider):
    args = "-g", "flaky", "--retries=1"
    for shard in (1, 2):
        run.update(*args, f"--shard={shard}/2", PROJECTS="wide,narrow")
    assert run.files() == {"boot.json", "flaky[wide].json", "flaky[narrow].json"}
    calls = len(provider.requests)
    run(*args, PROJECTS="wide,narrow")
    assert (run.report["stats"]["flaky"], len(provider.requests)) == (2, calls)


def test_a_call_outside_the_tests_stays_offline(run, provider):
    run.update("-g", "by_request")
    calls = len(provider.requests)
    hook = """import { test } from "tracer-client/playwright";
    const body = '{"model":"m","messages":[{"role":"user","content":"Early"}]}';
    test.beforeAll(() => fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, { method: "POST", body }));
    test("late", () => {});"""  # noqa: E501
    run.project.tracer.write("hook.spec.ts", hook)
    run("hook", code=1)
    assert "outside any test" in run.report["errors"][0]["message"]
    assert len(provider.requests) == calls
