"""A masked recording still replays, and tells one secret from another."""

import json

import httpx
import pytest

from tests.support.commands import Tracer
from tests.support.sessions import Served
from tests.support.traffic import ask, user
from tracer import Text


@pytest.fixture
def served(tracer, provider):
    return Served(tracer, provider)


def log_in(session, password, result=None):
    called = {"name": "login", "arguments": {"user": "ann", "password": password}}
    answer = httpx.post(f"{session.url}/_tracer/tools/call", json=called).json()
    if "call" in answer:
        returned = {"call": answer["call"], "result": result}
        httpx.post(f"{session.url}/_tracer/tools/return", json=returned)
    return answer.get("recorded", {}).get("result") or answer.get("miss")


def test_each_password_gets_its_own_result_here_and_elsewhere(served, tmp_path_factory):
    session = served.open("a.json", "update")
    log_in(session, "hunter2", "welcome"), log_in(session, "hunter3", "denied")
    assert session.finish()["saved"]
    text = (served.folder / "a.json").read_text()
    assert "hunter" not in text

    session = served.open("a.json")
    assert "password" in log_in(session, "wrong")
    assert [log_in(session, "hunter3"), log_in(session, "hunter2")] == ["denied", "welcome"]

    with Tracer(tmp_path_factory.mktemp("elsewhere")) as other:
        other.env["TRACER_HOME"] = str(other.folder / "home")
        other.write("recordings/a.json", text)
        session = Served(other, served.provider).open("a.json")
        assert [log_in(session, "hunter2"), log_in(session, "hunter3")] == ["welcome", "denied"]
        assert session.finish()["ok"]


def test_an_answer_gives_back_this_runs_secret_or_says_that_it_cannot(served):
    def run(mode, token):
        session = served.open("a.json", mode, secrets={"ACME_API_TOKEN": token})
        return session.say(f"Use {token}"), session.finish()

    run("update", "acme-7f3a9c")
    assert "acme-7f3a9c" not in (served.folder / "a.json").read_text()
    said, verdict = run("replay", "acme-11b2c3")
    assert (said, verdict["ok"]) == ("You said: Use acme-11b2c3", True)
    assert "was masked" not in str(verdict["notes"])

    served.provider.brain = lambda request: [Text(text="DB_PASSWORD=swordfish1")]
    for mode in ("update", "replay"):
        [said], verdict = served.run("b.json", mode, ["Make one up"])
        assert "A secret in 1 answer was masked" in str(verdict["notes"])
    assert said.startswith("DB_PASSWORD=[REDACTED:")


def test_a_secret_that_is_named_only_later_is_masked_from_the_start(served):
    texts = ["Try hunter2x", "DB_PASSWORD=hunter2x"]
    served.run("a.json", "update", texts)
    assert "hunter2x" not in (served.folder / "a.json").read_text()
    assert "hunter2x" not in json.dumps(served.tracer.exported())
    said, verdict = served.run("a.json", "replay", texts)
    assert said == [f"You said: {text}" for text in texts] and verdict["ok"]


def test_a_file_in_the_clear_replays_before_and_after_it_is_cleaned(served):
    step = {
        "request": {"url": "/v1/chat/completions", "body": ask(user("DB_PASSWORD=hunter2"))},
        "answer": {"text": "It is hunter2."},
    }
    file = served.tracer.write("recordings/a.json", json.dumps({"version": 1, "steps": [step]}))
    for code in (1, 0):
        said, verdict = served.run("a.json", "replay", ["DB_PASSWORD=hunter2"])
        assert said == ["It is hunter2."] and verdict["ok"]
        served.tracer("redact", "--check", code=code)
        served.tracer("redact")
    assert "hunter2" not in file.read_text()


def test_a_secret_inside_another_is_given_back_here_and_elsewhere(served, tmp_path_factory):
    served.provider.brain = lambda request: [Text(text="DB_PASSWORD=radiance")]
    texts = ["Try these passwords: mellon,radiance"]
    served.run("a.json", "update", texts)
    text = (served.folder / "a.json").read_text()
    assert "mellon" not in text and "radiance" not in text
    assert served.run("a.json", "replay", texts)[0] == ["DB_PASSWORD=radiance"]
    with Tracer(tmp_path_factory.mktemp("elsewhere")) as other:
        other.env["TRACER_HOME"] = str(other.folder / "home")
        other.write("recordings/a.json", text)
        said, _ = Served(other, served.provider).run("a.json", "replay", texts)
        assert said == ["DB_PASSWORD=radiance"]
