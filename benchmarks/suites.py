"""Tests with the openai SDK, against vcrpy and pytest-recording."""

import os
import subprocess
import sys
import time
from pathlib import Path

import openai
import vcr
from vcr.cassette import Cassette
from vcr.request import Request

from benchmarks import traffic
from benchmarks.harness import Figure, alternating, timed, tracer
from tests.support.provider import Provider

MATCH_ON = ["method", "path", "body"]
SUITE = """
import openai, pytest

@pytest.fixture(scope="module")
def vcr_config():
    return {"match_on": %r}

@pytest.mark.MARK
@pytest.mark.parametrize("number", range(%d))
def test_loop(number):
    names = ("get_city_code", "get_weather")
    tools = [{"type": "function", "function": {"name": name}} for name in names]
    messages = [{"role": "system", "content": %r}, {"role": "user", "content": f"Ticket {number}"}]
    with openai.OpenAI(api_key="test") as client:
        for _ in range(3):
            reply = client.chat.completions.create(model="gpt-4o", messages=messages, tools=tools)
            messages.append(message := reply.choices[0].message)
            for call in message.tool_calls or []:
                messages.append({"role": "tool", "tool_call_id": call.id, "content": "sunny"})
    assert message.content == "It is sunny in Paris."
"""


def sdk_call():
    bodies = [traffic.first_request(number, 2000, stream=False) for number in range(500)]
    answer = traffic.encoded(
        {"choices": [{"index": 0, "message": traffic.message("assistant", traffic.prose(0, 500))}]}
    )
    exchanges, cassette = [traffic.exchange(body, answer) for body in bodies], Cassette("peer.yaml")
    for item in exchanges:
        headers = {"Content-Type": "application/json"}
        response = {
            "status": {"code": 200, "message": "OK"},
            "headers": {"content-type": ["application/json"]},
            "body": {"string": answer},
        }
        cassette.append(Request("POST", item.url, item.request_body, headers), response)
    cassette._save(force=True)

    def call(base_url):
        client = openai.OpenAI(base_url=base_url, api_key="test", max_retries=0)
        # The calls are spread over the whole recording.
        return alternating(
            25, lambda n: timed(lambda: client.chat.completions.create(**bodies[n * 20]))
        )[0]

    with tracer("replay", traffic.write_har("ours.har", exchanges)) as server:
        ours = call(f"http://127.0.0.1:{server.port}/v1")
    with vcr.use_cassette("peer.yaml", match_on=MATCH_ON, record_mode="none"):
        peer = call("http://llm.test/v1")
    yield Figure(
        "an openai SDK call on 500 exchanges, against vcrpy", ours, peer, "ms", at_least=30
    )


def _against_pytest_recording(tests, rounds):
    """The seconds of each, from the command to its end."""
    suite = SUITE % (MATCH_ON, tests, traffic.prose("system", 2000))

    def run(plugin, mark, *args):
        Path(name := f"test_{mark}.py").write_text(suite.replace("MARK", mark))
        env = {
            **os.environ,
            "OPENAI_BASE_URL": f"{provider.url}/v1",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        }
        command = [sys.executable, "-m", "pytest", "-q", "-p", plugin, name, *args]
        began = time.perf_counter()
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert f"{tests} passed" in done.stdout and not done.returncode, done.stdout[-2000:]
        return time.perf_counter() - began

    with Provider() as provider:
        run("tracer", "tracer", "--tracer-mode=record")
        run("recording", "vcr", "--record-mode=once")
        assert len(provider.requests) == 2 * 3 * tests
    return alternating(rounds, lambda _: run("tracer", "tracer"), lambda _: run("recording", "vcr"))


def pytest_suite():
    times = _against_pytest_recording(200, rounds=3)
    yield Figure("200 three-step tests, against pytest-recording", *times, "s", at_most=0.7)


def one_test():
    times = _against_pytest_recording(1, rounds=5)
    yield Figure("one such test, from the command to its end", *times, "s", at_most=1)
