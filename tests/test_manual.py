"""The manual is complete, and its examples run."""

import re
import sys
import tomllib

import click
import httpx
import pytest

import tracer as package
from tests.support import documents
from tests.support.commands import ROOT
from tests.support.documents import OPTION_NAMES
from tests.support.traffic import exchange, har
from tracer.cli import main
from tracer.settings import Price, Settings, make_settings

COMMANDS = main.list_commands(click.Context(main))


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


@pytest.mark.parametrize("name", COMMANDS)
def test_the_reference_has_each_command_with_exactly_its_flags(name):
    [row] = re.findall(rf"^\| `tracer {name}\b.*", page("reference"), re.MULTILINE)
    command = main.get_command(click.Context(main), name)
    flags = {flag for option in command.params for flag in option.opts if flag.startswith("-")}
    assert set(re.findall(r"`(-[\w-]+)`", row)) == flags - {"--db"}


def test_the_reference_shows_each_setting_with_a_valid_value():
    [example] = documents.blocks(page("reference"), "toml")
    settings = make_settings(tomllib.loads(example), "the reference")
    assert settings.model_fields_set == set(Settings.model_fields)
    assert [price.model_fields_set for price in settings.prices.values()] == [
        set(Price.model_fields)
    ]


@pytest.mark.parametrize(
    ("name", "names"), [("python", package.__all__), ("testing", OPTION_NAMES)]
)
def test_public_names_and_marker_options_are_documented(name, names):
    assert [each for each in names if f"`{each}`" not in page(name)] == []


def test_links_lead_somewhere():
    for file in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        prose = re.sub(r"```.*?```", "", file.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose):
            target = file.parent / path if path else file
            assert target.exists(), (file, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
                assert anchor in anchors, (file, anchor)


def test_the_readme_lists_each_page():
    table = (ROOT / "README.md").read_text().partition("## Manual")[2]
    pages = sorted(file.name for file in (ROOT / "docs").glob("*.md"))
    assert sorted(re.findall(r"\(docs/(.+?)\)", table)) == pages


@pytest.mark.slow
def test_the_readmes_commands(tracer, provider):
    readme = (ROOT / "README.md").read_text()
    tracer.env = {"OPENAI_BASE_URL": f"{provider.url}/v1", "OPENAI_API_KEY": "test"}
    tracer.env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "tracer.testing.plugin"}
    for text in (page("debugging"), page("python"), readme):
        documents.write_files(tracer, text)
    for command in "".join(documents.blocks(readme, "console")).splitlines():
        if command.startswith("$ tracer ui"):
            server = tracer.serve("ui", "--no-open")
            assert "Paris" in httpx.get(server.url, follow_redirects=True).text
        else:
            documents.play(tracer, command.replace("$ pytest", "$ pytest test_agent.py"))
    assert len(provider.requests) == 6
    assert (
        "['get_city_code', 'get_weather']"
        in tracer.run("tools_used.py", program=[sys.executable]).stdout
    )


def test_the_example_recording_replays(tracer):
    [recording] = documents.blocks(page("testing"), "json")
    tracer.write("hello.json", recording)
    url = tracer.serve("replay", "hello.json").url + "/v1/chat/completions"
    body = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hi"}]}
    assert httpx.post(url, json=body).status_code == 429
    assert httpx.post(url, json=body).json()["choices"][0]["message"]["content"] == "Hello."


def test_the_example_codec_is_found_by_its_entry_point(tracer):
    documents.write_files(tracer, page("architecture"))
    (tracer.folder / "acme-1.dist-info").mkdir()
    tracer.write("acme-1.dist-info/METADATA", "Name: acme\nVersion: 1\n")
    tracer.write("acme-1.dist-info/entry_points.txt", "[tracer.protocols]\nacme = acme:Acme\n")
    tracer.env = {"PYTHONPATH": str(tracer.folder)}
    call = exchange({"question": "Why?"}, {"answer": "Because."}, url="https://a.test/acme/ask")
    tracer.run("import", tracer.write("acme.har", har([call])))
    assert tracer.sql("select role, text from messages order by id") == [
        ("user", "Why?"),
        ("assistant", "Because."),
    ]
