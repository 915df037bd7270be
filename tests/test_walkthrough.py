import pytest

from tests.support import documents
from tests.support.commands import ROOT
from tests.support.provider import Provider
from tests.support.refunds import assistant

pytestmark = pytest.mark.slow


def test_the_first_ten_minutes_need_no_key(tracer, monkeypatch):
    text = (ROOT / "docs" / "start.md").read_text()
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    tracer.env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "tracer.testing.plugin"}
    documents.write_files(tracer, text)
    [recording] = documents.blocks(text, "json")
    tracer.write("weather.json", recording)
    for console in documents.blocks(text, "console"):
        documents.play(tracer, console)


def test_the_debugging_walkthrough(tracer, provider):
    text = (ROOT / "docs" / "debugging.md").read_text()
    tracer.env = {"OPENAI_BASE_URL": f"{provider.url}/v1", "OPENAI_API_KEY": "test"}
    tracer.env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "tracer.testing.plugin"}
    documents.in_git(tracer)
    documents.write_files(tracer, text)
    for console in documents.blocks(text, "console"):
        documents.play(tracer, console)
    assert len(provider.requests) == 4
    assert tracer.sql("select kind, source from sessions order by id") == [
        ("record", "python"),
        ("replay", "s1"),
    ]


def test_the_story_of_a_changed_prompt(tracer, provider):
    text = (ROOT / "docs" / "changes.md").read_text()
    with Provider() as tonight:
        provider.brain, tonight.brain = assistant, lambda request: assistant(request, shy=True)
        tracer.env = {"OPENAI_BASE_URL": f"{provider.url}/v1", "OPENAI_API_KEY": "test"}
        tracer.env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "TONIGHT": tonight.url}
        tracer.env |= {"PYTEST_PLUGINS": "tracer.testing.plugin"}
        documents.in_git(tracer)
        documents.write_files(tracer, text)
        for console in documents.blocks(text, "console"):
            documents.play(tracer, console)
    assert len(provider.requests) == 5 + 4 + 2 + 12
