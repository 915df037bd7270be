"""Opt-in: TRACER_MODEL_URL names a server that speaks all three protocols, such as llama.cpp's."""

import os

import anthropic
import openai
import pytest

from tests.support.rewrites import REQUESTS, changes_to, recorded, rewritten
from tracer.redaction.redactor import Redactor
from tracer.rerun.resend import send
from tracer.rerun.variant import Changes
from tracer.settings import Settings
from tracer.store.live.relay import Relay

URL = os.environ.get("TRACER_MODEL_URL")
pytestmark = pytest.mark.skipif(not URL, reason="TRACER_MODEL_URL is not set")

ASKED = [{"role": "user", "content": "What is the weather in Paris?"}]
SCHEMA = {
    "type": "object",
    "properties": {"location": {"type": "string"}},
    "required": ["location"],
}
TOOL = {"name": "get_weather", "description": "Get the weather.", "parameters": SCHEMA}


def call_each(url, stream):
    gpt = openai.OpenAI(base_url=f"{url}/v1", api_key="test")
    claude = anthropic.Anthropic(base_url=url, api_key="test")
    usual = {"model": "local", "stream": stream, "extra_body": {"temperature": 0}}
    replies = [
        gpt.chat.completions.create(
            **usual,
            messages=ASKED,
            tools=[{"type": "function", "function": TOOL}],
            tool_choice="required",
            max_tokens=60,
        ),
        gpt.responses.create(
            **usual,
            input=ASKED,
            tools=[{"type": "function", **TOOL}],
            tool_choice="required",
            max_output_tokens=60,
        ),
        claude.messages.create(
            **usual,
            messages=ASKED,
            tools=[{"name": "get_weather", "input_schema": SCHEMA}],
            tool_choice={"type": "any"},
            max_tokens=60,
        ),
    ]
    return [
        [e.to_dict(warnings=False) for e in (reply if stream else [reply])] for reply in replies
    ]


@pytest.mark.parametrize("stream", [False, True])
def test_a_tool_call_is_recorded_and_replayed_on_all_three_protocols(tracer, stream):
    recorder = tracer.serve("record", "--upstream", URL)
    live = call_each(recorder.url, stream)
    recorder.stop()
    rows = tracer.exported()
    assert sorted(row["protocol"] for row in rows) == [
        "anthropic",
        "openai-chat",
        "openai-responses",
    ]
    for row in rows:
        call = row["tool_calls"][0]
        assert (row["status"], call["name"]) == ("complete", "get_weather")
        assert "Paris" in call["args"]["location"]
    assert call_each(tracer.serve("replay", "last").url, stream) == live


SPOKEN = ("openai-chat", "openai-responses", "anthropic")


@pytest.mark.parametrize("source", REQUESTS)
@pytest.mark.parametrize("target", SPOKEN)
def test_the_server_takes_each_rewritten_request(source, target):
    original = recorded(source)
    changes = changes_to(original.request) if source == target else [("converted", Changes())]
    for name, variant in rewritten(original, changes, protocol=target, upstream=URL):
        limits = {key: 1 for key in variant.body if key.startswith("max_")}
        brief = variant._replace(body=variant.body | limits)
        capture = Relay(brief.to_send(), Redactor(Settings()), lambda step: None)
        list(send(capture))
        assert (capture.saved.status, capture.saved.error) == ("complete", None), name


@pytest.mark.parametrize("target", SPOKEN)
def test_a_rerun_in_any_protocol_finds_the_same_tool_call(tracer, target):
    recorder = tracer.serve("record", "--upstream", URL)
    call_each(recorder.url, stream=True)
    recorder.stop()
    said = tracer("rerun", "last", "--upstream", URL, "--protocol", target).stdout
    assert "The same behaviour in 3 of 3" in said
