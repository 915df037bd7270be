from hypothesis import given
from hypothesis import strategies as st

from tests.support.traffic import RESPONSES, sse, step, user
from tracer import Media, ToolCall
from tracer.matching.keys import model_call_key

HI = {"model": "gpt-5", "input": "Hi"}
REASONING = {
    "type": "reasoning",
    "id": "rs_1",
    "summary": [
        {"type": "summary_text", "text": "One. "},
        {"type": "summary_text", "text": "Two."},
    ],
    "encrypted_content": "gAAA",
}
SEARCH = {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"query": "q"}}
CALL = {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "f", "arguments": '{"a":1}'}


def message(*content):
    return {"type": "message", "id": "msg_1", "role": "assistant", "content": list(content)}


def test_the_items_of_one_answer_are_one_message():
    media = [
        {"type": "input_image", "image_url": "https://img.test/a.png"},
        {"type": "input_file", "file_id": "file_1"},
    ]
    items = [
        user(media),
        REASONING,
        CALL,
        {"type": "function_call_output", "call_id": "c1", "output": "2"},
    ]
    body = {**HI, "instructions": "Be brief.", "input": items, "conversation": {"id": "conv_1"}}
    request = step(body, url=RESPONSES).request
    assert [m.role for m in request.messages] == ["system", "user", "assistant", "tool"]
    assert request.messages[1].parts == [
        Media(url="https://img.test/a.png"),
        Media(kind="document", file_id="file_1"),
    ]
    assert (request.messages[2].reasoning, request.conversation_id) == ("One. Two.", "conv_1")


def test_only_the_clients_calls_are_tool_calls():
    custom = {"type": "custom_tool_call", "call_id": "c2", "name": "sql", "input": "select 1"}
    body = {"id": "r", "status": "completed", "output": [REASONING, SEARCH, CALL, custom]}
    decoded = step(HI, body, RESPONSES)
    response = decoded.response
    assert [(c.id, c.args, c.arguments) for c in response.tool_calls] == [
        ("c1", {"a": 1}, '{"a":1}'),
        ("c2", None, "select 1"),
    ]
    [search] = [p for p in response.message.parts if isinstance(p, ToolCall) and p.provider_run]
    assert (search.name, response.finish_reason) == ("web_search", "tool_calls")
    assert decoded.codec.encode_response(response)["output"][:2] == [REASONING, SEARCH]


def test_a_refusal_that_was_cut_by_the_filter():
    body = {
        "status": "incomplete",
        "incomplete_details": {"reason": "content_filter"},
        "output": [message({"type": "refusal", "refusal": "No."})],
    }
    response = step(HI, body, RESPONSES).response
    assert (response.message.refusal, response.finish_reason) == ("No.", "content_filter")


def delta(number, text, **place):
    return {"type": "response.output_text.delta", "sequence_number": number, "delta": text, **place}


NUMBERED = [
    {"type": "response.created", "sequence_number": 0, "response": {"id": "r"}},
    *(delta(number, text, output_index=0) for number, text in enumerate("aabc", 1)),
]


@given(st.permutations(NUMBERED + NUMBERED[1:3]))
def test_repeats_and_disorder_change_nothing(events):
    assert step(HI, sse(*events), RESPONSES).response.text == "aabc"


def test_a_server_that_gives_no_output_index():
    body = sse(
        {"type": "response.output_item.added", "item": message()},
        {"type": "response.output_text.delta", "item_id": "msg_1", "delta": "On it."},
        {"type": "response.output_item.added", "item": {**CALL, "arguments": ""}},
        {"type": "response.function_call_arguments.delta", "item_id": "fc_1", "delta": "{}"},
    )
    response = step(HI, body, RESPONSES).response
    assert (response.text, response.tool_calls[0].arguments) == ("On it.", "{}")


def test_the_last_snapshot_overrules_the_deltas_unless_it_is_empty():
    def text_with(output):
        end = {"type": "response.completed", "response": {"status": "completed", "output": output}}
        return step(HI, sse(*NUMBERED, end), RESPONSES).response.text

    assert text_with([message({"type": "output_text", "text": "whole"})]) == "whole"
    assert text_with([]) == "aabc"


def key(body):
    decoded = step(body, url=RESPONSES)
    return model_call_key(decoded, decoded.codec, decoded.request).digest


def test_client_metadata_is_bookkeeping():
    assert key({**HI, "client_metadata": {"commit": "abc"}}) == key(HI)


def test_tools_that_come_as_an_input_item_are_on_offer():
    def body(name, id):
        tools = [{"type": "function", "name": name}]
        item = {"type": "additional_tools", "id": id, "role": "developer", "tools": tools}
        return {**HI, "input": [item, user("Hi")]}

    decoded = step(body("f", "at_1"), url=RESPONSES)
    request, codec = decoded.request, decoded.codec
    assert [tool.name for tool in request.tools] == ["f"]
    assert [message.role for message in request.messages] == ["system", "user"]
    written = codec.encode_request(request)[1]
    assert "tools" not in written and written["input"][0] == body("f", "at_1")["input"][0]
    later = step({**HI, "previous_response_id": "r"}, url=RESPONSES).request
    assert codec.continued(request, later).tools == request.tools
    assert key(body("f", "at_1")) == key(body("f", "at_2")) != key(body("g", "at_1"))
