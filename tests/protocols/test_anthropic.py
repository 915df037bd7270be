from tests.support.traffic import MESSAGES, sse, step, user
from tracer import Media, Reasoning, Usage

HI = {"model": "claude", "max_tokens": 9, "messages": [user("Hi")]}


def block(index, start, *deltas):
    return [
        {"type": "content_block_start", "index": index, "content_block": start},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index},
    ]


def test_each_result_in_a_user_turn_is_a_message():
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA"}}
    content = [
        {"type": "tool_result", "tool_use_id": "a", "content": "no", "is_error": True},
        {"type": "tool_result", "tool_use_id": "b", "content": [image]},
        {"type": "document", "source": {"type": "url", "url": "https://doc.test/a.pdf"}},
    ]
    messages = step(
        {**HI, "system": "Be brief.", "messages": [user(content)]}, url=MESSAGES
    ).request.messages
    assert [message.role for message in messages] == ["system", "tool", "tool", "user"]
    assert messages[1].tool_results[0].is_error
    assert messages[2].tool_results[0].parts == [Media(media_type="image/png", data="AA")]
    assert messages[3].parts == [Media(kind="document", url="https://doc.test/a.pdf")]


def test_a_stream_with_thinking_a_search_and_a_call():
    counts = {"input_tokens": 10, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 5}
    body = sse(
        {"type": "message_start", "message": {"id": "m", "usage": {**counts, "output_tokens": 1}}},
        *block(
            0,
            {"type": "thinking", "thinking": ""},
            {"type": "thinking_delta", "thinking": "Hmm"},
            {"type": "signature_delta", "signature": "sig"},
        ),
        *block(1, {"type": "redacted_thinking", "data": "opaque"}),
        *block(2, {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}),
        *block(3, {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}),
        *block(
            4,
            {"type": "text", "text": ""},
            {"type": "text_delta", "text": "So"},
            {"type": "citations_delta", "citation": {"url": "u"}},
        ),
        *block(
            5,
            {"type": "tool_use", "id": "t", "name": "f"},
            {"type": "input_json_delta", "partial_json": '{"a": 1}'},
        ),
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use"},
            "usage": {"input_tokens": 20, "output_tokens": 7},
        },
        {"type": "message_stop"},
    )
    response = step(HI, body, MESSAGES).response
    parts = response.message.parts
    assert parts[:2] == [
        Reasoning(text="Hmm", signature="sig"),
        Reasoning(signature="opaque", redacted=True),
    ]
    assert parts[4].citations == [{"url": "u"}]
    assert [(call.name, call.args) for call in response.tool_calls] == [("f", {"a": 1})]
    assert response.usage == Usage(
        input_tokens=125,
        output_tokens=7,
        cache_read_tokens=100,
        cache_write_tokens=5,
        total_tokens=132,
    )


def test_a_successful_stream_that_holds_only_an_error():
    body = sse({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})
    response = step(HI, body, MESSAGES).response
    assert (response.status, response.error.type, response.usage) == (
        "failed",
        "overloaded_error",
        None,
    )


def test_a_thread_names_the_response_that_it_continues():
    body = {**HI, "thread": {"type": "continue", "previous_message_id": "msg_1"}}
    assert step(body, url=MESSAGES).request.previous_response_id == "msg_1"
