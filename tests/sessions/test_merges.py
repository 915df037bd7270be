"""Two branches rewrite one recording, and git merges them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import documents
from tests.support.commands import ROOT, TRACER
from tracer import Text, ToolCall

AGENT = """
import datetime, json, os, sys, tempfile, urllib.request, uuid
from prompt import SYSTEM
from tools import TOOLS

def run(question):
    ticket, now = uuid.uuid4(), datetime.datetime.now().isoformat()
    messages = [
        {"role": "system", "content": SYSTEM},
        {"role": "user", "content": f"{question} Ticket {ticket}, now {now}, in {tempfile.mkdtemp()}"},
    ]
    tools = [{"type": "function", "function": {"name": name}} for name in TOOLS]
    while True:
        body = json.dumps({"model": "m", "messages": messages, "tools": tools}).encode()
        with urllib.request.urlopen(os.environ["HARD_CODED"] + "/chat/completions", body) as reply:
            messages.append(said := json.load(reply)["choices"][0]["message"])
        if not said.get("tool_calls"):
            return said["content"]
        [call] = said["tool_calls"]
        assert str(ticket) in call["function"]["arguments"]
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": str(uuid.uuid4())})
"""  # noqa: E501
TESTS = """
import pytest, loop

@pytest.mark.tracer
@pytest.mark.parametrize("question", ["a", "b"])
def test_it(question):
    assert loop.run(question)
"""


@pytest.fixture
def repo(project, provider, tool):
    def brain(request):
        if request.messages[-1].tool_results:
            return [Text(text=repo.ending)]
        ticket = request.messages[-1].text.split()[2].rstrip(",")
        arguments = json.dumps({"ticket": ticket})
        return [ToolCall(id=f"call_{len(provider.requests):016}", name="find", arguments=arguments)]

    def git(*args):
        command = [tool("git"), "-c", "user.name=n", "-c", "user.email=n@mail.test", *args]
        return subprocess.run(command, cwd=project.folder, capture_output=True, text=True).stdout

    def branch(name, file, text, ending="Done."):
        git("checkout", "-b", name, "base")
        repo.ending = ending
        project.write(file, text)
        project.pytest("--tracer-mode=update")
        git("commit", "-am", name)

    repo, provider.brain = project, brain
    repo.git, repo.branch, repo.ending = git, branch, "Done."
    repo.env |= {"PYTHONDONTWRITEBYTECODE": "1", "TMPDIR": str(project.folder)}
    files = {
        "loop": AGENT,
        "test_it": TESTS,
        "prompt": 'SYSTEM = "Be brief."',
        "tools": 'TOOLS = ["find"]',
    }
    for name, text in files.items():
        project.write(f"{name}.py", text)
    git("init", "-b", "base")
    project.pytest("--tracer-mode=update")
    git("add", "*.py", "*.json")
    git("commit", "-m", "base")
    return repo


@pytest.mark.slow
def test_branches_differ_only_in_what_they_changed(repo, provider):
    repo.branch("worded", "prompt.py", 'SYSTEM = "Be very brief."')
    changed = repo.git("diff", "-U0", "base", "--", "recordings").splitlines()
    changed = [line for line in changed if line[0] in "+-" and line[1] == " "]
    assert len(changed) == 4 and all("brief." in line for line in changed)
    repo.branch("tooled", "tools.py", 'TOOLS = ["find", "pay"]')

    report = repo("diff", "--git", "base", code=1).stdout
    assert report.count("definition of the tool pay") == 1 and "In 2 files" in report
    assert report.count(": tools changed") == 2 and "wording only" not in report
    comment = repo("diff", "--git", "base", "--format", "markdown", code=1).stdout
    assert comment.count("definition of the tool pay") == 1

    assert "CONFLICT" not in repo.git("merge", "worded")
    calls = len(provider.requests)
    repo.pytest()
    assert len(provider.requests) == calls


@pytest.mark.slow
@pytest.mark.parametrize("mode, style", [("update", "merge"), ("accept", "diff3")])
def test_a_conflicted_file_is_read_as_both_sides(repo, provider, mode, style):
    repo.branch("theirs", "prompt.py", 'SYSTEM = "Be kind."', "Gladly done.")
    repo.branch("ours", "prompt.py", 'SYSTEM = "Be terse."', "Ok.")
    assert "CONFLICT" in repo.git("-c", f"merge.conflictStyle={style}", "merge", "theirs")
    repo.git("checkout", "--theirs", "prompt.py")
    calls = len(provider.requests)
    assert "write a clean file: pytest --tracer-mode=update" in repo.pytest(code=1)
    [first, _] = sorted(repo.folder.glob("recordings/*/*.json"))
    assert "--update -- COMMAND" in repo("replay", first, code=1).stderr

    script = "import loop; loop.run('a')"
    repo.run("replay", first, f"--{mode}", "--", sys.executable, "-c", script)
    repo.pytest(f"--tracer-mode={mode}")
    for text in repo.files().values():
        assert [step["answer"].get("text") for step in json.loads(text)["steps"]] == [
            None,
            "Gladly done.",
        ]
        assert json.loads(text)["owner"]["file"].endswith("test_it.py")
    repo.pytest()
    assert len(provider.requests) == calls


@pytest.mark.slow
def test_the_manuals_workflow_is_sound_and_posts_the_review(repo, tool):
    [workflow] = documents.blocks((ROOT / "docs" / "offline.md").read_text(), "yaml")
    repo.run(repo.write("tests.yml", workflow), program=[tool("actionlint")])
    repo.write("gh", '#!/bin/sh\necho "$@" > posted').chmod(0o755)
    repo.env |= {
        "PATH": os.pathsep.join([str(repo.folder), str(Path(TRACER).parent), os.environ["PATH"]])
    }
    repo.env |= {"GITHUB_STEP_SUMMARY": "summary.md", "NUMBER": "7", "IS_A_FORK": "false"}
    review = yaml.safe_load(workflow)["jobs"]["replay"]["steps"][-1]["run"]
    repo.git("commit", "--allow-empty", "-m", "nothing")
    repo.run("-ec", review, program=["bash"])
    assert not (repo.folder / "posted").exists()
    repo.branch("worded", "prompt.py", 'SYSTEM = "Be very brief."')
    repo.run("-ec", review, program=["bash"])
    assert (repo.folder / "posted").read_text().startswith("pr comment 7 --body-file review.md")
    assert "+ Be very brief." in (repo.folder / "review.md").read_text()


@pytest.mark.slow
def test_a_new_last_answer_leaves_the_conversation_whole(repo):
    repo.branch("worded", "prompt.py", 'SYSTEM = "Be very brief."', "All done.")
    assert repo("diff", "--git", "base", "--behaviour").stdout.startswith(
        "The behaviour is the same"
    )
    assert "Ticket" not in repo.git("diff", "-U0", "base", "--", "recordings")
    repo.pytest()


@pytest.mark.slow
def test_tests_that_share_a_conflicted_file_are_all_accepted(repo, provider):
    repo.write("test_it.py", TESTS.replace("tracer", 'tracer("both.json")'))
    repo.pytest("--tracer-mode=update")
    repo.git("add", "*.json")
    repo.git("commit", "-am", "shared")
    repo.branch("theirs", "prompt.py", 'SYSTEM = "Be kind."', "Gladly done.")
    repo.branch("ours", "prompt.py", 'SYSTEM = "Be terse."', "Ok.")
    assert "CONFLICT" in repo.git("merge", "theirs")
    repo.write("prompt.py", 'SYSTEM = "Be kind and terse."')
    calls = len(provider.requests)
    assert "behaviour changed" not in repo.pytest("--tracer-mode=accept")
    repo.pytest()
    assert len(json.loads((repo.folder / "recordings/both.json").read_text())["steps"]) == 4
    assert len(provider.requests) == calls
