import json
import time

import anthropic
import httpx
import openai
import pytest

from tests.support.replays import player_of, replaying
from tests.support.traffic import (
    MESSAGES,
    RESPONSES,
    ask,
    chat,
    chunk,
    exchange,
    said,
    sse,
    step,
    streamed,
    user,
    weather_loop,
)  # fmt: skip
from tracer import TracerError, decode

HI = ask(user("Hi"), stream=True)
STREAM = exchange(HI, streamed("a", "b", "c"))


def read_until_it_breaks(client, body=HI):
    received = b""
    with (
        pytest.raises(httpx.RemoteProtocolError),
        client.stream("POST", "/v1/chat/completions", json=body) as reply,
    ):
        for piece in reply.iter_raw():
            received += piece
    return received


@pytest.mark.usefixtures("each_server")
def test_an_unfinished_stream_replays_as_far_as_it_got_and_never_as_whole():
    partial = sse(chunk(content="It is"))
    with replaying([exchange(HI, partial, ending="broken")], repeat=True) as client:
        assert read_until_it_breaks(client) == partial
        read_until_it_breaks(client, ask(user("Hi")))


@pytest.mark.usefixtures("each_server")
def test_a_stream_that_its_client_left_stays_silent_for_a_while(monkeypatch):
    partial = sse(chunk(content="It is"))
    with replaying([exchange(HI, partial, ending="cancelled")], repeat=True) as client:
        with pytest.raises(httpx.ReadTimeout):
            client.ask(HI, timeout=0.3)
        monkeypatch.setattr("tracer.replay.reply._PATIENCE_SECONDS", 0.05)
        assert read_until_it_breaks(client) == partial
        read_until_it_breaks(client, ask(user("Hi")))


@pytest.mark.usefixtures("each_server")
def test_a_status_is_injected_as_often_as_asked_and_the_sdk_retries_at_once():
    with replaying([chat([user("Hi")], "ok")], fault=["1:429:2", "1:500"]) as client:
        sdk = openai.OpenAI(base_url=f"{client.url}/v1", api_key="test", max_retries=1)
        with pytest.raises(openai.RateLimitError) as caught:
            sdk.chat.completions.create(**ask(user("Hi")))
        assert caught.value.response.headers["retry-after-ms"] == "1"
        assert sdk.chat.completions.create(**ask(user("Hi"))).choices[0].message.content == "ok"


@pytest.mark.usefixtures("each_server")
def test_an_overload_has_the_protocols_own_shape():
    request = ask(user("Hi"), max_tokens=9)
    with (
        replaying([exchange(request, url=MESSAGES)], fault=["1:overload"]) as client,
        pytest.raises(anthropic.APIStatusError) as caught,
    ):
        anthropic.Anthropic(base_url=client.url, api_key="test", max_retries=0).messages.create(
            **request
        )
    assert (caught.value.status_code, caught.value.body["error"]["type"]) == (
        529,
        "overloaded_error",
    )


@pytest.mark.usefixtures("each_server")
def test_a_disconnect_or_an_error_after_some_events_leaves_the_answer_for_the_retry():
    with replaying([STREAM], fault=["1:disconnect:2", "1:error:1"]) as client:
        assert read_until_it_breaks(client) == sse(chunk(content="a"), chunk(content="b"))
        events = openai.OpenAI(base_url=f"{client.url}/v1", api_key="test").chat.completions.create(
            **HI
        )
        assert next(events).choices[0].delta.content == "a"
        with pytest.raises(openai.APIError, match="injected"):
            next(events)
        assert client.ask(HI).content == STREAM.response_body


@pytest.mark.usefixtures("each_server")
def test_a_stall_is_waited_out_or_given_up_on():
    with replaying([STREAM], fault=["1:stall:600", "1:stall:0.05"]) as client:
        with pytest.raises(httpx.ReadTimeout):
            client.ask(HI, timeout=0.2)
        assert client.ask(HI).content == STREAM.response_body
        assert "used up" in client.ask(HI).text


@pytest.mark.usefixtures("each_server")
def test_malformed_arguments():
    body = json.loads(weather_loop()[0].request_body)
    with replaying(weather_loop(), fault=["1:bad-args"]) as client:
        args = [step(body, client.ask(body).content).response.tool_calls[0].args for _ in range(2)]
    assert args == [None, {"city": "Paris"}]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("429", "STEP:KIND"),
        ("1:boom", "not a fault"),
        ("4:429", "no step 4"),
        ("3:bad-args", "calls a tool"),
    ],
)
def test_a_fault_that_cannot_happen_is_an_error(fault, cause):
    with pytest.raises(TracerError, match=cause):
        player_of(weather_loop(), fault=[fault])


@pytest.mark.usefixtures("each_server")
def test_the_recorded_pace_is_kept_only_when_asked():
    size = len(sse(chunk(content="a")))
    paced = STREAM.model_copy(update={"chunks": [(size, 100), (len(STREAM.response_body), 300)]})
    assert player_of([paced]).answer(decode(paced), False).is_instant
    pieces = player_of([paced], speed=2).answer(decode(paced), False).pieces
    assert [(at, len(piece)) for at, piece in pieces[:1]] == [(0.05, size)]
    with replaying([paced], speed=2) as client:
        began = time.monotonic()
        assert client.ask(HI).content == paced.response_body
        assert time.monotonic() - began >= 0.15


@pytest.mark.usefixtures("each_server")
@pytest.mark.parametrize(("speed", "wait"), [(None, "1"), (1, "30000")])
def test_a_recorded_retry_after(speed, wait):
    busy = exchange(HI, {"error": {}}, http_status=429, response_headers=[("retry-after", "30")])
    with replaying([busy], speed=speed) as client:
        assert client.ask(HI).headers["retry-after-ms"] == wait


def test_a_conversation_can_be_retried_after_a_fault_and_repeated():
    turn = exchange(
        {"input": "Hi", "conversation": "c"},
        {"id": "r", "status": "completed", "output": [said("ok")]},
        RESPONSES,
    )
    player = player_of([turn], fault=["1:disconnect:0"], repeat=True)
    assert [player.answer(decode(turn), False).status for _ in range(3)] == [200] * 3
