from tests.support import documents
from tests.support.commands import ROOT


def test_the_debugging_walkthrough(tracer, provider):
    text = (ROOT / "docs" / "debugging.md").read_text()
    tracer.env = {"OPENAI_BASE_URL": f"{provider.url}/v1", "OPENAI_API_KEY": "test"}
    tracer.env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "tracer.testing.plugin"}
    tracer.run(
        "-c",
        "git init -q && git config user.name Test && git config user.email a@b.test",
        program=["sh"],
    )
    documents.write_files(tracer, text)
    for console in documents.blocks(text, "console"):
        documents.play(tracer, console)
    assert len(provider.requests) == 4
    assert tracer.sql("select kind, source from sessions order by id") == [
        ("record", "python"),
        ("replay", "s1"),
    ]
