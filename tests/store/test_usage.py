"""What the totals count, and when they are only a floor."""

import json

import pytest

from tests.support.traffic import (
    MESSAGES,
    NEW_YEAR,
    ask,
    calls,
    chat,
    exchange,
    result,
    sse,
    streamed,
    user,
)
from tracer import decode
from tracer.analysis.captions import compared_totals
from tracer.analysis.sources import compare_sources
from tracer.matching.library import Source
from tracer.model.tools import log_bytes, request_of
from tracer.settings import Settings
from tracer.store.read.usage import statistics
from tracer.store.store import add_session, open_writer
from tracer.store.writer import SessionRow

CALL = calls(("call_l00kup01", "look_up", "{}"))
HISTORY = [user("Look."), CALL, result("call_l00kup01", "Error: the shop is closed")]
SILENT = exchange(ask(*HISTORY, stream=True), streamed("Closed."))


def test_tokens_are_a_floor_where_a_call_reports_none(tracer):
    tracer.load(*(exchanges := [chat(HISTORY[:1], CALL), SILENT]))
    assert tracer("stats").stdout.count("at least 1,000 → 100") == 2
    [run] = json.loads(tracer("list", "--json").stdout)
    assert run["uncounted_steps"] == 1
    assert tracer.sql("select uncounted_calls from usage_by_day") == [(1,)]
    sides = [Source("a", [*map(decode, exchanges)])], [Source("b", [decode(exchanges[0])])]
    totals = compared_totals(compare_sources(*sides, Settings()))
    assert ("tokens", "at least 1,000 → 100", "1,000 → 100") in totals


def test_a_stream_that_is_cut_off_has_only_its_first_counts(tracer):
    start = {"type": "message_start", "message": {"usage": {"input_tokens": 9, "output_tokens": 1}}}
    tracer.load(exchange(ask(user("Hi"), stream=True), sse(start), MESSAGES))
    assert "at least 9 → 1" in tracer("stats").stdout


def test_a_call_that_uses_no_tokens_leaves_them_exact(tracer):
    api = "https://api.openai.com/v1"
    vectors = {"data": [], "usage": {"prompt_tokens": 5, "total_tokens": 5}}
    tracer.load(
        chat([user("Hi")], "Hello"),
        exchange(ask(user("Again")), {"error": {"message": "Slow down"}}, http_status=429),
        exchange({"model": "tts-1", "input": "Hello."}, b"\xff\xfb", f"{api}/audio/speech"),
        exchange({"model": "text-embedding-3-small", "input": "a"}, vectors, f"{api}/embeddings"),
    )
    shown = tracer("stats").stdout
    assert "1,005 → 100" in shown and "at least" not in shown


def answered(**fields):
    return chat(HISTORY, "Closed.", **fields)


def tools_own(**fields):
    log = log_bytes([{"error": {"message": "The shop is closed"}}])
    sent = request_of("function:look_up", "tools/call", {"name": "look_up"})
    return sent.model_copy(update={"response_body": log, "started_at": NEW_YEAR, **fields})


@pytest.mark.parametrize(
    ("then", "counts"),
    [
        ([answered()], True),
        ([answered(replayed="exact")], False),
        ([tools_own()], True),
        ([tools_own(replayed="exact"), answered()], False),
    ],
)
def test_a_tool_that_fails_after_a_replayed_step_counts_unless_it_was_replayed_too(then, counts):
    steps = chat(HISTORY[:1], CALL, replayed="exact"), *then
    with open_writer(None, Settings()) as writer:
        add_session(writer, SessionRow(name="fork"), map(decode, steps))
        tools = statistics(writer.db)["tools"]
        assert tools == writer.db.rows("select * from usage_by_tool")
    assert [(tool["calls"], tool["errors"]) for tool in tools] == ([(1, 1)] if counts else [])
