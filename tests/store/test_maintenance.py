import json
import time

import pytest

from tests.support.traffic import calls, chat, user, weather_loop

SECRET = "zanzibarquokka"


def found(tracer, text):
    return [run["id"] for run in json.loads(tracer("search", "--json", "--", text).stdout)]


def test_search(tracer):
    tracer.load(
        chat([user('Is gpt-4o-mini "good enough"?')], "我的最爱颜色是蓝色"),
        chat([user("enough is good")], calls(("1", "paint", r'{"colour": "\u7ea2\u8272 Crème"}'))),
    )
    expected = {
        "gpt-4o-mini": ["r1"],
        "gpt-4o": ["r2", "r1"],
        "good enough": ["r2", "r1"],
        '"good enough"': ["r1"],
        "蓝色": ["r1"],
        "色蓝": [],
        "红色": ["r2"],
        "creme paint": ["r2"],
        'AND ( * "': [],
        "'; --": [],
    }
    assert {text: found(tracer, text) for text in expected} == expected
    assert "我的最爱" in tracer("search", "蓝色").stdout


def test_feedback_outlives_a_reindex_and_is_exported(tracer):
    tracer.load(*weather_loop())
    tracer("feedback", "last", "up")
    tracer("feedback", "e2", "down", "--note", "Wrong city")
    tracer("reindex")
    given = [
        [(f["about"], f["rating"], f["note"]) for f in row["feedback"]] for row in tracer.exported()
    ]
    assert given == [[("run", "up", None)], [("step", "down", "Wrong city")], []]
    assert "rated down: Wrong city" in tracer("show", "r1").stdout


@pytest.mark.parametrize("ref", ["e1", "r1", "t1"])
def test_delete_leaves_no_trace_and_harms_nothing_else(tracer, ref):
    tracer.load(chat([user(f"{SECRET} " * 30)], SECRET), *weather_loop())
    tracer("feedback", "r1", "down", "--note", SECRET)
    kept = tracer.exported("r2")
    tracer("delete", ref)
    assert (tracer.exported(), found(tracer, SECRET), found(tracer, "sunny")) == (kept, [], ["r2"])
    assert not any(
        SECRET.encode() in file.read_bytes()
        for file in tracer.db.parent.iterdir()
        if file.is_file()
    )
    assert tracer.sql("pragma foreign_key_check") == []


def test_delete_says_when_later_requests_still_hold_the_text(tracer):
    tracer.load(*weather_loop())
    assert "Later requests of t1" in tracer("delete", "e1").stderr


def test_prune(tracer):
    for name, age in (("old", 40), ("older but imported later", 50), ("new", 1)):
        tracer.load(chat([user(name)], "ok", started_at=time.time() - age * 86400), name=name)
    tracer("prune", code=2)
    tracer("prune", "--older-than", "30", "--keep", "2")
    assert tracer.sql("select name from sessions order by id") == [
        ("older but imported later",),
        ("new",),
    ]
    tracer("prune", "--older-than", "30")
    assert tracer.sql("select name from sessions order by id") == [("new",)]


def test_a_runs_rating_outlives_its_first_step(tracer):
    tracer.load(*weather_loop())
    tracer("feedback", "r1", "up", "--note", "Kept")
    tracer("delete", "e1")
    [run] = json.loads(tracer("show", "last", "--json").stdout)["runs"]
    assert [(said["rating"], said["note"]) for said in run["feedback"]] == [("up", "Kept")]
