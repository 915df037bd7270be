"""Accepting, reviewing and summing up, through the sessions API."""

import difflib
import json
import uuid

import pytest

from tests.support import agents
from tests.support.refunds import assistant
from tests.support.traffic import ask, result, system, tool_schema, user
from tracer import Reasoning, Text

TOOLS = [tool_schema("lookup_order", id={"type": "integer"}), tool_schema("refund")]


def shop(served, mode, prompt="Careful.", question="Refund 7.", got="ok", body=None, **options):
    """Gives how each step was served, and the verdict."""
    served.provider.brain = assistant
    session = served.open(options.pop("file", served.file), mode, **options)
    messages, marks = [system(prompt), user(question)], []
    while True:
        sent = ask(*messages, **{"tools": TOOLS, **(body or {})})
        reply = served.client.post(f"{session.url}/openai/v1/chat/completions", json=sent)
        marks.append(reply.headers.get("x-tracer-replay", "live"))
        message = reply.json()["choices"][0]["message"] if reply.is_success else {}
        if not message.get("tool_calls"):
            return marks, session.finish(reply.is_success)
        messages += [message, result(message["tool_calls"][0]["id"], got)]


@pytest.fixture
def recorded(served):
    served.file = f"{uuid.uuid4().hex}.json"
    served.text = (served.folder / served.file).read_text
    shop(served, "update")
    served.provider.requests.clear()
    served.client.post("/_tracer/summary")
    return served


def described(text):
    return {"tools": [{**t, "function": {**t["function"], "description": text}} for t in TOOLS]}


@pytest.mark.parametrize(
    "change",
    [
        {"prompt": "Quick and careful."},
        {"question": "Please refund 7."},
        {"body": described("New")},
        {"body": {"temperature": 0.3}},
        {"body": {"tools": [*TOOLS, tool_schema("unused")]}},
    ],
)
def test_a_reworded_request_is_accepted_and_then_replays(recorded, change):
    marks, verdict = shop(recorded, "accept", **change)
    assert (marks, verdict["saved"], verdict["accepted"]) == (["accepted"] * 3, True, 3)
    marks, verdict = shop(recorded, "replay", **change)
    assert (marks, verdict["ok"], verdict["accepted"]) == (["accepted"] * 3, True, 3)
    assert not shop(recorded, "accept", **change)[1]["saved"]
    assert shop(recorded, "replay")[0] == ["miss"] and not recorded.provider.requests


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"got": "gone"}, "the result of lookup_order(id=7) has changed"),
        ({"body": {"model": "other"}}, "the model has changed"),
        ({"body": {"tools": TOOLS[1:]}}, "the answer calls lookup_order, which has changed"),
        ({"body": {"tools": [tool_schema("lookup_order", id={"type": "string"})]}}, "calls lookup"),
        ({"body": {"tool_choice": "none"}}, "another form of answer"),
        ({"body": {"response_format": {"type": "json_object"}}}, "another form of answer"),
        ({"prompt": "New", "exact": True}, "`exact` refuses"),
    ],
)
def test_accept_refuses_what_the_answer_depends_on(recorded, change, why):
    before = recorded.text()
    verdict = shop(recorded, "accept", **change)[1]
    assert why in verdict["failure"] and recorded.text() == before
    assert not recorded.provider.requests


def test_accept_refuses_where_two_steps_could_be_meant(served):
    served.write("two.json", ("Sum up A", "a"), ("Sum up B", "b"))
    session = served.open("two.json", "accept")
    assert "step 1 of 2 and step 2 of 2 could both be meant" in session.ask("Sum A").text
    session = served.open("two.json", "accept")
    answers = [session.ask(text, seed=1).json() for text in ("Sum up B", "Sum up A")]
    assert [each["choices"][0]["message"]["content"] for each in answers] == ["b", "a"]


def test_an_accepted_answer_gets_the_names_of_this_run(served):
    old, new = uuid.uuid4(), uuid.uuid4()
    served.write("ids.json", (f"Find {old}", f"Here is {old}"))
    assert served.run("ids.json", "accept", [f"Look for {new}"])[0] == [f"Here is {new}"]
    assert served.run("ids.json", "replay", [f"Look for {old}"])[0] == [f"Here is {old}"]


def test_exact_refuses_an_accepted_step_and_an_update_asks_again(recorded):
    shop(recorded, "accept", "Careful!")
    assert (
        shop(recorded, "replay", "Careful!", exact=True)[1]["differences"][0]["kind"] == "accepted"
    )
    assert shop(recorded, "update", "Careful!")[0] == ["live"] * 3
    assert shop(recorded, "replay", "Careful!", exact=True)[0] == ["exact"] * 3


def test_changed_behaviour_is_told_and_may_keep_the_file(recorded):
    before = recorded.text()
    verdict = shop(recorded, "update", "Be quick.", keep_behaviour=True)[1]
    assert "amount 20 → 999" in verdict["failure"] and recorded.text() == before
    verdict = shop(recorded, "update", "Be quick.")[1]
    assert verdict["saved"] and verdict["behaviour"] == [
        {"step": 1, "what": "tools:", "old": "lookup_order, refund", "new": "refund"},
        {"step": 1, "what": "refund: amount", "old": "20", "new": "999"},
    ]
    assert verdict["spent"]["calls"] == 2 and verdict["spent"]["cost"] == pytest.approx(0.0007)


def test_one_cause_is_told_once(recorded):
    for number in range(10):
        shop(recorded, "replay", "Care\x1b[2Jless.", test=f"t{number}")
    shop(recorded, "replay", got="gone", test="alone")
    told = recorded.client.post("/_tracer/summary").json()
    assert told["explained"] == [f"t{number}" for number in range(10)]
    assert told["text"].splitlines()[:5] == [
        "10 tests missed: system prompt",
        "  - Careful.",
        "  + Care\\x1b[2Jless.",
        "  in t0, t1, t2, t3, t4, t5, t6, t7, t8, t9",
        "1 test missed: result of lookup_order(id=7)",
    ]
    assert recorded.client.post("/_tracer/summary").json() == {"text": "", "explained": []}


def test_only_the_changed_word_changes_in_the_file(recorded):
    before = recorded.text().splitlines()
    assert shop(recorded, "update", "Thorough.")[1]["notes"][-1].endswith(": wording only")
    changed = [d for d in difflib.ndiff(before, recorded.text().splitlines()) if d[0] in "+-"]
    assert len(changed) == 2 and "Careful." in changed[0] and "Thorough." in changed[1]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
@pytest.mark.slow
def test_steps_that_say_the_same_keep_their_lines_and_still_replay(served, api, stream):
    file, weather = served.folder / f"steady-{api}-{stream}.json", served.provider.brain

    def run(mode, last=None):
        def brain(request):
            [part] = weather(request)
            thought = Reasoning(text="Hm.", signature=uuid.uuid4().hex)
            signed = [thought] if api != "chat" else []
            return [*signed, Text(text=last) if last and isinstance(part, Text) else part]

        served.provider.brain = brain
        session = served.open(file.name, mode, upstream=served.provider.url, env={})
        said = agents.run_at(session.url, api, stream=stream)
        verdict = session.finish()
        assert verdict["ok"], verdict
        return said, verdict["saved"]

    run("record")
    before = file.read_text()
    assert not run("record")[1] and file.read_text() == before
    assert run("record", "Other words.")[1]
    old, new = (json.loads(text)["steps"] for text in (before, file.read_text()))
    assert old[:2] == new[:2] and old[2] != new[2]
    assert run("replay")[0] == "Other words."
