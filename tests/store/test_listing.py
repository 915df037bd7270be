import json

import pytest

from tests.support.commands import Tracer
from tests.support.traffic import chat, user, weather_loop
from tests.support.troubles import troubles
from tracer import decode
from tracer.analysis.sources import compare_sources
from tracer.matching.library import Source
from tracer.settings import Settings
from tracer.store.read.lists import Filters, find_calls, find_runs
from tracer.store.read.usage import statistics
from tracer.store.store import add_session, open_writer
from tracer.store.writer import SessionRow


@pytest.fixture(scope="module")
def troubled(tmp_path_factory):
    with Tracer(tmp_path_factory.mktemp("troubled")) as tracer:
        tracer.load(*troubles())
        yield tracer


def found(db, filters):
    runs, calls = find_runs(db, filters, 50), find_calls(db, filters, 50)
    return " ".join([*(run.id for run in runs), *(f"e{call['id']}" for call in calls)])


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        (Filters("slow DOWN"), "r1"),
        (Filters("HTTP 429"), "r1"),
        (Filters("failed"), "r1 e4"),
        (Filters("quota"), "e4"),
        (Filters("embedding"), "e4"),
        (Filters("heronry"), "r2"),
        (Filters("birds.te"), "r2"),
        (Filters("Eqgfunreadable"), ""),
        (Filters("weath Par"), "r3"),
        (Filters('"weath"'), ""),
        (Filters("%"), ""),
        (Filters("hello", provider="anthropic"), ""),
        (Filters(provider="openai"), "r3 r1 e4"),
        (Filters(provider="openai", status="failed"), "r1 e4"),
        (Filters(provider="anthropic", status="failed"), ""),
        (Filters(model="gpt-4o", status="failed"), "r1"),
        (Filters(status="interrupted"), "r3"),
        (Filters(status="complete"), "r2 r1"),
        (Filters("429", status="failed", provider="openai", session_id=1), "r1"),
        (Filters(with_findings=True), "r3"),
    ],
)
def test_what_is_found(troubled, filters, expected):
    with open_writer(troubled.db, Settings()) as writer:
        assert found(writer.db, filters) == expected


def test_the_command_shows_what_matched(troubled):
    assert "Slow down" in troubled("search", "429").stdout
    assert "No quota is left" in troubled("search", "402").stdout
    assert "e4" in troubled("search", "402", "--json").stderr


def test_a_start_that_many_words_share():
    with open_writer(None, Settings()) as writer:
        steps = [decode(chat([user(f"order{n}")], "ok")) for n in range(30)]
        add_session(writer, SessionRow(name="orders"), steps)
        counts = [len(find_runs(writer.db, Filters(text), 50)) for text in ("order", "order1")]
    assert counts == [30, 11]


def test_a_rating_is_replaced_and_taken_back(tracer):
    tracer.load(*weather_loop())
    tracer("feedback", "e1", "up")
    tracer("feedback", "r1", "up", "--note", "Good")
    tracer("feedback", "r1", "down")
    ratings = "select about, rating, note from feedback order by id"
    assert tracer.sql(ratings) == [("step", "up", None), ("run", "down", None)]
    tracer("feedback", "r1", "none", "--note", "Lost", code=2)
    assert "no rating" in tracer("feedback", "r1", "none").output
    assert tracer.sql(ratings) == [("step", "up", None)]


@pytest.mark.parametrize("named_runs", [False, True])
def test_a_run_waits_until_its_result_comes(named_runs):
    session, seen = SessionRow(name="live"), []
    with open_writer(None, Settings()) as writer:
        for number, each in enumerate(weather_loop()):
            headers = [("x-tracer-run", str(number))] * named_runs
            with writer.transaction():
                writer.save(session, decode(each.model_copy(update={"request_headers": headers})))
            seen.append(writer.db.column("select status from runs order by id"))
    assert [statuses[-1] for statuses in seen] == ["waiting", "waiting", "complete"]
    assert set(seen[-1]) == {"complete"}


def test_replayed_steps_add_to_no_total(tracer):
    first, *live = weather_loop()
    steps = [*map(decode, [first.model_copy(update={"replayed": "exact"}), *live])]
    with open_writer(tracer.db, Settings(), create=True) as writer:
        add_session(writer, SessionRow(name="fork"), steps)
        totals = statistics(writer.db)
        for name, view in {"models": "model", "days": "day", "tools": "tool"}.items():
            assert totals[name] == writer.db.rows(f"select * from usage_by_{view}")
        assert totals["sessions"] == writer.db.rows("select * from usage_by_session")
    [run] = json.loads(tracer("list", "--json").stdout)
    compared = compare_sources([Source("a", steps)], [Source("b", steps)], Settings()).totals[0]
    for each in (run, vars(compared), totals["models"][0]):
        assert (each["input_tokens"], each["cost"]) == (2000, pytest.approx(0.007))
    assert [tool["name"] for tool in totals["tools"]] == ["get_city_code", "get_weather"]
