import pytest

from tests.support.traffic import ask, calls, chunk, completion, result, sse, step, streamed, user
from tracer import Media, Opaque, Usage

HI = ask(user("Hi"))


def call_delta(arguments="", name=None, **fields):
    return chunk(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


def test_a_request_with_media_tools_and_unknown_fields():
    content = [
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA", "detail": "low"}},
        {"type": "image_url", "image_url": {"url": "https://img.test/a.png"}},
        {
            "type": "file",
            "file": {"filename": "a.pdf", "file_data": "data:application/pdf;base64,BB"},
        },
        {"type": "input_audio", "input_audio": {"format": "wav", "data": "CC"}},
        {"type": "hologram", "depth": 3},
    ]
    history = [{"role": "developer", "content": "Be brief."}, user(content)]
    request = step(
        ask(*history, calls(("c1", "look", "{}")), result("c1", "a cat"), top_k=3)
    ).request
    assert [message.role for message in request.messages] == ["system", "user", "assistant", "tool"]
    assert request.messages[1].parts == [
        Media(media_type="image/png", data="AAAA", extra={"image_url": {"detail": "low"}}),
        Media(url="https://img.test/a.png"),
        Media(kind="document", media_type="application/pdf", data="BB", name="a.pdf"),
        Media(kind="audio", media_type="audio/wav", data="CC"),
        Opaque(kind="hologram", value=content[4]),
    ]
    assert request.messages[3].tool_results[0].text == "a cat"
    assert request.parameters == {"top_k": 3}


def test_azure_names_the_model_in_the_path():
    url = "https://x.test/openai/deployments/mine/chat/completions?api-version=1"
    assert step({"messages": [user("Hi")]}, url=url).request.model == "mine"


@pytest.mark.parametrize(
    "deltas",
    [
        pytest.param(
            [
                call_delta("", "a", index=0, id="1"),
                call_delta("", "b", index=1, id="2"),
                call_delta('{"x"', index=0, id="1"),
                call_delta("{}", index=1, id=""),
                call_delta(": 1}", index=0),
            ],
            id="interleaved, with ids repeated or empty",
        ),
        pytest.param(
            [call_delta('{"x": 1}', "a", index=0, id="1"), call_delta("{}", "b", index=0, id="2")],
            id="all at index 0",
        ),
        pytest.param(
            [call_delta('{"x"', "a", id="1"), call_delta(": 1}"), call_delta("", "b", id="2")],
            id="no index",
        ),
    ],
)
def test_parallel_calls_in_each_dialect(deltas):
    response = step(HI, sse(*deltas, chunk("tool_calls"))).response
    assert [(c.id, c.name, c.args) for c in response.tool_calls] == [
        ("1", "a", {"x": 1}),
        ("2", "b", {}),
    ]
    assert (response.finish_reason, response.status) == ("tool_calls", "complete")


def test_arguments_that_do_not_parse_are_kept_with_the_reason():
    [call] = step(HI, completion(calls(("1", "a", '{"x": ')))).response.tool_calls
    assert (call.arguments, call.args) == ('{"x": ', None)
    assert "line 1, column 7" in call.args_error


@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning_content": "Hmm"},
        {"reasoning": "Hmm", "reasoning_details": [{"type": "reasoning.text", "text": "Hmm"}]},
        {"reasoning_details": [{"summary": "Hmm"}, {"type": "reasoning.encrypted", "data": "x"}]},
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hmm"}]}]},
    ],
)
def test_reasoning_under_each_of_its_names(fields):
    for body in (completion(fields), sse(chunk(**fields), chunk("stop"))):
        response = step(HI, body).response
        assert (response.reasoning, response.text) == ("Hmm", "")


def test_a_refusal_is_not_text():
    response = step(HI, sse(chunk(refusal="I can"), chunk(refusal="not."), chunk("stop"))).response
    assert (response.text, response.message.refusal) == ("", "I cannot.")


def test_several_choices():
    body = sse(chunk(index=1, content="B"), chunk(content="A"), chunk("length", 1), chunk("stop"))
    choices = step(HI, body).response.choices
    assert [(c.message.text, c.finish_reason) for c in choices] == [("A", "stop"), ("B", "length")]


@pytest.mark.parametrize(
    ("sent", "usage"),
    [
        ({"x_groq": {"usage": {"prompt_tokens": 5}}}, Usage(input_tokens=5)),
        (
            {"usage": {"prompt_tokens": 5, "completion_tokens": 2, "total_tokens": 17,
                       "completion_tokens_details": {"reasoning_tokens": 10}}},
            Usage(input_tokens=5, output_tokens=12, reasoning_tokens=10, total_tokens=17),
        ),
    ],
)  # fmt: skip
def test_usage_after_the_finish(sent, usage):
    assert step(HI, sse(chunk("stop"), {"choices": [], **sent})).response.usage == usage


def test_an_emoji_cut_between_its_halves_is_joined():
    assert step(HI, streamed("\ud83d", "\ude00")).response.text == "😀"


def test_a_stream_that_just_stops_is_interrupted():
    cut = step(HI, sse(chunk(content="It is")))
    assert (cut.status, cut.response.text) == ("interrupted", "It is")


def test_a_body_that_is_not_json_says_why_it_is_not_decoded():
    assert "not valid JSON" in step(HI, b"<html>").problem
    assert step(HI, b"<html>Bad gateway", http_status=502).error.message == "<html>Bad gateway"
