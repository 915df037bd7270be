"""What holds for every codec."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import strategies
from tests.support.provider import Provider
from tests.support.sdk_readers import READERS
from tests.support.traffic import WRITABLE, step
from tracer import Choice, Error, Message, Request, Response, Text, to_events, to_response
from tracer.model.jsonio import dump_bytes
from tracer.protocols.parts.common import with_result_names

every_codec = pytest.mark.parametrize("codec", WRITABLE, ids=lambda codec: type(codec).__name__)
OVER_HTTP = [codec for codec in WRITABLE if not codec.over_http]
"""The SDKs read the others in tests/over_grpc."""
ASKED = Request(
    model="m",
    messages=[Message(role="user", parts=[Text(text="Hi")])],
    parameters={"stream_options": {"include_usage": True}},
)


def encode(codec, response, stream):
    request = ASKED.model_copy(update={"stream": stream})
    if stream:
        return b"".join(codec.encode_stream(response, request)), codec.stream_content_type(request)
    return dump_bytes(codec.encode_response(response)), "application/json"


def answered(codec, body, content_type, stream=False, **fields):
    path, request = codec.encode_request(ASKED.model_copy(update={"stream": stream}))
    headers = [("content-type", content_type)]
    return step(request, body, f"https://llm.test{path}", response_headers=headers, **fields)


def through(codec, response, stream):
    decoded = answered(codec, *encode(codec, response, stream), stream)
    assert (decoded.protocol, decoded.streamed, decoded.problem) == (codec.name, stream, None)
    return decoded.response


def meaning(response):
    """All but what a protocol adds of its own, such as item ids, or has no place for."""
    parts = [part.model_dump(exclude={"extra"}) for part in response.message.parts]
    return (
        parts,
        response.finish_reason,
        response.usage.model_dump(exclude={"extra"}),
        response.status,
    )


@every_codec
@given(response=strategies.responses(), stream=st.booleans())
def test_encoding_then_decoding_a_response_is_the_identity(codec, response, stream):
    once = through(codec, response, stream)
    assert meaning(once) == meaning(response)
    assert through(codec, once, stream) == once


@pytest.mark.slow
@every_codec
@given(request=strategies.requests())
def test_encoding_then_decoding_a_request_is_the_identity(codec, request):
    path, body = codec.encode_request(request)
    decoded = step(body, url=f"https://llm.test{path}").request
    # In some protocols a result must also name its tool.
    named = request.model_copy(update={"messages": list(with_result_names(request.messages))})
    assert decoded == (named if codec.name in ("gemini", "ollama") else request)


@every_codec
@given(response=strategies.responses())
def test_streamed_equals_whole(codec, response):
    assert through(codec, response, stream=True) == through(codec, response, stream=False)


@pytest.mark.slow
@every_codec
@given(response=strategies.responses(), data=st.data())
def test_cutting_the_bytes_anywhere_changes_nothing(codec, response, data):
    body, content_type = encode(codec, response, stream=True)
    cuts = data.draw(st.sets(st.integers(0, len(body))) | st.just(set(range(len(body)))))
    framer, decoder = codec.framer(content_type, body), codec.stream_decoder()
    frames = [f for a, b in pairwise(sorted({0, *cuts, len(body)})) for f in framer.feed(body[a:b])]
    frames += framer.close()
    events = [event for frame in frames for event in decoder.feed(frame)] + decoder.close()
    assert b"".join(frame.raw for frame in frames) == body
    assert to_response(events) == through(codec, response, stream=True)
    assert any(map(codec.is_last, frames[-2:])) and not any(map(codec.is_last, frames[:-2]))


@every_codec
@given(response=strategies.responses())
def test_the_short_way_for_plain_words_changes_no_event(codec, response):
    streamed = answered(codec, *encode(codec, response, stream=True), True)
    thorough = codec.stream_decoder()
    thorough.plain_text = lambda payload: None
    events = thorough.read(streamed.frames)
    assert streamed.response == to_response(events)
    assert streamed.events == events


@pytest.mark.slow
@every_codec
@given(response=strategies.responses(), data=st.data())
def test_a_stream_cut_short_keeps_what_came_and_is_not_complete(codec, response, data):
    body, content_type = encode(codec, response, stream=True)
    frames = answered(codec, body, content_type, True).frames
    last = next(number for number, frame in enumerate(frames) if codec.is_last(frame))
    end = data.draw(st.integers(1, max(1, sum(len(frame.raw) for frame in frames[:last]))))
    cut = answered(codec, body[:end], content_type, True, ending="broken")
    assert (cut.status, cut.problem) == ("interrupted", None)
    assert response.text.startswith(cut.response.text)


@pytest.mark.slow
@every_codec
@given(response=strategies.responses())
def test_an_error_in_mid_stream_keeps_what_came_before(codec, response):
    choice = response.choice.model_copy(update={"finish_reason": None})
    failed = Response(choices=[choice], error=Error(message="Overloaded"), status="failed")
    decoded = through(codec, failed, stream=True)
    assert (decoded.status, decoded.error.message, decoded.text) == (
        "failed",
        "Overloaded",
        response.text,
    )


@every_codec
@pytest.mark.parametrize("status", [400, 429, 500, 529])
def test_http_errors(codec, status):
    body = codec.encode_error(status, Error(message="No."))
    decoded = answered(codec, body, "application/json", http_status=status)
    assert (decoded.status, decoded.response.error.message) == ("failed", "No.")


@pytest.fixture(scope="module")
def server():
    with Provider() as running:
        yield running


@pytest.mark.parametrize("codec", OVER_HTTP, ids=lambda codec: type(codec).__name__)
@settings(max_examples=12)
@given(response=strategies.responses(endings=["stop"]), stream=st.booleans())
def test_the_providers_sdk_reads_what_we_encode(codec, server, response, stream):
    body, content_type = encode(codec, response, stream)
    server.will(body, headers={"content-type": content_type})
    calls = [(call.name, call.args) for call in response.tool_calls]
    assert READERS[type(codec).__name__](server.url, stream) == (response.text, calls)


@given(strategies.responses())
def test_events_fold_back_into_their_response(response):
    assert to_response(to_events(response)) == response


@every_codec
@pytest.mark.parametrize("stream", [False, True])
def test_a_refusal_keeps_its_words_where_a_protocol_has_no_field_for_it(codec, stream):
    message = Message(parts=[Text(text="I cannot help.", refusal=True)])
    refused = Response(choices=[Choice(message=message, finish_reason="stop")])
    said = through(codec, refused, stream).message
    assert (said.refusal or said.text) == "I cannot help."
