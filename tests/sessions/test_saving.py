"""After a passing run that writes, the same tests pass in replay. And no run destroys a file."""

import json
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import httpx
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.support.provider import Provider, closed_port
from tests.support.sessions import Served
from tests.support.traffic import (
    CASSETTE_REQUEST,
    ask,
    completion,
    har,
    user,
    weather_loop,
)
from tracer import Text

FAULTS = ["429", "500:2", "overload", "disconnect:0", "error:0", "stall:60"]


@st.composite
def agent(draw):
    """What it asks, whether it retries, and the faults by step."""
    retries = draw(st.booleans())
    texts = draw(st.lists(st.sampled_from("abcd"), min_size=1, max_size=4, unique=not retries))
    steps = st.integers(1, len(texts))
    return texts, retries, draw(st.dictionaries(steps, st.sampled_from(FAULTS), max_size=2))


def play(served, name, mode, test, script, shared):
    """What the agent saw, and the verdict."""
    texts, retries, faults = script
    listed = [f"{number}:{kind}" for number, kind in faults.items()]
    session, seen = served.open(name, mode, fault=listed, test=test, shared=shared), []
    for number, text in enumerate(texts, 1):
        for attempt in range(3 if retries else 1):
            stalls = attempt == 0 and faults.get(number, "").startswith("stall")
            try:
                reply = session.ask(text, timeout=0.3 if stalls else 30)
            except httpx.TransportError as error:
                seen.append(type(error).__name__)
                continue
            seen.append(reply.json()["choices"] if reply.is_success else reply.status_code)
            if reply.is_success:
                break
    return seen, session.finish()


ONCE = st.tuples(st.sampled_from(["update", "record"]), st.lists(agent(), min_size=1, max_size=2))


@pytest.mark.slow
@given(st.lists(ONCE, min_size=1, max_size=2))
@example([("record", [("a", True, {}), ("b", True, {})])])
@example([("update", [("ab", False, {})]), ("update", [("abc", False, {2: "500"})])])
@example([("update", [("ab", True, {})]), ("update", [("abc", True, {2: "stall:60"})])])
@example([("update", [("ab", False, {})]), ("update", [("cab", False, {2: "429"})])])
def test_what_a_passing_run_wrote_replays_the_same(served, runs):
    served.provider.brain = lambda request: [Text(text=uuid.uuid1().hex[:8])]
    name, shared = f"{uuid.uuid4().hex}.json", any(len(agents) > 1 for _, agents in runs)
    for mode, agents in runs:
        ran = [play(served, name, mode, f"t{n}", each, shared) for n, each in enumerate(agents)]
        assert [verdict["failure"] for _, verdict in ran] == [None] * len(ran)
        calls = len(served.provider.requests)
        for n, (seen, verdict) in enumerate(ran):
            again, judged = play(served, name, "replay", f"t{n}", agents[n], shared)
            assert judged["ok"], judged["failure"]
            # With no change, the file keeps its own order, by which a replay counts the faults.
            assert again == seen or not verdict["saved"]
        assert len(served.provider.requests) == calls


RUNNERS = {"pytest": "test_chat.py", "node": "chat.test.js"}
TEST = st.tuples(
    st.sampled_from([*RUNNERS]), st.sampled_from(["one", "two"]), st.sampled_from("ab")
)
RUN = st.tuples(
    st.lists(TEST, min_size=1, max_size=3, unique=True),
    st.sampled_from(["update", "record"]),
    st.sampled_from([None, 500, 429, 401]),
)


@pytest.mark.slow
@given(st.lists(RUN, min_size=2, max_size=4), st.sets(TEST, max_size=2))
def test_no_outage_subset_or_prune_costs_another_test_its_answer(served, runs, deleted):
    """Two runners with two packages each keep their recordings in one folder."""

    def described(runner, package, test):
        file = served.tracer.write(f"{top}/{package}/{RUNNERS[runner]}", "")
        return {"file": str(file), "recording": f"{top}/{file.stem}/test_{test}.json"}

    def run(test, mode, text):
        file, recording = described(*test).values()
        known = {"runner": test[0], "test_file": file, "test": f"f::test_{test[2]}"}
        session = served.open(recording, mode, shared=False, **known)
        return session.ask(text).json().get("choices"), session.finish()

    top, answered = uuid.uuid4().hex, {}
    served.provider.brain = lambda request: [Text(text=uuid.uuid1().hex[:8])]
    for number, (tests, mode, outage) in enumerate(runs):
        for test in tests:
            if outage:
                served.provider.will(b'{"error": {"message": "No"}}', status=outage)
            answer, verdict = run(test, mode, text := f"{test} {number}")
            assert verdict["ok"] == (not outage or test not in answered)
            answered |= {} if outage else {test: (text, answer)}
    left = [
        test for tests, *_ in runs for test in tests if test[0] == "pytest" and test not in deleted
    ]
    files = [described("pytest", package, "")["file"] for package in ("one", "two")]
    survey = {"runner": "pytest", "folder": top, "known": files, "whole": True, "delete": True}
    served.client.post("/_tracer/orphans", json=survey | {"tests": [described(*t) for t in left]})
    for test, (text, answer) in answered.items():
        is_kept = test[0] == "node" or test not in deleted
        assert run(test, "replay", text)[0] == (answer if is_kept else None)


def test_a_stalled_call_whose_upstream_is_slower_than_the_client_is_written_once(served):
    served.provider.will([gate := threading.Event()])
    session = served.open("slow.json", "record", fault="1:stall:60")
    with pytest.raises(httpx.ReadTimeout):
        session.ask("a", timeout=1)
    gate.set()
    assert (session.say("a"), session.finish()["saved"]) == ("You said: a", True)
    assert served.answers_in("slow.json") == ["You said: a"]


def test_a_fault_on_a_step_that_never_came_fails_the_run(served):
    _, verdict = served.run("few.json", "record", "a", fault="2:429")
    assert not (verdict["ok"] or verdict["saved"]) and "no step 2" in verdict["failure"]


def test_sessions_of_two_servers_merge_into_one_file(served):
    servers = [served, Served(served.tracer, served.provider)]
    sessions = [servers[number % 2].open("merged.json", "update") for number in range(12)]
    said = [session.say(f"text {number}") for number, session in enumerate(sessions)]
    assert all(v["saved"] for v in ThreadPoolExecutor(12).map(lambda s: s.finish(), sessions))
    assert sorted(served.answers_in("merged.json")) == sorted(said)
    assert servers[1].server.stop() == 0


def test_with_no_owners_allow_unused_keeps_the_others_steps_and_replaces_its_own(served):
    served.write("loose.json", ("a", "old a"), ("b", "old b"))
    served.run("loose.json", "record", "b", allow_unused=True)
    assert served.answers_in("loose.json") == ["You said: b", "old a"]
    served.run("loose.json", "record", "b")
    assert served.answers_in("loose.json") == ["You said: b"]


def test_a_kept_step_keeps_its_date_behind_a_newer_one(served):
    path = served.write("dated.json", ("Today is 2025-03-04.", "Fine"))
    document = json.loads(path.read_text())
    document["steps"][0]["recorded_at"] = "2025-03-04T12:00:00Z"
    path.write_text(json.dumps(document))
    served.run("dated.json", "update", ["new"], allow_unused=True)
    today = f"Today is {datetime.now(UTC):%F}."
    assert served.run("dated.json", "replay", ["new", today])[0] == ["You said: new", "Fine"]


@pytest.mark.parametrize("mode", ["record", "update"])
def test_a_tools_own_call_that_the_file_holds_is_recorded_again(served, mode):
    def run(mode, text, **options):
        session = served.open(f"tool-{name}.json", mode, **options)
        httpx.get(f"{tool.url}/rates", proxy=session.env["HTTP_PROXY"]).raise_for_status()
        session.say(text)
        return session.finish()

    name = mode
    with Provider() as tool:
        run("record", "a", include_host=f"127.0.0.1:{tool.port}")
        assert run(mode, "b")["saved"]
    assert run("replay", "b")["served"] == 2


@pytest.mark.parametrize("included", [False, True])
def test_a_side_call_to_a_model_server_has_one_kind_before_and_after_a_model_call(served, included):
    def run(mode, **options):
        session = served.open("health.json", mode, **options)
        with httpx.Client(proxy=session.env["HTTP_PROXY"], base_url=local.url) as client:
            client.get("/.well-known/a").raise_for_status()
            client.post("/v1/chat/completions", json=ask(user("Hi"))).raise_for_status()
            client.get("/.well-known/b").raise_for_status()
        return session.finish()

    with Provider() as local:
        run("record", include_host=[f"127.0.0.1:{local.port}"] * included)
        local.requests.clear()
        verdict = run("replay")
    assert verdict["ok"] and (verdict["served"], len(local.requests)) == (
        (3, 0) if included else (1, 2)
    )


@pytest.mark.parametrize("name", ["cassette.yaml", "traffic.har"])
def test_another_kind_of_file_is_replayed_but_never_written(served, name):
    response = {
        "status": {"code": 200},
        "headers": {},
        "body": {"string": json.dumps(completion("Ho"))},
    }
    cassette = json.dumps({"interactions": [{"request": CASSETTE_REQUEST, "response": response}]})
    content = cassette if name.endswith("yaml") else har(weather_loop())
    path = served.tracer.write(f"recordings/{name}", content)
    for mode in ("update", "record"):
        _, verdict = served.run(name, mode, ["new"])
        assert not verdict["ok"] and "Name a .json file" in verdict["failure"]
    assert path.read_text() == content


def test_a_failed_test_writes_nothing_and_its_live_calls_are_in_the_database(served):
    before = served.write("paid.json", ("a", "old")).read_text()
    session = served.open("paid.json", "update", test="test_paid")
    assert [session.say(text) for text in "ab"] == ["old", "You said: b"]
    verdict = session.finish(passed=False)
    assert f"tracer show {verdict['kept']}" in verdict["failure"]
    assert (served.folder / "paid.json").read_text() == before
    rows = served.tracer.exported(verdict["kept"])
    assert [(row["text"], row["replayed"]) for row in rows] == [
        ("old", "exact"),
        ("You said: b", None),
    ]


CALL = """
import os, sys, urllib.request
try:
    body = b'{"model": "m", "messages": [{"role": "user", "content": "Hi"}]}'
    urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
except OSError:
    sys.exit(int(sys.argv[1]))
"""


@pytest.mark.parametrize(("code", "why"), [(3, "did not pass"), (0, "no upstream answered")])
@pytest.mark.slow
def test_with_the_provider_down_record_leaves_a_good_file(tracer, code, why):
    good = tracer.write("good.json", '{"version": 1, "steps": []}')
    tracer.env["OPENAI_BASE_URL"] = f"http://127.0.0.1:{closed_port()}/v1"
    command = ["--", sys.executable, "-c", CALL, code]
    said = tracer.run("record", "-o", "good.json", *command, code=code).stderr
    assert why in said and "The new calls are in s1" in said
    assert good.read_text() == '{"version": 1, "steps": []}'


def test_a_shared_file_is_played_and_merged_as_another_process_has_left_it(served):
    for test in "ab":
        served.run("edited.json", "update", [test], test=test, shared=True)
    assert served.run("edited.json", "replay", "a", test="a")[0] == ["You said: a"]
    session, path = served.open("edited.json", "update", test="c"), served.folder / "edited.json"
    session.say("c")
    path.write_text(path.read_text().replace('"text": "You said: a"', '"text": "You said: A"'))
    assert session.finish()["saved"]
    assert served.answers_in("edited.json") == ["You said: A", "You said: b", "You said: c"]
    assert served.run("edited.json", "replay", "a", test="a")[0] == ["You said: A"]


def test_a_secret_in_a_step_that_was_read_before_is_still_masked_in_the_later_ones(served):
    secret = "Zq81" + "kTw5vB7n" * 3
    served.run("secret.json", "update", ["a SLOT", f"b {secret}"], test="a", shared=True)
    assert served.run("secret.json", "replay", ["a SLOT", f"b {secret}"], test="a")[1]["ok"]
    path = served.folder / "secret.json"
    path.write_text(path.read_text().replace("SLOT", f"password={secret}"))
    for test in "bc":
        assert served.run("secret.json", "update", [test], test=test)[1]["saved"]
        assert secret not in path.read_text()


def test_an_orphan_of_the_same_name_does_not_hide_the_one_that_holds_the_calls(served):
    served.write("gone/test_it.json", ("other", "No."))
    served.write("gone/test_before.json", ("mine", "Yes."))
    orphans = ["gone/test_before.json", "gone/test_it.json"]
    said, verdict = served.run("here/test_it.json", "update", ["mine"], orphans=orphans)
    assert said == served.answers_in("here/test_it.json") == ["Yes."] and verdict["ok"]
    assert [path.name for path in (served.folder / "gone").iterdir()] == ["test_it.json"]


@pytest.mark.parametrize("allow_unused", [False, True])
@pytest.mark.parametrize("asked", [["same"], ["same", "mine"]])
def test_an_orphan_that_only_starts_alike_costs_no_answer(served, asked, allow_unused):
    served.write("gone/test_it.json", ("same", "Theirs."), ("other", "No."))
    served.write("gone/test_before.json", *((text, f"To {text}.") for text in asked))
    orphans = ["gone/test_before.json", "gone/test_it.json"]
    before = {answer for name in orphans for answer in served.answers_in(name)}
    said, verdict = served.run(
        "here/test_it.json", "update", asked, orphans=orphans, allow_unused=allow_unused
    )
    assert verdict["ok"] and said == served.answers_in("here/test_it.json")[: len(asked)]
    files = [name for name in (*orphans, "here/test_it.json") if (served.folder / name).exists()]
    assert before <= {answer for name in files for answer in served.answers_in(name)}
