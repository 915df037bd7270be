"""Ann records a task with two tool calls. Bo replays it elsewhere, after a commit, 40 days on."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from tests.real_clients.agents import AGENTS, ANSWER, Checkout
from tests.support.provider import Provider

TASK = "What colour is the bird?"
LATER = timedelta(days=40)


@pytest.fixture(scope="module", params=AGENTS)
def ann(request, stand_in, tmp_path_factory, tool):
    agent = AGENTS[request.param]
    tool(agent.command.split()[0])
    ann = Checkout(agent, tmp_path_factory.mktemp("ann"), "ann", "shop", "/bin/bash")
    ann.env |= stand_in.variables
    stand_in.brain = agent.brain(ann.folder)
    ann.recording = ann.folder.parent / "task.json"
    ann.recorded = ann.ask(TASK, "record", "-o", ann.recording)
    return ann


def aged(text):
    """Not every client lets its clock be set, so the recording is moved back instead."""
    today = datetime.fromisoformat(re.search(r'"recorded_at": "(.*?)"', text)[1]).astimezone(UTC)
    forms = "%Y-%m-%d", "%a %b %d %Y", "%A, %B %-d, %Y"
    dates = {today.strftime(form): (today - LATER).strftime(form) for form in forms}
    assert re.search(rf"date(?: is |: |>)(?:{'|'.join(dates)})", text), "the prompt has no date"
    for now, then in dates.items():
        text = text.replace(now, then)
    return text


@pytest.fixture
def bo(ann, tmp_path):
    bo = Checkout(ann.agent, tmp_path, "bo", "builds/my_app.v2", "/bin/sh")
    bo.write("nest.txt", "sticks\n")
    bo.git("add", ".")
    bo.git("commit", "-m", "Add a nest")
    bo.write("egg.txt", "blue\n")
    bo.recording = bo.write(tmp_path / "task.json", aged(ann.recording.read_text()))
    return bo


def test_a_task_is_one_clean_run(ann):
    summary, shown = ann.recorded.stderr, ann("show", "s1").output
    assert ANSWER in ann.recorded.stdout
    assert re.search(r"Recorded (\d+) exchanges? \(\1 complete\)", summary), summary
    assert re.search(r"^1 run .* 0 findings", summary, re.M), shown
    assert "heron" in shown and shown.count("  → ") == shown.count("  ← ") == 2
    assert TASK in ann("list").output


def test_it_replays_elsewhere_and_later(ann, bo):
    (ann.folder / "colour.txt").write_text("Only Bo's own file may be read.\n")
    assert ANSWER in bo.ask(TASK, "replay", bo.recording).stdout


def test_another_task_misses(bo):
    missed = bo.ask("What size is the bird?", "replay", bo.recording, code=None)
    assert missed.returncode and re.search(r"\+ .*What size", missed.stderr), missed.stderr


def test_another_tool_result_misses(bo):
    bo.write("colour.txt", "purple\n")
    missed = bo.ask(TASK, "replay", bo.recording, code=None)
    assert missed.returncode and re.search(r"\+ .*purple", missed.stderr), missed.stderr
    assert ANSWER not in missed.stdout


def test_gemini_cli_follows_an_upstream(tmp_path, tool):
    tool("gemini")
    ann = Checkout(AGENTS["gemini"], tmp_path, "ann", "shop", "/bin/bash")
    with Provider() as provider:
        provider.brain = ann.agent.brain(ann.folder)
        assert ANSWER in ann.ask(TASK, "record", "--upstream", f"gemini={provider.url}").stdout
    assert len(provider.exchanges) == 3
