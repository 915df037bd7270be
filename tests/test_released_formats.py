"""What each format version stored still opens whole. The first samples hold the demo's run."""

import shutil

import pytest

from tests.support.commands import ROOT
from tracer import open_store
from tracer.demo import agent
from tracer.demo.provider import MODEL

FIXTURES = ROOT / "tests" / "fixtures"


def replayed(tracer, source):
    shown = []
    agent.run(tracer.serve("replay", source, "--exact").url + "/v1", MODEL, shown.append)
    return "".join(shown)


@pytest.mark.parametrize("version", [1])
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


@pytest.mark.parametrize("version", [1])
def test_a_recording(tracer, version):
    assert "sunny and 21 °C" in replayed(tracer, FIXTURES / f"recording-{version}.json")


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
