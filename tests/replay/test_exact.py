import json

import anthropic
import openai
import pytest

from tests.support.replays import player_of, replaying
from tests.support.traffic import (
    MESSAGES,
    RESPONSES,
    ask,
    calls,
    chat,
    completion,
    exchange,
    result,
    system,
    user,
    weather_loop,
)  # fmt: skip
from tracer import decode

TOOL = {
    "type": "function",
    "function": {"name": "f", "parameters": {"default": None, "maximum": 1}},
}
HISTORY = [
    system("Be brief."),
    user("Hi"),
    calls(("a", "f", '{"x": 1, "y": null}'), ("b", "f", '{"x": 2}')),
    result("a", '{"value": 1, "unit": null}'),
    result("b", "two"),
]
RECORDED = ask(*HISTORY, tools=[TOOL], temperature=1)


def changed(*replacements, **parameters):
    text = json.dumps(RECORDED | parameters)
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    return json.loads(text)


def outcome(body, headers=None):
    with replaying([exchange(RECORDED, completion("ok"))]) as client:
        return client.ask(body, headers=headers).headers["x-tracer-replay"]


SPELLINGS = {
    "key order": dict(reversed(RECORDED.items())),
    "1.0": changed(('"maximum": 1', '"maximum": 1.0'), temperature=1.0),
    "a text part with a cache marker": changed(
        ('"Hi"', '[{"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}]')
    ),
    "renamed ids": changed(('"a"', '"x"'), ('"b"', '"y"')),
    "results in another order": changed(messages=[*HISTORY[:3], HISTORY[4], HISTORY[3]]),
    "null for absent": changed(('"role": "user"', '"role": "user", "name": null'), stop=None),
    "space in arguments and results": changed(
        (r"\"x\": 1", r"\"x\":1.0"), (r"\"value\": ", r"\"value\":")
    ),
    "bookkeeping": changed(user="ann", metadata={"run": 2}, stream=False),
}
MEANINGS = {
    "a word": changed(("Be brief", "Be long")),
    "a space": changed(('"Hi"', '"Hi "')),
    "a role": changed(('"system"', '"developer"')),
    "swapped results": changed(
        messages=[*HISTORY[:3], result("b", HISTORY[3]["content"]), result("a", "two")]
    ),
    "null in arguments": changed((r", \"y\": null", "")),
    "null in a result": changed((r", \"unit\": null", "")),
    "null in a schema": changed(('"default": null, ', "")),
    "true for 1": changed(temperature=True),
    "the model": changed(model="gpt-5"),
    "an unknown parameter": changed(novelty=1),
    "an unknown field of a message": changed(('"role": "user"', '"role": "user", "weight": 2')),
    "a message of the wrong type": changed(messages=[*HISTORY, 7]),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_another_spelling_is_an_exact_hit(name):
    assert outcome(SPELLINGS[name]) == "exact"


@pytest.mark.parametrize("name", MEANINGS)
def test_another_meaning_is_a_miss(name):
    assert outcome(MEANINGS[name]) == "miss"


def test_only_headers_that_change_behaviour_count():
    assert outcome(RECORDED, {"user-agent": "other", "authorization": "Bearer other"}) == "exact"
    assert outcome(RECORDED, {"anthropic-beta": "new-feature"}) == "miss"


@pytest.mark.usefixtures("each_server")
def test_equal_requests_get_their_answers_in_order_each_once():
    failure = exchange(ask(user("Hi")), {"error": {"message": "Busy"}}, http_status=429)
    with replaying([failure, chat([user("Hi")], "one"), chat([user("Hi")], "two")]) as client:
        sdk = openai.OpenAI(base_url=f"{client.url}/openai/v1", api_key="test")
        texts = [
            sdk.chat.completions.create(**ask(user("Hi"))).choices[0].message.content for _ in "12"
        ]
        assert texts == ["one", "two"]
        assert "used up" in client.ask(ask(user("Hi"))).text


@pytest.mark.usefixtures("each_server")
def test_repeat_starts_over():
    with replaying([chat([user("Hi")], "one"), chat([user("Hi")], "two")], repeat=True) as client:
        replies = [client.ask(ask(user("Hi"))).json() for _ in range(3)]
    assert [reply["choices"][0]["message"]["content"] for reply in replies] == ["one", "two", "one"]


@pytest.mark.usefixtures("each_server")
def test_different_requests_may_come_in_any_order():
    with replaying(weather_loop()) as client:
        for recorded in reversed(weather_loop()):
            assert client.ask(json.loads(recorded.request_body)).content == recorded.response_body


@pytest.mark.usefixtures("each_server")
def test_a_miss_reaches_the_sdk_as_a_diagnosis_and_is_not_retried():
    body = json.loads(weather_loop()[2].request_body.replace(b'"sunny"', b'"hail"'))
    with replaying(weather_loop()) as client, pytest.raises(openai.BadRequestError) as caught:
        openai.OpenAI(base_url=f"{client.url}/v1", api_key="test").chat.completions.create(**body)
    assert caught.value.response.headers["x-should-retry"] == "false"
    assert caught.value.body["message"].splitlines()[:4] == [
        "step 3 of 3 differs from weather.json",
        '  result of get_weather(code="PAR")',
        "  - sunny",
        "  + hail",
    ]


@pytest.mark.usefixtures("each_server")
def test_a_miss_has_anthropics_shape_for_its_sdk():
    with (
        replaying([exchange(ask(user("Hi"), max_tokens=9), url=MESSAGES)]) as client,
        pytest.raises(anthropic.BadRequestError) as caught,
    ):
        anthropic.Anthropic(base_url=client.url, api_key="test").messages.create(
            **ask(user("Hi"), max_tokens=8)
        )
    assert caught.value.body["type"] == "error"
    assert "parameter max_tokens\n  - 9\n  + 8" in caught.value.body["error"]["message"]


@pytest.mark.usefixtures("each_server")
def test_traffic_that_is_not_decoded_matches_on_method_path_query_and_body():
    listing = exchange(b"", b"[1]", "https://llm.test/api/v1/models?limit=2&after=a", method="GET")
    with replaying([listing]) as client:
        assert client.get("/v1/models?limit=3&after=a").status_code == 400
        assert client.delete("/v1/models?limit=2&after=a").status_code == 400
        assert client.get("/openai/v1/models?after=a&limit=2").content == b"[1]"


@pytest.mark.usefixtures("each_server")
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"prompt": {"id": "pmpt_a"}}, {"prompt": {"id": "pmpt_b"}}),
        (
            {"prompt": {"variables": {"schema": "s", "a": None}}},
            {"prompt": {"variables": {"schema": "s"}}},
        ),
        ({"tools": [{"type": "agent", "id": "a"}]}, {"tools": [{"type": "agent", "id": "b"}]}),
        ({}, {"web_search_options": {"user_location": None}}),
    ],
)
def test_what_is_ignored_in_a_message_counts_in_a_parameter(old, new):
    with replaying([exchange({"input": "Hi", **old}, url=RESPONSES)]) as client:
        assert client.post("/v1/responses", json={"input": "Hi", **new}).status_code == 400


def test_a_tools_own_call_matches_on_its_whole_address_and_its_arguments():
    def get(url):
        return exchange(b"", url=url, method="GET")

    player = player_of(
        [get("https://tool.test/weather/v1/now?issue_key=A-1&api_key=a")], repeat=True
    )
    statuses = [
        player.answer(decode(get(f"https://{address}")), by_proxy=True).status
        for address in (
            "tool.test/weather/v1/now?issue_key=A-1&api_key=b",
            "tool.test/weather/v1/now?issue_key=B-2&api_key=a",
            "tool.test/air/v1/now?issue_key=A-1&api_key=a",
            "other.test/weather/v1/now?issue_key=A-1&api_key=a",
        )
    ]
    assert statuses == [200, 400, 400, 400]


@pytest.mark.parametrize("path", ["/v1/projects/p/endpoints/{}", "/hf-inference/models/org/m{}/v1"])
def test_a_model_that_only_the_path_names_counts(path):
    def call(number):
        url = f"https://llm.test{path.format(number)}/chat/completions"
        return exchange({"messages": [user("Hi")]}, completion("Hello"), url)

    player = player_of([call(111)])
    assert [player.answer(decode(call(n)), False).status for n in (222, 111)] == [400, 200]


@pytest.mark.usefixtures("each_server")
def test_a_visit_is_no_miss_and_an_unrecorded_call_is_named():
    with replaying(weather_loop()) as client:
        assert [client.get(path).status_code for path in ("/", "/favicon.ico")] == [404, 404]
        assert not client.verdict()["misses"]
        assert "GET /v1/models is not recorded in weather.json" in client.get("/v1/models").text
