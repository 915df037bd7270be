import json

import pytest

from tests.support import corpus
from tests.support.commands import ROOT
from tests.support.traffic import (
    RESPONSES,
    ask,
    calls,
    completion,
    exchange,
    long_loop,
    result,
    said,
    system,
    tool_schema,
    user,
)  # fmt: skip
from tracer.store.wire import Wire

PAGE = "word " * 800
READ = calls(("call_r3ad0001", "read", "{}"))
NOTE = calls(("call_n0te0002", "note", "{}"))
OPENING = [system("s" * 400), user("u" * 200)]
SECOND = [*OPENING, READ, result("call_r3ad0001", PAGE)]
THIRD = [*SECOND, NOTE, result("call_n0te0002", "kept")]
TOOLS = [tool_schema(name) for name in ("read", "note", "idle")]


def billed(messages, answer, sent, cached=0, model="gpt-4o"):
    usage = {"prompt_tokens": sent, "completion_tokens": 50}
    usage["prompt_tokens_details"] = {"cached_tokens": cached}
    body = completion(answer) | {"usage": usage if sent else None, "model": model}
    return exchange(ask(*messages, tools=TOOLS, model=model), body)


def loop(cached=0, last=THIRD, **options):
    return [
        billed(OPENING, READ, 200, **options),
        billed(SECOND, NOTE, 1200, **options),
        billed(last, "Done.", 1210, cached, **options),
    ]


def contexts(tracer, *exchanges):
    tracer.load(*exchanges)
    return json.loads(tracer("show", "last", "--context", "--json").stdout)["runs"]


def test_shares_add_up_to_the_reported_input(tracer):
    [context] = contexts(tracer, *loop(cached=1200))
    assert [sum(step["sources"].values()) for step in context["steps"]] == [200, 1200, 1210]
    assert context["steps"][2]["sources"] == pytest.approx(
        {"system prompt": 100, "tool definitions": 60, "user text": 50, "answers": 11}
        | {"read results": 985, "note results": 5},
        abs=6,
    )
    assert (context["tokens"], context["cached_tokens"]) == (2610, 1200)
    [idle] = context["unused_tools"]
    assert (idle["name"], idle["times_sent"]) == ("idle", 3)


@pytest.mark.parametrize(("cached", "rate"), [(0, 2.5), (1210, 1.25)])
def test_resending_costs_the_rate_at_which_it_was_read(tracer, cached, rate):
    page = contexts(tracer, *loop(cached))[0]["largest"][0]
    assert (page["source"], page["step"], page["times_sent"]) == ("read results", "e2", 2)
    assert page["resend_cost"] == pytest.approx(page["resent_tokens"] * rate / 1e6, rel=0.01)


def test_own_prices_count_and_no_price_is_unknown(tracer):
    assert contexts(tracer, *loop(model="mine"))[0]["largest"][0]["resend_cost"] is None
    tracer.write("tracer.toml", "[prices]\nmine = { input = 10, output = 90 }")
    tracer("reindex")
    [context] = json.loads(tracer("show", "r1", "--context", "--json").stdout)["runs"]
    assert context["largest"][0]["resend_cost"] == pytest.approx(0.01, rel=0.02)


def test_what_was_cut_from_the_history_is_no_longer_counted(tracer):
    trimmed = [*OPENING, READ, result("call_r3ad0001", "[cut]"), *THIRD[-2:]]
    [context] = contexts(tracer, *loop(last=trimmed))
    sent = {item["text"][:4]: item["times_sent"] for item in context["largest"]}
    assert (sent["word"], sent["uuuu"], sent["ssss"]) == (1, 3, 3)
    shares = context["steps"][2]["sources"]
    assert shares["read results"] < shares["user text"] / 8


def test_a_result_finds_its_tool_where_the_client_made_up_the_id(tracer):
    [context] = contexts(
        tracer, billed(OPENING, calls(("", "read", "{}")), 200), billed(SECOND, "Done.", 1200)
    )
    assert context["sources"][0]["source"] == "read results"


@pytest.mark.parametrize("size", [0, 4, 1600, 8000])
def test_a_changed_system_prompt_is_weighed_anew(tracer, size):
    prompt = [system("t" * size)] if size else []
    shares = contexts(tracer, *loop(last=[*prompt, *THIRD[1:]]))[0]["steps"][2]["sources"]
    assert shares.get("system prompt", 0) / shares["read results"] == pytest.approx(
        size / len(PAGE), abs=0.02
    )


def test_a_failed_attempt_is_estimated_and_costs_nothing(tracer):
    first, second, third = loop()
    failed = exchange(ask(*THIRD, tools=TOOLS), {"error": {"message": "Slow"}}, http_status=429)
    [context] = contexts(tracer, first, second, failed, third)
    assert [step["reported"] for step in context["steps"]] == [True, True, False, True]
    assert context["steps"][2]["tokens"] == pytest.approx(1210, rel=0.02)
    page = context["largest"][0]
    assert (page["times_sent"], page["cost_is_floor"]) == (3, False)
    assert page["resend_cost"] == pytest.approx(0.0025, rel=0.02)
    assert "For 1 step none was reported" in tracer("show", "r1", "--context").stdout


def test_a_later_turn_counts_the_turns_before_it(tracer):
    later = billed([*THIRD, said("Done."), user("More?")], "No.", 1220)
    assert contexts(tracer, *loop(), later)[1]["sources"][0]["source"] == "read results"


@pytest.mark.parametrize("echoed", [False, True])
def test_reasoning_counts_only_where_the_client_sends_it_back(tracer, echoed):
    history, steps = [user("u" * 400)], []
    for number in range(4):
        call = calls((f"call_a{number}b", "read", "{}"))
        thought = call | {"reasoning_content": f"{number}" * 4000}
        steps.append(billed(history, thought, 0))
        history = [*history, thought if echoed else call, result(f"call_a{number}b", "ok")]
    answers = contexts(tracer, *steps)[0]["steps"][3]["sources"]["answers"]
    assert answers == pytest.approx(3000 * echoed + 18, abs=3)


def test_history_that_the_provider_holds(tracer):
    def turn(number, items, sent):
        call = {"type": "function_call", "call_id": f"c{number}x", "name": "read", "arguments": ""}
        usage = {"input_tokens": sent, "output_tokens": 5}
        asked = {"model": "gpt-4o", "input": items, "previous_response_id": f"resp_{number - 1}"}
        answer = {"id": f"resp_{number}", "status": "completed", "output": [call], "usage": usage}
        return exchange(asked, answer, RESPONSES)

    output = {"type": "function_call_output", "call_id": "c1x", "output": PAGE}
    [context] = contexts(tracer, turn(1, "u" * 200, 5054), turn(2, [output], 6064))
    assert context["steps"][1]["sources"] == pytest.approx(
        {
            "held or added by the provider": 5000,
            "user text": 54,
            "read results": 1004,
            "answers": 6,
        },
        abs=3,
    )


def test_a_long_run_does_not_read_each_request(tracer, monkeypatch):
    tracer.load(*long_loop(30))
    read, original = [], Wire.read
    monkeypatch.setattr(Wire, "read", lambda wire, n: read.append(n) or original(wire, n))
    output = tracer("show", "r1", "--context").stdout
    assert set(read) == {1}
    assert "Shares are estimates" in output and "--full shows all" in output and "×30" in output
    assert "29 e29" in tracer("show", "r1", "--context", "--full").stdout


def test_a_recording_file_and_a_session_with_no_run(tracer):
    shown = tracer("show", ROOT / "tests" / "fixtures" / "recording-1.json", "--context").stdout
    assert "get_weather results" in shown and not tracer.db.exists()
    tracer.load(exchange({"model": "m", "input": "Hi"}, url="https://llm.test/v1/embeddings"))
    assert "has no run" in tracer("show", "last", "--context", code=1).output


@corpus.needs_corpus
@pytest.mark.parametrize("group", corpus.GROUPS)
def test_real_traffic_adds_up(tracer, group):
    for path in corpus.files(group):
        for context in json.loads(tracer("show", path, "--context", "--json").stdout)["runs"]:
            assert all(sum(step["sources"].values()) == step["tokens"] for step in context["steps"])
            assert all(item["times_sent"] <= len(context["steps"]) for item in context["largest"])
