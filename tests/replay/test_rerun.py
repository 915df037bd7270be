import json
import shlex
import signal
import subprocess
import sys
import threading

import pytest

from tests.support import agents
from tests.support.commands import TRACER, eventually
from tests.support.provider import weather
from tests.support.traffic import as_bytes, completion, streamed
from tracer import Text, decode
from tracer.formats.recording.write import write_recording
from tracer.settings import Settings


def record(tracer, provider, api="chat"):
    agents.run_at(provider.url, api)
    write_recording(tracer.folder / "tests/w.json", [*map(decode, provider.exchanges)], Settings())
    provider.requests.clear()


@pytest.fixture
def recorded(tracer, provider):
    record(tracer, provider)
    return tracer


def rerun(tracer, *args, code=0):
    return json.loads(tracer("rerun", "tests", "--json", *args, code=code).stdout)


def variants(tracer):
    return tracer.sql("select count(*) from exchanges where relation = 'variant'")[0][0]


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_the_requests_are_changed_and_the_answers_stored(tracer, provider, api):
    record(tracer, provider, api)
    tracer.write("prompt.txt", "\ufeffBe brief.\r\nVery.\r\n  \r\n")
    changes = "--model", "other", "--system", "prompt.txt", "--replace", "weather in", "sky over"
    found = rerun(tracer, *changes, "--jobs", 3)
    assert (found["same"], found["share_same"], variants(tracer)) == (3, 1, 3)
    for sent in map(decode, provider.exchanges[3:]):
        prompt, question = sent.request.messages[:2]
        assert (sent.request.model, prompt.role, prompt.text) == (
            "other",
            "system",
            "Be brief.\nVery.",
        )
        assert "sky over" in question.text and not sent.request.previous_response_id
    assert rerun(tracer)["answered"] == 3


def test_an_empty_file_of_a_prompt_is_pointed_out(recorded):
    recorded.write("prompt.txt", "\n")
    assert "without a system prompt" in recorded("rerun", "tests", "--system", "prompt.txt").stderr


def test_another_protocol_and_the_rule_for_keys(recorded, provider):
    recorded.env = {"ANTHROPIC_API_KEY": "for-claude", "OPENAI_API_KEY": "for-gpt"}
    assert "No key is sent" in recorded("rerun", "tests").stderr
    assert rerun(recorded, "--protocol", "anthropic", "--upstream", provider.url)["same"] == 3
    keys = [
        (seen.headers["authorization"], seen.headers["x-api-key"]) for seen in provider.requests
    ]
    assert keys == [(None, None)] * 3 + [(None, "for-claude")] * 3


def test_repeats_tell_a_change_from_chance(recorded, provider):
    provider.will(as_bytes(completion("No.")))
    found = rerun(recorded, "--times", 3)
    assert [(s["changed"], s["differing"]) for s in found["steps"]] == [
        (False, 1),
        *[(False, 0)] * 2,
    ]
    assert found["before"]["input_tokens"] == 300 and found["after"]["input_tokens"] == 600
    provider.brain = lambda request: [Text(text="No.")]
    shown = recorded("rerun", "tests", "--times", 2, code=1).stdout
    assert "1 of 3 steps (33%)" in shown and "tools: get_weather → none (2 times)" in shown


def test_a_rate_limit_is_waited_out_but_a_wrong_key_is_not(recorded, provider):
    for _ in range(2):
        provider.will(b'{"error": "Slow"}', status=429, headers={"retry-after-ms": 5})
    assert rerun(recorded)["same"] == 3 and len(provider.requests) == 5
    provider.will(b'{"error": "Wrong key"}', status=401)
    assert rerun(recorded, code=2)["stopped"] == "Wrong key" and len(provider.requests) == 6


def test_max_cost_stops_before_it_is_passed(recorded, provider):
    found = rerun(recorded, "--model", "gpt-4o", "--max-cost", 0.0008, "--jobs", 3, code=2)
    assert (found["answered"], len(provider.requests)) == (2, 2) and "--max-cost" in found[
        "stopped"
    ]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--model", "unheard-of", "--max-cost", 1], "no known price"),
        (["--replace", "nowhere", "x"], "no request holds 'nowhere'"),
        (["--system", "utf16.txt"], "not UTF-8"),
        (["--system", "none.txt"], "No such file"),
        (["none.json"], "No such file"),
    ],
)
def test_trouble_exits_2_before_any_call(recorded, provider, args, message):
    recorded.write("utf16.txt", "Hi".encode("utf-16"))
    assert message in recorded("rerun", "tests", *args, code=2).stderr and not provider.requests


def test_ctrl_c_keeps_what_is_done(recorded, provider):
    provider.will(as_bytes(completion("No.")))
    provider.will([never := threading.Event(), streamed("late")])
    process = subprocess.Popen(
        [TRACER, "rerun", "tests"],
        cwd=recorded.folder,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    eventually(lambda: len(provider.requests) == 2)
    process.send_signal(signal.SIGINT)
    assert "2 steps unanswered: it was interrupted" in process.communicate(timeout=30)[0]
    never.set()
    assert (process.returncode, variants(recorded)) == (2, 1)


COUNTER = """
import json, os, sys, urllib.request
said = []
for _ in range(5):
    body = {"model": "m", "messages": [{"role": "user", "content": " ".join(["Go", *said])}]}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    reply = json.load(urllib.request.urlopen(url, json.dumps(body).encode()))
    said.append(reply["choices"][0]["message"]["content"])
sys.exit("bad" in said)
"""


@pytest.mark.slow
def test_bisect_finds_a_step_that_goes_wrong_only_now_and_then(tracer, provider):
    tracer.env = {"OPENAI_BASE_URL": f"{provider.url}/v1"}
    command, visits = ["--", sys.executable, "-S", "-c", COUNTER], []

    def brain(request):
        visits.append(step := len(request.messages[0].text.split()))
        return [Text(text="bad" if step == 4 and visits.count(4) % 2 == 0 else "good")]

    provider.brain = brain
    tracer.run("record", "-o", "c.json", *command)
    lines = tracer.run("bisect", "c.json", "--times", 2, *command).stdout.splitlines()
    assert (lines[1], lines[3]) == ("  assistant: good", "  assistant: bad")
    assert lines[-1] == "The command fails with the live answer at step 4"
    provider.brain = weather
    assert "No step decides it" in tracer.run("bisect", "c.json", *command, code=1).stdout
    provider.will(b'{"error": "Wrong key"}', status=401)
    assert "no answer: Wrong key" in tracer.run("bisect", "c.json", *command, code=2).stderr


def test_a_session_may_have_a_name_like_a_files(tracer, provider):
    agents.run_at(provider.url, "chat")
    tracer.load(*provider.exchanges, name="gpt-4.1")
    assert json.loads(tracer("rerun", "gpt-4.1", "--json").stdout)["same"] == 3


def test_a_suggested_command_works_on_the_same_database(recorded):
    recorded("import", "tests/w.json", "--db", "my other.db")
    said = recorded("resend", "e1", "--db", "my other.db").stderr
    words = shlex.split(said.partition("To compare: tracer ")[2])
    assert words == ["diff", "e1", "e4", "--db", "my other.db"]
    assert json.loads(recorded(*words, "--json").stdout)["same"] is True
