"""Scripts, expectations and budgets, in pytest and in Node."""

import sys
from typing import get_type_hints

import pytest

from tests.clients import test_node
from tests.clients.test_node import installed  # noqa: F401
from tests.support import documents
from tests.support.commands import ROOT
from tracer.protocols.edits.scripts import Scripted, When
from tracer.testing import script as types

pytestmark = pytest.mark.slow
in_node = pytest.fixture(name="in_node")(test_node.project.__wrapped__)

REFUND = """
import contextlib, urllib.request, pytest
from agent import ask

def refund():
    with contextlib.suppress(OSError):
        urllib.request.urlopen("https://pay.test/refunds", b"7")

@pytest.mark.tracer({}script=["No."])
def test_it(tracer_recording):
    assert ask("Refund?") == "No."
    refund()
    tracer_recording.expect(tools=[], max_steps=1)
    assert tracer_recording.spent.calls == 0
    with pytest.raises(AssertionError, match="max_steps is 0"):
        tracer_recording.expect(max_steps=0)
"""


@pytest.mark.parametrize("mode", ["replay", "update", "accept", "record"])
def test_a_scripted_test_calls_nobody_in_any_mode(project, provider, world, mode):
    project.write("test_it.py", REFUND.format(""))
    said = project.pytest(f"--tracer-mode={mode}", code=1)
    assert "POST pay.test/refunds is not recorded" in said and "name a recording file" in said
    assert not (provider.requests or world.take() or [*project.folder.rglob("*.json")])


@pytest.mark.parametrize("mode", ["update", "record"])
def test_only_its_other_calls_are_recorded(project, provider, world, mode):
    project.write("test_it.py", REFUND.format('"pay.json", '))
    project.pytest(f"--tracer-mode={mode}")
    project.pytest()
    assert world.take() == ["POST pay.test/refunds"] and not provider.requests
    assert "Refund?" not in (project.folder / "recordings/pay.json").read_text()


def test_a_malformed_script_is_an_error_before_the_test_runs(project):
    project.write(
        "test_it.py", "import pytest\n@pytest.mark.tracer(script=[{'txt': ''}])\ndef test_it(): 1/0"
    )
    said = project.pytest(code=1)
    assert "script[0].txt is not a known key. The nearest is `text`" in said and "1 error" in said


CAUGHT = """
import unittest, pytest
from agent import ask

@pytest.mark.tracer(script=[{"text": "Hi", "when": {"contains": "Rome"}}])
class TestIt(unittest.TestCase):
    def test_it(self):
        try:
            said = ask("Paris")
        except OSError:
            said = "Sorry"
        self.assertEqual(said, "Hi")
"""


def test_in_unittest_a_caught_miss_is_part_of_the_failure(project):
    project.write("test_it.py", CAUGHT)
    project.pytest("--junitxml=report.xml", code=1)
    report = (project.folder / "report.xml").read_text()
    assert "'Sorry' != 'Hi'" in report and "nothing new contains 'Rome'" in report


def test_the_whole_run_has_a_budget_on_all_workers(project, provider):
    head = "import pytest, agent\n@pytest.mark.tracer\n@pytest.mark.parametrize('n', 'abcde')\n"
    project.write("test_it.py", head + "def test_it(n): agent.ask(n)")
    flags = "-p", "xdist", "-n2", "--tracer-mode=update", "--tracer-max-steps=3"
    assert "2 failed, 3 passed" in project.pytest(*flags, code=1) and len(provider.requests) == 3


def test_record_has_a_budget(project, provider):
    loop = "--", sys.executable, "-c", "import agent\nwhile True: agent.ask('More')"
    assert (
        "has taken its max_steps" in project.run("record", "--max-steps", 4, *loop, code=1).stderr
    )
    assert len(provider.requests) == len(project.exported()) == 4


def test_the_readmes_scripted_test_needs_no_key(project):
    del project.env["OPENAI_BASE_URL"]
    documents.write_files(project, (ROOT / "README.md").read_text())
    assert "1 passed" in project.pytest("test_scripted.py")


def test_the_types_name_every_key():
    declared = (ROOT / "clients/node/src/index.d.ts").read_text()
    for model, typed in ((Scripted, types.Answer), (When, types.When)):
        keys = {field.alias or name for name, field in model.model_fields.items()}
        assert keys == get_type_hints(typed).keys()
        assert all(f"  {key}?:" in declared for key in keys)


VERCEL = """
import { createOpenAI } from "@ai-sdk/openai";
import { Output, generateText, stepCountIs, streamText, tool } from "ai";
import assert from "node:assert/strict";
import { z } from "zod";

const model = createOpenAI({ apiKey: "test" })("gpt-4o");
const refund = tool({ inputSchema: z.object({ amount: z.number() }), execute: () => "negative" });
const script = [
  { tool_calls: [{ name: "refund", args: { amount: -5 } }] },
  { when: { result_of: "refund", contains: "negative" }, text: "I cannot." },
];
const asked = { model, prompt: "Go", tools: { refund }, stopWhen: stepCountIs(5) };
const run = () => streamText(asked).text;

test("loop", recorded({ script }, async (it) => {
  assert.equal(await run(), "I cannot.");
  await it.expect({ tools: [{ name: "refund", args: { amount: -5 } }], max_steps: 2 });
  await assert.rejects(it.expect({ never: ["refund"] }), /never be called/);
}));
test("json", recorded({ script: [{ json: { n: 1 } }] }, async () => {
  const output = Output.object({ schema: z.object({ n: z.number() }) });
  assert.deepEqual((await generateText({ model, prompt: "Go", output })).output, { n: 1 });
}));
test("unawaited", recorded({ script }, async (it) => void (await run(), it.expect({ tools: [] }))));
test("left", recorded({ script }, () => {}));
test("live", recorded(() => generateText({ model, prompt: "Go" })));
"""


def test_the_vercel_ai_sdk(in_node, provider):
    in_node.write_test("a.node.mjs", VERCEL)
    failures = in_node.run(
        *test_node.NODE, "a.node.mjs", TRACER_MODE="update", TRACER_MAX_STEPS="0"
    )
    expected = {
        "unawaited": "not those",
        "left": "never given",
        "live": "this run has taken its max_steps",
    }
    test_node.assert_failures(failures, expected)
    assert not provider.requests and not (in_node.folder / "recordings/a.node").exists()


@pytest.mark.parametrize("text", ['{"scirpt": ["Hi"]}', '{"version": 3, "script": ["Hi",]}'])
def test_recording_anew_leaves_a_script_with_a_slip_alone(project, provider, text):
    file = project.write("mine.json", text)
    assert "mine.json" in project("record", "-o", file, "--", "true", code=1).stderr
    assert file.read_text() == text
