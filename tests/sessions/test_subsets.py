"""`replay --update` with a command that runs only some of a file's tests, and dead media."""

import base64
import json
import random
import sys

import httpx
import pytest

from tests.support import projects

TESTS = ["Refund order seven", "What is the weather in Paris?", "Write a poem about herons"]


@pytest.mark.slow
def test_what_no_live_call_replaced_stays(tracer, provider):
    def update(*texts, flags=()):
        script = "import sys, agent; [agent.ask(text) for text in sys.argv[1:]]"
        command = ["--", sys.executable, "-c", script, *texts]
        said = tracer.run("replay", "e2e.json", "--update", *flags, *command).stderr
        steps = json.loads((tracer.folder / "e2e.json").read_text())["steps"]
        return [step["answer"]["text"].removeprefix("You said: ") for step in steps], said

    tracer.write("agent.py", projects.AGENT)
    tracer.env["OPENAI_BASE_URL"] = f"{provider.url}/v1"
    update(*TESTS)
    changed = "What is the weather in Rome?"
    held, said = update(changed)
    assert held == [TESTS[0], changed, TESTS[2]] and "behaviour changed" not in said
    assert all(words in said for words in (TESTS[0], TESTS[2], "--drop-unused"))
    assert update(changed, flags=["--drop-unused"])[0] == [changed]


@pytest.mark.slow
def test_a_calls_vectors_take_one_file_and_dead_media_goes(served):
    def run(mode, text):
        session = served.open("vectors/a.json", mode)
        body = {"model": "m", "input": [text] * 100}
        answer = httpx.post(f"{session.env['OPENAI_BASE_URL']}/embeddings", json=body).json()
        assert session.finish()["ok"]
        return answer

    for text in "abc":
        vectors = (
            base64.b64encode(random.Random(f"{text}{n}").randbytes(6144)) for n in range(100)
        )
        data = [{"index": n, "embedding": each.decode()} for n, each in enumerate(vectors)]
        served.provider.will(json.dumps({"data": data}).encode())
        live = run("update", text)
    assert len([*served.folder.glob("vectors/media/*")]) == 1 and run("replay", "c") == live
