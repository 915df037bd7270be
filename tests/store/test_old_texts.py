"""Blocks of text stand apart in the store, also in what an earlier release wrote."""

import json
import shutil
import sqlite3
from contextlib import chdir, closing

import pytest

from tests.support.commands import ROOT
from tests.support.traffic import MESSAGES, exchange
from tracer.settings import Settings
from tracer.store.store import open_writer

FIXTURES = ROOT / "tests" / "fixtures"
STORED = (
    "select text, parts from messages",
    "select result from tool_calls",
    "select input from runs",
    "select title from threads",
    "select * from search_words",
)
AS_IT_WAS = """
    update messages set text = replace(text, char(10), '') where parts not null and not is_change;
    update messages set parts = null where is_change;
    update tool_call_rows set result = replace(result, char(10), '');
    update runs set input = replace(input, char(10), '');
    update threads set title = replace(title, char(10), '');
    insert into search (search) values ('delete-all');
    delete from _sqlite_migrations where name = '008_texts'"""


def blocks(*texts):
    return [{"type": "text", "text": text} for text in texts]


def claude(prompt, history, content):
    answer = {"type": "message", "role": "assistant", "content": content, "stop_reason": "end_turn"}
    return exchange({"model": "claude", "system": prompt, "messages": history}, answer, MESSAGES)


@pytest.fixture
def listed(tracer):
    """A question, two results and a provider's result each have several blocks."""
    asked = {"role": "user", "content": blocks("41", "42")}
    calls = [{"type": "tool_use", "id": name, "name": name, "input": {}} for name in "ab"]
    results = [
        {"type": "tool_result", "tool_use_id": "a", "content": blocks("12", "7", "305")},
        {"type": "tool_result", "tool_use_id": "b", "content": blocks("127", "305")},
    ]
    own = [
        {"type": "mcp_tool_use", "id": "c", "name": "c", "server_name": "shop", "input": {}},
        {"type": "mcp_tool_result", "tool_use_id": "c", "content": blocks("88", "99")},
        *blocks("Do", "ne."),
    ]
    history = [asked, {"role": "assistant", "content": calls}, {"role": "user", "content": results}]
    longer = blocks("51", "52", "Be careful. " * 300 + "Feed the quokka.")
    tracer.load(claude(blocks("51", "52"), [asked], calls), claude(longer, history, own))
    return tracer


def test_blocks_are_values_of_their_own(listed):
    assert listed.sql(STORED[1]) == [("12\n7\n305",), ("127\n305",), ("88\n99",)]
    texts = {text for text, _ in listed.sql(STORED[0])}
    assert texts >= {"51\n\n52", "41\n42", "12\n7\n305", "Done."}
    for word, runs in {"7": 1, "42": 1, "52": 1, "99": 1, "127305": 0, "4142": 0}.items():
        assert len(json.loads(listed("search", word, "--json").stdout)) == runs, word


@pytest.mark.parametrize("copies", [False, True], ids=["results once", "results twice"])
def test_an_older_database_gets_the_same_texts(listed, copies):
    fresh = [*map(listed.sql, STORED)]
    with closing(sqlite3.connect(listed.db)) as db:
        if copies:
            db.execute("""update tool_call_rows set result_message_id = null,
                result = (select result from tool_calls where id = tool_call_rows.id)""")
        db.executescript(AS_IT_WAS)
    assert listed.sql(STORED[1]) == [("127305",), ("127305",), ("8899",)]
    assert "step 2 e2 system" in listed("search", "quokka").stdout
    assert [*map(listed.sql, STORED)] == fresh


@pytest.mark.parametrize("sample", sorted(FIXTURES.glob("database-*")), ids=lambda path: path.stem)
def test_a_samples_index_is_built_anew_and_can_be_emptied(tracer, sample, monkeypatch):
    monkeypatch.setenv("TRACER_KEY_FILE", str(FIXTURES / "sample-key.txt"))
    tracer.db.parent.mkdir()
    shutil.copy(sample, tracer.db)

    def column(query):
        with chdir(tracer.folder), open_writer(tracer.db, Settings()) as writer:
            return writer.db.column(query)

    migrated = column(words := "select term from search_words")
    assert migrated and column("select uncounted_calls from usage_by_model")
    tracer("reindex")
    assert column(words) == migrated
    tracer("delete", *column("select 's' || id from sessions"))
    assert column(words) == []
