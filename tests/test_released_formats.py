"""What each format version stored still opens whole. The first samples hold the demo's run."""

import base64
import json
import shutil
import sqlite3
import zlib
from contextlib import closing

import pytest

from tests.support import first_demo
from tests.support.commands import ROOT
from tracer import open_store
from tracer.formats.files import read_file
from tracer.formats.recording.read import owner_of
from tracer.store import boilerplate

FIXTURES = ROOT / "tests" / "fixtures"


def replayed(tracer, source):
    shown = []
    url = tracer.serve("replay", source, "--exact").url
    first_demo.run(f"{url}/v1", first_demo.MODEL, shown.append)
    return "".join(shown)


@pytest.mark.parametrize("version", [1, 7, 9])
def test_a_database(tracer, version):
    tracer.db.parent.mkdir()
    shutil.copy(FIXTURES / f"database-{version}.sqlite", tracer.db)
    for command in ("list", "reindex"):
        tracer(command)
        with open_store(tracer.db) as store:
            [run] = store.runs("demo")
        assert [call.result for call in run.tool_calls] == ["PAR", "sunny and 21 °C"]
        assert [(said.rating, said.note) for said in run.feedback] == [("up", "Kept")]
        assert run.id in tracer("search", "sunny").stdout
    assert "sunny and 21 °C" in replayed(tracer, "demo")


def test_a_database_with_the_lines_that_made_a_call(tracer):
    tracer.db.parent.mkdir()
    shutil.copy(FIXTURES / "database-9.sqlite", tracer.db)
    for command in ("list", "reindex"):
        tracer(command)
        assert "called at ledger.py:14 in settle" in tracer("show", "lines").stdout


@pytest.mark.parametrize("version", [1])
def test_a_recording(tracer, version):
    assert "sunny and 21 °C" in replayed(tracer, FIXTURES / f"recording-{version}.json")


def spending(tracer):
    rows = json.loads(tracer("stats", "--json").stdout)["models"]
    return {row["model"]: (row["calls"], row["cost"], row["unpriced_calls"]) for row in rows}


def test_an_old_database_keeps_its_totals(tracer):
    tracer.db.parent.mkdir()
    shutil.copy(FIXTURES / "database-1.sqlite", tracer.db)
    with closing(sqlite3.connect(tracer.db)) as db:
        before = db.execute("select model, calls, cost, unpriced_calls from usage_by_model")
        totals = {model: tuple(figures) for model, *figures in before}
    assert totals and spending(tracer) == totals


def test_a_database_with_floors_and_undecoded_bills(tracer):
    tracer.db.parent.mkdir()
    shutil.copy(FIXTURES / "database-3.sqlite", tracer.db)
    for command in ("list", "reindex"):
        tracer(command)
        assert spending(tracer) == {
            "gpt-5": (1, pytest.approx(0.00225), 1),
            "tts-1": (1, pytest.approx(0.00009), 0),
        }


def test_a_recording_and_a_database_with_tools(tracer):
    tracer.db.parent.mkdir()
    shutil.copy(FIXTURES / "database-2.sqlite", tracer.db)
    tracer("import", FIXTURES / "recording-2.json")
    with open_store(tracer.db) as store:
        for session in ("s1", "s2"):
            [run] = store.runs(session)
            assert [(use.server, use.error) for use in run.tool_calls] == [
                ("shop", None),
                (None, "TimeoutError: <b>late</b>"),
            ]


def test_a_database_with_a_guessed_error(tracer):
    tracer.db.parent.mkdir()
    shutil.copy(FIXTURES / "database-4.sqlite", tracer.db)
    with open_store(tracer.db) as store:
        [use] = store.runs()[0].tool_calls
    assert (use.result, use.is_error, use.error_is_guess) == ('{"ok": false}', True, True)


def test_an_encrypted_database_and_recording(tracer):
    tracer.db.parent.mkdir()
    shutil.copy(FIXTURES / "database-4-encrypted.sqlite", tracer.db)
    tracer.env = {"TRACER_KEY_FILE": str(FIXTURES / "sample-key.txt")}
    assert "sunny and 21 °C" in tracer("show", "demo").stdout
    tracer("diff", "demo", FIXTURES / "recording-1-encrypted.json.age")


@pytest.mark.parametrize("name", ["database-4-searches.sqlite", "database-5.sqlite"])
def test_what_is_found_and_counted_with_or_without_a_migration(tracer, name):
    tracer.db.parent.mkdir()
    shutil.copy(FIXTURES / name, tracer.db)
    for command in ("list", "reindex"):
        tracer(command)
        for text, run in {"Slow down": "r1", "429": "r1", "heronry": "r2", "hero": "r2"}.items():
            assert [r["id"] for r in json.loads(tracer("search", text, "--json").stdout)] == [run]
        statuses = tracer.sql("select status from runs order by id")
        assert statuses == [("complete",), ("complete",), ("interrupted",)]
        assert ("openai", "gpt-4o", 1) in tracer.sql("select * from models_used")
    tracer("delete", "s1")
    assert tracer.sql("select term from search_words") == []


def test_a_database_with_results_stored_once_and_tightly_packed_bodies(tmp_path):
    with open_store(shutil.copy(FIXTURES / "database-6.sqlite", tmp_path)) as store:
        [run] = store.runs("weather")
        steps = list(store.steps("long"))
    assert [call.result for call in run.tool_calls] == ["PAR", "sunny"]
    assert [(step.request.messages[0].text, step.response.text) for step in steps] == [
        ("All work and no play. " * 4000 + end, "Rest") for end in ("One", "Two")
    ]


def test_the_bytes_that_stored_answers_refer_to_never_change():
    assert (zlib.crc32(boilerplate.HEAD), zlib.crc32(boilerplate.BODY)) == (4132952057, 3415067101)


def test_a_recording_with_an_owner_and_vectors_that_share_a_file():
    [embedded] = read_file(FIXTURES / "recording-3.json")
    vectors = [each["embedding"] for each in json.loads(embedded.response_body)["data"]]
    assert [*map(base64.b64decode, vectors)] == [letter * 6144 for letter in (b"a", b"b")]
    assert owner_of(FIXTURES / "recording-3.json").test == "test_vectors"


def test_the_spool_of_a_killed_recorder(tracer):
    """The database was locked, one answer had ended, and twelve streams were open."""
    tracer.db.parent.mkdir()
    shutil.copy(FIXTURES / "database-6.sqlite", tracer.db)
    shutil.copytree(FIXTURES / "spool-1", spool := tracer.db.with_name("tracer.db.spool"))
    stored = sorted((row["status"], row["text"]) for row in tracer.exported("killed"))
    assert stored == [("complete", "You said: Whole"), *[("interrupted", "Half done")] * 12]
    assert not [*spool.iterdir()]
