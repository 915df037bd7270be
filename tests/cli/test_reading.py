import json

import pytest

from tests.support.traffic import chat, exchange, user, weather_loop

STABLE_KEYS = """id session session_id thread_id run_id parent_id retry_of method url http_status
provider protocol streamed status model messages tools text reasoning refusal tool_calls
finish_reason raw_finish_reason usage error cost first_token_ms duration_ms"""


def test_list_and_show(tracer):
    tracer.load(*weather_loop())
    assert "get_city_code → get_weather" in tracer("list").stdout
    assert json.loads(tracer("list", "--json").stdout)[0]["id"] == "r1"
    for ref in ("last", "traffic", "s1", "t1", "r1"):
        shown = tracer("show", ref).stdout
        assert shown.count("What is the weather in Paris?") == 1
        assert '→ get_weather({"code": "PAR"})\n  ← sunny' in shown
    assert "get_city_code" not in tracer("show", "e3").stdout


def test_export_has_the_stable_keys_for_decoded_and_raw_traffic(tracer):
    tracer.load(weather_loop()[0], exchange(b"", url="https://llm.test/v1/models", method="GET"))
    call, listing = tracer.exported()
    assert set(STABLE_KEYS.split()) <= call.keys() & listing.keys()
    assert (call["tool_calls"][0]["args"], listing["protocol"]) == ({"city": "Paris"}, None)


def test_recorded_text_cannot_steer_the_terminal(tracer):
    tracer.load(chat([user("\x1b]0;owned\x07[bold]hi")], "\x1b[2J\x9b\ud800"))
    for output in (tracer("show", "last").stdout, tracer("list").stdout):
        assert "[bold]hi" in output and not set(output) & set("\x1b\x07\x9b")


def test_mistakes_say_what_to_do(tracer):
    assert "tracer record" in tracer("list", code=1).stderr
    tracer.load(*weather_loop())
    assert "tracer list" in tracer("show", "r9", code=1).stderr
    assert "Put -- before" in tracer("record", "python", "agent.py", code=2).stderr


@pytest.mark.parametrize("command", ["replay a.json --speed nan", "prune --older-than nan"])
def test_nan_is_no_number(tracer, command):
    assert "nan is not a number" in tracer(*command.split(), code=2).stderr


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("replay last sh agent.sh", "put -- before it"),
        ("record python -u agent.py", "put -- before it"),
        ("replay recordings/gone.json", "gone.json: No such file"),
        ("replay recordings/tracer.db", "Name it with --db"),
        ("replay recordings -- true", "recordings holds no recording"),
        ("import out.jsonl", "Export as `har`"),
    ],
)
def test_a_newcomers_slip_is_named(tracer, command, said):
    tracer.load(*weather_loop())
    tracer("export", "--format", "jsonl", "-o", "out.jsonl")
    assert said in tracer(*command.split(), code=2 if "-u" in command else 1).stderr


def test_git_sees_recordings_but_not_the_database(tracer, tool):
    tracer.load(*weather_loop())
    tracer("export", "--format", "recording", "-o", "recordings/a.json")
    tracer.run("init", "-q", program=[tool("git")])
    status = tracer.run("status", "--porcelain", "-uall", "recordings", program=["git"])
    assert status.stdout == "?? recordings/a.json\n"
