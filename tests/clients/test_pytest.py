"""The pytest plugin, in projects of its own and real pytest processes."""

import json

import pytest
import trustme

from tests.support.provider import Provider

ASYNC = ["-p", "asyncio", "-o", "asyncio_default_fixture_loop_scope=function"]
MANY_WAYS = """
import asyncio, os, subprocess, sys, uuid
from concurrent.futures import ThreadPoolExecutor
import pytest
from agent import ask

pytestmark = pytest.mark.tracer

@pytest.fixture(scope="session")
def base_url():
    return os.environ.get("OPENAI_BASE_URL", "https://llm.test/v1")

@pytest.fixture
def farewell():
    yield
    ask("Bye")

@pytest.mark.parametrize("text", ["a/b", "a:b", "plain"])
def test_parametrised(text, base_url):
    assert ask(text, base_url) == f"You said: {text}"

def test_threads():
    assert list(ThreadPoolExecutor(4).map(ask, "abcd")) == [f"You said: {c}" for c in "abcd"]

@pytest.mark.asyncio
async def test_async():
    assert await asyncio.to_thread(ask, "async") == "You said: async"

def test_subprocess():
    script = "import agent; print(agent.ask('child'))"
    assert b"You said: child" in subprocess.check_output([sys.executable, "-c", script])

def test_hard_coded_url():
    assert ask("fixed", os.environ["HARD_CODED"]) == "You said: fixed"

class TestInAClass:
    def test_fixture(self, tracer_recording, farewell):
        name = str(uuid.uuid4())
        assert ask(name) == f"You said: {name}"
        assert tracer_recording.exchanges[0].request.messages[0].text == name
        assert tracer_recording.runs[0].text == f"You said: {name}"
"""


@pytest.mark.slow
def test_recorded_once_a_suite_runs_offline_under_xdist(project, provider):
    project.write("test_ways.py", MANY_WAYS)
    assert "8 passed" in project.pytest("--tracer-mode=record", *ASYNC)
    assert len(files := project.files()) == 8 and "test_parametrised[plain].json" in files
    provider.stop()
    del project.env["OPENAI_BASE_URL"]
    project.env["HARD_CODED"] = "https://api.provider.test/v1"
    output = project.pytest(*ASYNC, "-p", "xdist", "-n", "2")
    assert "8 passed" in output and "tolerated a change of uuid" in output
    assert project.files() == files


STORY = """
import contextlib, os, pytest
from agent import ask

@pytest.mark.tracer
def test_same():
    ask("same")

@pytest.mark.tracer
def test_swallows():
    ask("first")
    with contextlib.suppress(OSError):
        ask(os.environ["WORD"])

@pytest.mark.tracer
def test_fewer():
    ask("kept")
    if os.environ["WORD"] == "sunny":
        ask("dropped")

@pytest.mark.tracer(allow_unused=True)
def test_fewer_allowed():
    if os.environ["WORD"] == "sunny":
        ask("optional")

@pytest.mark.tracer
def test_breaks():
    assert "sunny" in ask(os.environ["WORD"])
"""


@pytest.mark.slow
def test_a_change_goes_red_and_update_rewrites_only_what_changed_and_passed(project, provider):
    project.write("test_story.py", STORY)
    project.env["WORD"] = "sunny"
    project.pytest("--tracer-mode=update")
    before = project.files()
    provider.requests.clear()

    project.env["WORD"] = "hail"
    output = project.pytest(code=1)
    assert output.count("+ hail") == 1 and "2 tests missed: user message" in output
    output = project.pytest("--tb=short", code=1)
    assert "3 failed, 2 passed" in output and not provider.requests
    assert (
        "step 2 of 2 differs from recordings/test_story/test_swallows.json\n"
        "  user message\n  - sunny\n  + hail\n"
        "  Called at agent.py:7 in ask, from test_story.py:13 in test_swallows\n"
        "To record from this step on: pytest --tracer-mode=update"
    ) in output
    assert "test_fewer.json holds steps that were never requested" in output

    assert "1 failed, 4 passed" in project.pytest("--tracer-mode=update", code=1)
    after = project.files()
    assert {name for name in after if after[name] != before[name]} == {
        "test_swallows.json",
        "test_fewer.json",
    }
    assert len(provider.requests) == 2
    old, new = (json.loads(files["test_swallows.json"])["steps"] for files in (before, after))
    assert old[0] == new[0] and new[1]["answer"]["text"] == "You said: hail"


OPTIONS = """
import os, urllib.error, pytest
from agent import ask
from conftest import EARLY

@pytest.mark.tracer("shared.json", fault="1:429", volatile=r"job \\d+")
def test_options():
    assert os.environ["OPENAI_API_KEY"]
    with pytest.raises(urllib.error.HTTPError, match="429"):
        ask("job 2", EARLY)
    assert ask("job 2", EARLY) == "Started job 2"

@pytest.mark.tracer(repaet=True)
def test_misspelt():
    pass

def test_without_a_recording():
    assert ask("through", EARLY) == "You said: through"
"""


@pytest.mark.slow
def test_marker_options_and_a_client_built_at_import_time(project):
    request = {
        "url": "/v1/chat/completions",
        "body": {"model": "m", "messages": [{"role": "user", "content": "job 1"}]},
    }
    recording = json.dumps(
        {"version": 1, "steps": [{"request": request, "answer": {"text": "Started job 1"}}]}
    )
    for name in ("shared.json", "test_options/test_gone.json"):
        project.write(f"recordings/{name}", recording)
    project.write("conftest.py", "import os\nEARLY = os.getenv('TRACER_URL', '') + '/openai/v1'")
    project.write("test_options.py", OPTIONS)
    project.pytest_command += ["-o", "tracer_early=true"]
    output = project.pytest("-W", "error::DeprecationWarning", code=1)
    assert "2 passed, 1 error" in output and "repaet is not a known key" in output
    assert "test_gone" not in project.pytest("--tracer-unused", "test_options.py::test_options")
    listed = project.pytest("--tracer-unused")
    assert "recordings/test_options/test_gone.json" in listed and "shared.json" not in listed


def test_a_project_that_does_not_use_it_is_left_alone(project):
    project.write(
        "test_plain.py",
        """if True:
        import os, sys, pytest

        @pytest.mark.vcr
        def test_plain(pytestconfig):
            assert pytestconfig.pluginmanager.has_plugin("tracer")
            assert not {"mitmproxy", "datasette", "pydantic"} & set(sys.modules)
            assert "HTTPS_PROXY" not in os.environ
        """,
    )
    project.env["TRACER_COMMAND"] = "sh -c 'touch started'"
    output = project.pytest("-p", "recording", "--record-mode=none")
    assert not (project.folder / "started").exists()
    assert "1 passed" in output and "= tracer =" not in output


def test_updating_a_shared_file_keeps_the_other_tests_steps(project):
    test = '@pytest.mark.tracer("shared/all.json", allow_unused=True)\ndef test_{0}(): ask("{0}")\n'
    project.write(
        "test_two.py", "import pytest\nfrom agent import ask\n" + "".join(map(test.format, "ab"))
    )
    project.pytest("--tracer-mode=update")
    answers = {step["answer"]["text"] for step in json.loads(project.files()["all.json"])["steps"]}
    assert answers == {"You said: a", "You said: b"}


TRUST = """
import os, httpx, pytest

@pytest.mark.tracer
def test_a_page_may_call(tracer_recording):
    reply = httpx.options(tracer_recording.url, headers={"origin": "http://app.test"})
    assert reply.headers["access-control-allow-origin"] == "http://app.test"

@pytest.mark.tracer(ignore_host="127.0.0.1")
def test_the_users_own_roots_are_still_trusted():
    assert httpx.get(os.environ["TUNNELLED"]).json() == {"path": "/"}
"""


@pytest.mark.slow
def test_the_projects_origins_and_the_users_roots_hold_in_a_test(project):
    authority = trustme.CA()
    project.env["SSL_CERT_FILE"] = str(project.write("own.pem", authority.cert_pem.bytes()))
    project.write("tracer.toml", 'allow_origins = ["http://app.test"]')
    project.write("test_trust.py", TRUST)
    with Provider(authority.issue_cert("127.0.0.1")) as tunnelled:
        project.env["TUNNELLED"] = tunnelled.url
        assert "2 passed" in project.pytest()


UNTESTED = """
import os, urllib.request, pytest
from agent import ask

def fetch(path):
    return urllib.request.build_opener().open(os.environ["TOOL"] + path).read()

@pytest.mark.tracer(live_from=2)
def test_live_from():
    ask("one"), ask("two")

@pytest.mark.tracer(include_host=os.environ["TOOL"])
def test_include_host():
    assert b"/rates" in fetch("/rates")

@pytest.mark.tracer(block_network=True)
def test_block_network():
    ask("one"), fetch("/other")

@pytest.mark.parametrize("text", "ab")
@pytest.mark.tracer("both.json")
def test_shared(text):
    ask(text)
"""


@pytest.mark.slow
def test_live_from_hosts_a_shared_file_and_another_folder(project, provider):
    project.write("test_rest.py", UNTESTED)
    options = ["-o", "tracer_recordings=tapes"]
    with Provider() as tool:
        project.env["TOOL"] = tool.url
        project.pytest("--tracer-mode=record", *options)
        assert (project.folder / "tapes/test_rest/test_live_from.json").exists()
        provider.requests.clear()
        tool.requests.clear()
        output = project.pytest(*options, code=1)
        assert (
            "1 failed, 4 passed" in output and "/other is not recorded, and the network" in output
        )
        assert not (provider.requests or tool.requests)
        project.pytest("--tracer-mode=update", *options)
    assert [json.loads(seen.body)["messages"][0]["content"] for seen in provider.requests] == [
        "two"
    ]
