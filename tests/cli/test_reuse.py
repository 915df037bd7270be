"""`record --reuse` pays for each answer once."""

import json
import shutil
import sys
import time
from itertools import count

import pytest

from tests.support.commands import ROOT
from tests.support.provider import HANG_UP
from tracer import Text

SCRIPT = """
import json, os, sys, urllib.request, uuid

def post(path, body):
    with urllib.request.urlopen(os.environ["HARD_CODED"] + path, json.dumps(body).encode()) as reply:
        return json.load(reply)

messages, previous = [], None
for word in sys.argv[1:]:
    if word == "crash":
        sys.exit(3)
    if word == "pay":
        post("/../pay", {})
        continue
    if word == "anew":
        messages = []
        continue
    text = word.replace("UUID", str(own := uuid.uuid4()))
    if word.startswith("r:"):
        said = post("/responses", {"model": "gpt-4o", "input": text, "previous_response_id": previous})
        previous, text = said["id"], said["output"][0]["content"][0]["text"]
        first = globals().get("first", own)
        print(text.replace(str(first), "MINE"))
        continue
    messages.append({"role": "user", "content": text})
    messages.append(post("/chat/completions", {"model": "gpt-4o", "messages": messages})["choices"][0]["message"])
    print(messages[-1]["content"].replace(str(own), "MINE"))
"""  # noqa: E501


@pytest.fixture
def loop(project, provider):
    numbers = count(1)
    provider.brain = lambda request: [Text(text=f"{next(numbers)}:{request.messages[0].text}")]
    project.write("loop.py", SCRIPT)

    def run(words, *flags, code=0):
        before, command = len(provider.requests), [sys.executable, "loop.py", *words.split()]
        result = project.run("record", "--reuse", *flags, "--", *command, code=code)
        run.said = result.stderr
        return result.stdout.split(), len(provider.requests) - before

    return run


def test_a_script_that_crashes_pays_for_each_step_once(loop):
    assert loop("a b crash", code=3) == (["1:a", "2:a"], 2)
    assert loop("crash", code=3) == ([], 0)
    assert loop("a b pay c") == (["1:a", "2:a", "3:a"], 2)
    assert (
        "Reused 2 calls, which saved $0.000700. Paid for 1 call, which cost $0.000350." in loop.said
    )
    assert loop("a b pay c") == (["1:a", "2:a", "3:a"], 1)
    assert loop("a x c") == (["1:a", "4:a", "5:a"], 2)
    assert loop("a b c") == (["1:a", "2:a", "3:a"], 0)


def test_equal_requests_get_different_answers_in_a_steady_order(loop):
    assert loop("a anew a") == (["1:a", "2:a"], 2)
    assert loop("a anew a anew a") == (["1:a", "2:a", "3:a"], 1)
    assert loop("a anew a anew a") == (["1:a", "2:a", "3:a"], 0)


def test_asking_again_and_the_age_of_an_answer(loop, project):
    loop("a b")
    assert loop("a b", "--live-from", 2) == (["1:a", "3:a"], 1)
    time.sleep(0.2)
    assert loop("a b", "--max-age", "1h") == (["1:a", "3:a"], 0)
    assert loop("a b", "--max-age", "0.1s") == (["4:a", "5:a"], 2)
    assert "a unit" in project("record", "--reuse", "--max-age", "5", code=2).stderr
    assert "go with --reuse" in project("record", "--live-from", "1", code=2).stderr


def test_errors_and_cut_answers_are_not_reused(loop, provider):
    provider.will(b'{"error": {"message": "Busy"}}', status=429)
    loop("a", code=1)
    provider.will([b'{"choices": [', HANG_UP], headers={"content-type": "application/json"})
    assert loop("a", code=1) == ([], 1)
    assert loop("a") == (["1:a"], 1)


@pytest.mark.parametrize("words", ["id=UUID", "r:id=UUID r:b"])
def test_an_answer_gets_this_runs_uuid(loop, words):
    first, _ = loop(words)
    assert all(said.endswith("MINE") for said in first)
    assert loop(words) == (first, 0) == loop(words)


def test_a_run_that_only_reuses_still_writes_its_file(loop, project):
    loop("a b")
    assert loop("a b", "-o", "out.json")[1] == 0
    steps = json.loads((project.folder / "out.json").read_text())["steps"]
    assert [step["answer"]["text"] for step in steps] == ["1:a", "2:a"]
    project("delete", "s1")
    assert loop("a")[1] == 1


@pytest.mark.parametrize("version", [1, 7])
def test_what_a_release_stored_is_reused(tracer, version):
    from tests.support import first_demo

    tracer.db.parent.mkdir()
    shutil.copy(ROOT / "tests" / "fixtures" / f"database-{version}.sqlite", tracer.db)
    shown, url = [], tracer.serve("record", "--reuse", "--upstream", "http://127.0.0.1:1").url
    first_demo.run(f"{url}/v1", first_demo.MODEL, shown.append)
    assert "sunny and 21 °C" in "".join(shown)
