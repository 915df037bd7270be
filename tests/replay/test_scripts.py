"""Answers that a person wrote, as the real SDKs and frameworks get them."""

import json
import math
import sys
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx
import ollama
import openai
import pytest
from google import genai
from pydantic import BaseModel

from tests.support.replays import player_of, replaying
from tests.support.traffic import (
    WEATHER_TOOLS,
    WRITABLE,
    ask,
    chat,
    exchange,
    system,
    user,
    weather_loop,
)
from tracer import TracerError, decode

CITY = {"name": "get_city_code", "args": {"city": "Paris"}}


class City(BaseModel):
    name: str
    people: int


PARIS = {"name": "Paris", "people": 2}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("codec", WRITABLE, ids=lambda codec: type(codec).__name__)
def test_it_answers_in_every_protocol(codec, stream):
    request = decode(weather_loop()[0]).request.replace(stream=stream)
    request = request.replace(parameters={"stream_options": {"include_usage": True}})
    path, body = codec.encode_request(request)
    asked = exchange(body, url=f"https://llm.test{path}")
    player = player_of([], script=[{"tool_calls": [CITY]}, {"reasoning": "Hm.", "text": "Done."}])
    replies = [player.answer_by_script(decode(asked), False) for _ in "ab"]
    called, said = (
        decode(asked.replace(response_body=it.body, response_headers=it.headers)).response
        for it in replies
    )
    [call] = called.tool_calls
    assert (call.name, call.args, called.finish_reason) == (
        *CITY.values(),
        "tool_calls",
    ) and call.id
    assert (said.text, said.finish_reason) == ("Done.", "stop")
    assert said.usage.input_tokens > 0 < said.usage.output_tokens


def test_json_is_structured_output_in_each_sdk():
    with replaying([], script=[{"json": PARIS, "times": 4}]) as served:
        sdk = openai.OpenAI(base_url=f"{served.url}/v1", api_key="test")
        assert sdk.responses.parse(model="m", input="Hi", text_format=City).output_parsed == City(
            **PARIS
        )
        claude = anthropic.Anthropic(base_url=served.url, api_key="test").messages
        asked = {"model": "m", "max_tokens": 9, "messages": [user("Hi")]}
        assert claude.parse(**asked, output_format=City).parsed_output == City(**PARIS)
        tools = [{"name": name, "input_schema": City.model_json_schema()} for name in "ab"]
        forced = claude.create(**asked, tools=tools, tool_choice={"type": "tool", "name": "a"})
        assert (forced.content[0].name, forced.content[0].input) == ("a", PARIS)
        google = genai.Client(api_key="test", http_options={"base_url": served.url})
        config = {"response_mime_type": "application/json", "response_schema": City}
        assert google.models.generate_content(
            model="m", contents="Hi", config=config
        ).parsed == City(**PARIS)
        assert served.verdict()["ok"]


def refund(order: int, amount: int) -> str:
    """Refund an order."""
    return "The amount is negative." if amount < 0 else "Done."


REFUSED = [
    {"tool_calls": [{"name": "refund", "args": {"order": 7, "amount": -5}}]},
    {"when": {"result_of": "refund", "contains": "negative"}, "json": PARIS},
]


@pytest.mark.slow
@pytest.mark.parametrize("model", ["openai-chat:m", "openai-responses:m", "anthropic:m"])
def test_pydantic_ai(model, monkeypatch):
    from pydantic_ai import Agent

    with replaying([], script=[*REFUSED, {"json": [1, 2]}]) as served:
        for name, route in (("OPENAI", "/v1"), ("ANTHROPIC", "")):
            monkeypatch.setenv(f"{name}_BASE_URL", served.url + route)
            monkeypatch.setenv(f"{name}_API_KEY", "test")
        assert Agent(model, tools=[refund], output_type=City).run_sync("Go").output == City(**PARIS)
        assert Agent(model, output_type=list[int]).run_sync("Go").output == [1, 2]
        assert served.verdict()["ok"]


@pytest.mark.slow
def test_langgraph():
    from langchain.agents import create_agent
    from langchain.agents.structured_output import ToolStrategy
    from langchain_openai import ChatOpenAI

    with replaying([], script=REFUSED) as served:
        model = ChatOpenAI(model="m", base_url=f"{served.url}/v1", api_key="test", streaming=True)
        graph = create_agent(model, [refund], response_format=ToolStrategy(City))
        assert graph.invoke({"messages": [user("Go")]})["structured_response"] == City(**PARIS)


def test_embeddings_are_stable_and_of_the_size_that_was_asked_for():
    with replaying([], script=[]) as served:
        embed = openai.OpenAI(base_url=f"{served.url}/v1", api_key="test").embeddings.create
        a, b, again = (
            it.embedding for it in embed(model="e", input=["a", "b", "a"], dimensions=8).data
        )
        assert a == again != b and len(a) == 8 and math.hypot(*a) == pytest.approx(1)
        assert len(embed(model="text-embedding-3-large", input="a").data[0].embedding) == 3072
        google = genai.Client(api_key="test", http_options={"base_url": served.url})
        config = {"output_dimensionality": 8}
        assert (
            google.models.embed_content(model="e", contents="a", config=config).embeddings[0].values
            == a
        )
        assert ollama.Client(served.url).embed("e", "a", dimensions=8).embeddings == [a]


def test_parallel_agents_get_their_own_answers():
    whens = [
        {"system": "judge"},
        {"model": "small-*"},
        {"offers": "get_weather"},
        {"contains": "Rome"},
    ]
    asked = [ask(system("You judge."), user("Hi")), ask(user("Hi"), model="small-1")]
    asked += [ask(user("Hi"), **WEATHER_TOOLS), ask(system("Not Paris"), user("To Rome"))]
    script = [{"when": when, "text": str(n)} for n, when in enumerate(whens)]
    with replaying([], script=script[::-1]) as served, ThreadPoolExecutor(4) as pool:
        said = [it.json()["choices"][0]["message"]["content"] for it in pool.map(served.ask, asked)]
    assert said == [*"0123"]


def test_a_request_with_no_answer_is_shown_with_the_reasons():
    with replaying(
        [], script=[{"when": {"contains": "Rome", "offers": "pay"}, "text": "Yes"}]
    ) as served:
        message = served.ask(ask(system("Be kind."), user("To Paris"))).json()["error"]["message"]
        assert not served.verdict()["ok"]
    assert "user: To Paris" in message and "system: Be kind." in message
    assert (
        "answer 1 (Yes) does not fit: nothing new contains 'Rome', and pay is not offered"
        in message
    )


@pytest.mark.parametrize("allowed", [False, True])
def test_an_answer_that_is_left_over_fails(allowed):
    with replaying([], script=[{"text": "Again", "times": 2}], allow_unused=allowed) as served:
        served.ask(ask(user("Hi")))
        assert served.verdict()["ok"] == allowed
        assert allowed or "answer 1 (Again), given 1 of 2 times" in served.verdict()["failure"]


@pytest.mark.parametrize(("meant", "status"), [(False, 400), (True, 200)])
def test_a_call_of_a_tool_that_is_not_offered_must_be_meant(meant, status):
    with replaying([], script=[{"tool_calls": [CITY], "unoffered": meant}]) as served:
        assert served.ask(ask(user("Hi"))).status_code == status


def test_an_answer_waits_out_a_fault():
    with replaying([], script=["One", "Two"], fault="2:500") as served:
        assert [served.ask(ask(user("Hi"))).status_code for _ in "abc"] == [200, 500, 200]
        assert served.verdict()["ok"]


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (["a", {"txet": "b"}], r"script\[1\].txet is not a known key. The nearest is `text`"),
        ([{"tool_calls": [{"nmae": "f"}]}], r"tool_calls\[0\].nmae .* `name`"),
        ([{"tool_calls": [{"name": "f", "arguments": {}}]}], "`args`"),
        ([{"text": "a", "when": {"contain": "b"}}], "when.contain .* `contains`"),
        ([{"when": {"contains": "b"}}], r"script\[0\]: an answer needs"),
        ([{"text": "a", "times": 0}], r"script\[0\].times"),
        ({"text": "a"}, "script: Input should be a valid list"),
    ],
)
def test_a_malformed_script_names_its_place(script, said):
    with pytest.raises(TracerError, match=said):
        player_of([], script=script)


def test_a_run_becomes_a_script_that_replays_under_another_prompt(tracer):
    tracer.load(*weather_loop())
    tracer("export", "last", "--format", "script", "-o", "s.json")
    script = json.loads((tracer.folder / "s.json").read_text())["script"]
    assert script[0] == {"tool_calls": [CITY]} and script[2] == "It is sunny in Paris."
    url = tracer.serve("replay", "s.json").url + "/v1/chat/completions"
    said = [httpx.post(url, json=ask(user("Other"), **WEATHER_TOOLS)).text for _ in script]
    assert "sunny in Paris" in said[2]


def test_calls_that_ran_side_by_side_are_exported_with_a_when(tracer):
    tracer.load(*(chat([user(city)], f"In {city}", duration_ms=500) for city in ("Rome", "Oslo")))
    script = json.loads(tracer("export", "--format", "script").stdout)["script"]
    assert script[1] == {"text": "In Oslo", "when": {"contains": "Oslo"}}


@pytest.mark.slow
def test_a_file_with_a_script_never_goes_live_and_is_never_written(tracer, provider):
    path = tracer.write("s.json", '{"script": ["One"]}')
    program = "import openai\nfor _ in 'ab':\n"
    program += "    print(openai.OpenAI().responses.create(model='m', input='Hi').output_text)"
    tracer.env["OPENAI_BASE_URL"] = f"{provider.url}/v1"
    ran = tracer.run("replay", "s.json", "--update", "--", sys.executable, "-c", program, code=1)
    assert ran.stdout == "One\n" and "used up" in ran.stderr
    assert path.read_text() == '{"script": ["One"]}' and not provider.requests
