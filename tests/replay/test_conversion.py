import json
from itertools import permutations

import anthropic
import httpx
import pytest

from tests.support import agents
from tests.support.provider import Provider
from tests.support.replays import replaying
from tests.support.traffic import MESSAGES, WRITABLE, ask, chat, chunk, exchange, sse, step, user
from tracer import Message, Request, Text, Tool, ToolResult

APIS = ["chat", "responses", "messages"]


@pytest.fixture(scope="module")
def loops():
    with Provider() as provider:
        found = {}
        for api, stream in ((api, stream) for api in APIS for stream in (False, True)):
            agents.run_at(provider.url, api, stream=stream)
            found[api, stream] = provider.exchanges[-3:]
        return found


@pytest.mark.usefixtures("each_server")
@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("streamed", [False, True])
def test_what_was_streamed_can_be_asked_for_whole_and_the_reverse(loops, api, streamed):
    with replaying(loops[api, streamed]) as client:
        assert agents.run_at(client.url, api, stream=not streamed) == "It is sunny in Paris."


@pytest.mark.usefixtures("each_server")
@pytest.mark.parametrize(("recorded", "live"), list(permutations(APIS, 2)))
def test_a_loop_replays_to_the_sdk_of_another_protocol(loops, recorded, live):
    with replaying(loops[recorded, False], portable=True) as client:
        assert agents.run_at(client.url, live, stream=True) == "It is sunny in Paris."


def run_in(codec, client):
    """The weather loop, spoken in the protocol of any codec."""
    tools = [Tool(name=name, parameters=agents.schema(name)) for name in agents.TOOLS]
    messages = [
        Message(role="system", parts=[Text(text="Be brief.")]),
        Message(role="user", parts=[Text(text="Weather?")]),
    ]
    while True:
        path, body = codec.encode_request(
            Request(model="m", messages=messages, tools=tools, stream=True)
        )
        reply = client.post(path, json=body)
        assert reply.status_code == 200, reply.text
        response = step(
            body,
            reply.content,
            f"https://llm.test{path}",
            response_headers=list(reply.headers.items()),
        ).response
        if not response.tool_calls:
            return response.text
        outcomes = [
            ToolResult(call_id=c.id, parts=[Text(text=agents.TOOLS[c.name][1])])
            for c in response.tool_calls
        ]
        messages = [
            *messages,
            response.message,
            *(Message(role="tool", parts=[o]) for o in outcomes),
        ]


@pytest.mark.slow
@pytest.mark.usefixtures("each_server")
@pytest.mark.parametrize("recorded", WRITABLE, ids=lambda codec: type(codec).__name__)
def test_any_protocol_replays_to_any_other(provider, recorded):
    with httpx.Client(base_url=provider.url, verify=False) as client:
        run_in(recorded, client)
    with replaying(provider.exchanges, portable=True, repeat=True) as client:
        assert {run_in(live, client) for live in WRITABLE} == {"It is sunny in Paris."}


@pytest.mark.usefixtures("each_server")
def test_another_protocol_is_a_miss_that_names_the_option(loops):
    with (
        replaying(loops["chat", False]) as client,
        pytest.raises(anthropic.BadRequestError, match="`portable`"),
    ):
        agents.run_at(client.url, "messages")


@pytest.mark.usefixtures("each_server")
def test_what_still_counts_across_protocols():
    def tool(kind="string", **more):
        return {"type": "object", "properties": {"a": {"type": kind}}, **more}

    function = {"name": "f", "parameters": tool(title="F", additionalProperties=False)}
    recorded = chat(
        [user("Hi")],
        "ok",
        {"tools": [{"type": "function", "function": function}], "temperature": 1},
    )
    usual = ask(
        user("Hi"), model="claude", max_tokens=5, tools=[{"name": "f", "input_schema": tool()}]
    )
    with replaying([recorded], portable=True, repeat=True) as client:

        def how(**changes):
            return client.post("/v1/messages", json=usual | changes).headers["x-tracer-replay"]

        assert how() == how(tool_choice={"type": "auto"}) == "converted"
        assert how(messages=[user("Ho")]) == how(system="New") == "miss"
        assert how(tools=[{"name": "f", "input_schema": tool("integer")}]) == "miss"
        assert how(tool_choice={"type": "tool", "name": "f"}) == "miss"
        assert how(output_config={"format": {"schema": tool()}}) == "miss"
        # Within its own protocol a request still matches in full.
        assert (
            client.ask({**json.loads(recorded.request_body), "temperature": 0}).status_code == 400
        )


@pytest.mark.usefixtures("each_server")
def test_what_a_conversion_drops_is_reported():
    content = [
        {"type": "thinking", "thinking": "Hmm", "signature": "s"},
        {"type": "text", "text": "ok", "citations": [{}]},
    ]
    recorded = exchange(ask(user("Hi")), {"content": content, "stop_reason": "end_turn"}, MESSAGES)
    with replaying([recorded], portable=True) as client:
        assert (
            client.ask(ask(user("Hi"))).headers["x-tracer-dropped"]
            == "citations, reasoning signatures"
        )
        assert "dropping citations" in next(iter(client.verdict()["notes"]))


@pytest.mark.usefixtures("each_server")
def test_a_usage_chunk_goes_only_to_a_client_that_asks_for_it():
    body = sse(
        chunk(content="ok"),
        chunk("stop"),
        {"choices": [], "usage": {"prompt_tokens": 3}},
        b"[DONE]",
    )
    with replaying(
        [exchange(ask(user("Hi"), stream=True, stream_options={"include_usage": True}), body)]
    ) as client:
        reply = client.ask(ask(user("Hi"), stream=True))
    response = step(ask(), reply.content).response
    assert (reply.headers["x-tracer-replay"], response.text, response.usage) == (
        "converted",
        "ok",
        None,
    )
