import sqlite3
from contextlib import closing

import pytest

import tracer as api
from tests.support.traffic import (
    chat,
    exchange,
    long_loop,
    user,
    weather_loop,
)


def test_a_run_is_pleasant_to_query_by_hand(tracer):
    tracer.load(*weather_loop())
    assert tracer.sql("select name, arguments, result from tool_calls") == [
        ("get_city_code", '{"city": "Paris"}', "PAR"),
        ("get_weather", '{"code": "PAR"}', "sunny"),
    ]
    assert tracer.sql("select input, status, steps, input_tokens from runs") == [
        ("What is the weather in Paris?", "complete", 3, 3000)
    ]
    roles = ["system", "user", "assistant", "tool", "assistant", "tool", "assistant"]
    assert tracer.sql("select role, parent_id from messages") == list(
        zip(roles, [None, 1, 2, 3, 4, 5, 6], strict=True)
    )
    assert tracer.sql("pragma journal_mode") == [("wal",)]
    assert tracer.sql("pragma foreign_key_check") == []


@pytest.mark.slow
def test_a_resent_history_is_stored_once_and_read_back_byte_for_byte(tracer):
    loop = list(long_loop(120))
    tracer.load(*loop)
    assert tracer.db.stat().st_size < sum(len(item.request_body) for item in loop) / 10
    with api.open_store(tracer.db) as store:
        assert next(store.steps("e77")).exchange.request_body == loop[76].request_body
        assert [s.exchange.request_body for s in store.steps()] == [e.request_body for e in loop]
        [run] = store.runs()
    assert [len(step.added) for step in run.steps] == [2] + [1] * 119
    assert run.steps[5].system_change.startswith("- Step 4. Be careful.")


def test_a_resent_message_is_not_decoded_again():
    second, third = (api.decode(item).request for item in weather_loop()[1:])
    shared = [old is new for old, new in zip(second.messages, third.messages, strict=False)]
    assert shared == [True] * 4


def test_reindex_rebuilds_what_is_derived_and_keeps_every_id(tracer):
    tracer.load(*weather_loop(), chat([user("Other")], "yes"), exchange(b"junk"), name="one")
    tracer.load(*weather_loop(), name="two")
    before = tracer.exported(), tracer("show", "one").stdout
    with closing(sqlite3.connect(tracer.db)) as db, db:
        db.execute("update messages set text = 'spoilt'")
        db.execute("update exchanges set model = 'spoilt', parent_id = null")
    tracer("reindex")
    assert (tracer.exported(), tracer("show", "one").stdout) == before
    assert tracer.sql("pragma foreign_key_check") == []
