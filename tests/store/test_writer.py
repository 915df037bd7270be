import sqlite3
from contextlib import closing, suppress

import pytest

import tracer as api
from tests.support.traffic import (
    chat,
    exchange,
    long_loop,
    user,
    weather_loop,
)
from tracer.settings import Settings
from tracer.store import search
from tracer.store.store import open_writer
from tracer.store.writer import SessionRow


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


def stored_in(*batches):
    """What is derived from these exchanges, if each batch of them is one transaction."""
    session = SessionRow(name="batches")
    with open_writer(None, Settings()) as writer:
        for batch in batches:
            with writer.transaction():
                for each in batch:
                    writer.save(session, api.decode(each))
        runs = [run | {"revision": None} for run in writer.db.rows("select * from runs")]
        tables = ("findings", "messages", "link_keys", "search_words")
        return runs, *(writer.db.rows(f"select * from {table}") for table in tables)


def test_a_batch_is_stored_as_its_exchanges_would_be_one_by_one():
    other = chat([user("Other")], "yes")
    first, *rest = long_loop(45)
    exchanges = [other.replace(ending="open"), first, other, other, *rest, *weather_loop()]
    runs, findings, *_ = together = stored_in(exchanges)
    assert together == stored_in(*([each] for each in exchanges))
    assert [run["steps"] for run in runs] == [1, 45, 3]
    assert [each["exchange_id"] for each in findings if each["kind"] == "long_run"] == [42]


def test_what_is_rolled_back_is_neither_indexed_nor_totalled():
    session = SessionRow(name="faults")
    with open_writer(None, Settings()) as writer:
        with writer.transaction():
            writer.save(session, api.decode(chat([user("kept")], "one")))
            with suppress(ZeroDivisionError), writer.savepoint():
                writer.save(session, api.decode(chat([user("lost")], "two")))
                raise ZeroDivisionError
        assert writer.db.column("select term from search_words") == ["kept", "one"]
        assert writer.db.column("select steps from runs") == [1]


def test_a_fault_in_the_index_costs_no_exchange(monkeypatch, caplog):
    monkeypatch.setattr(search, "index", lambda db, message: 1 / 0)
    [run], *_ = stored_in(weather_loop())
    assert run["steps"] == 3
    assert "Message m1 is not indexed: ZeroDivisionError." in caplog.text
