"""Any field of an answer may come early, late or in pieces."""

import pytest

from tests.support.traffic import MESSAGES, ask, sse, step, user

GEMINI = "https://llm.test/v1beta/models/gemini-3:streamGenerateContent?alt=sse"
ASKED = {"contents": [{"parts": [{"text": "Hi"}]}]}


def piece(*arguments, **fields):
    listed = {"partialArgs": list(arguments)} if arguments else {}
    return {"functionCall": {"willContinue": True, **listed, **fields}}


def text(path, value):
    return {"jsonPath": path, "stringValue": value, "willContinue": True}


def gemini(*parts, finish=True):
    chunks = [{"candidates": [{"content": {"role": "model", "parts": [p]}}]} for p in parts]
    return step(ASKED, sse(*chunks, *[{"candidates": [{"finishReason": "STOP"}]}] * finish), GEMINI)


def calls(response):
    return [(call.id, call.name, call.args) for call in response.tool_calls]


END = {"functionCall": {}}
HERON = [
    {**piece(name="find"), "thoughtSignature": "AAAA"},
    piece(text("$.kind", "grey ")),
    piece(text("$.kind", "heron")),
    piece({"jsonPath": "$.limit", "numberValue": 3}),
    END,
]


def test_gemini_streams_one_call_in_pieces():
    response = gemini(*HERON, *HERON).response
    assert calls(response) == [(None, "find", {"kind": "grey heron", "limit": 3})] * 2
    assert response.finish_reason == "tool_calls"
    assert response.tool_calls[0].extra == {"thoughtSignature": "AAAA"}
    echoed = {"contents": [{"role": "model", "parts": [part]} for part in HERON * 2]}
    assert step(echoed, url=GEMINI).request.messages == [response.message]


def test_gemini_arguments_at_any_path():
    arguments = [
        text("$.a[0].b", "x"),
        {"jsonPath": "$.a[1]", "boolValue": False},
        {"jsonPath": "$['c.d']", "nullValue": None},
        {"jsonPath": "$.e[999999999]", "numberValue": 0},
    ]
    response = gemini(piece(name="fi"), piece(name="nd", id="c"), piece(*arguments), END).response
    assert calls(response) == [("c", "find", {"a": [{"b": "x"}, False], "c.d": None, "e": [0]})]


def test_gemini_calls_that_take_turns_are_told_apart_by_id():
    pieces = [piece(id="1", name="f"), piece(id="2", name="g"), piece(text("$.a", "x"), id="1")]
    assert calls(gemini(*pieces).response) == [("1", "f", {"a": "x"}), ("2", "g", {})]


def test_a_gemini_call_that_is_cut_keeps_what_came():
    assert calls(gemini(*HERON[:2], finish=False).response) == [(None, "find", {"kind": "grey "})]


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        ([("c", "get_", ""), (None, "time", "{"), (None, None, "}")], [("c", "get_time", {})]),
        ([("c", None, ""), ("1", None, ""), (None, "f", "{}")], [("c1", "f", {})]),
        ([("c", "f", "{"), ("c", "f", "}")], [("c", "f", {})]),
        ([("c", "f", ""), ("d", None, "{"), ("e", None, "}")], [("c", "f", {})]),
        ([(None, "f", "{}"), (None, "g", "{}")], [(None, "f", {}), (None, "g", {})]),
    ],
)
def test_a_chat_call_in_pieces(pieces, expected):
    listed = [{"index": 0, "id": i, "function": {"name": n, "arguments": a}} for i, n, a in pieces]
    chunks = [{"choices": [{"index": 0, "delta": {"tool_calls": [call]}}]} for call in listed]
    assert calls(step(ask(user("Hi")), sse(*chunks, b"[DONE]")).response) == expected


@pytest.mark.parametrize(
    ("later", "expected"),
    [([], "tool_use"), ([None], "tool_use"), (["max_tokens", None], "max_tokens")],
)
def test_anthropics_stop_reason_may_come_first(later, expected):
    call = {"type": "tool_use", "id": "t", "name": "f", "input": {"a": 1}}
    body = sse(
        {"type": "message_start", "message": {"content": [call], "stop_reason": "tool_use"}},
        *({"type": "message_delta", "delta": {"stop_reason": reason}} for reason in later),
        {"type": "message_stop"},
    )
    response = step({**ask(user("Hi")), "max_tokens": 1}, body, MESSAGES).response
    assert (response.choice.raw_finish_reason, response.status) == (expected, "complete")
    assert calls(response) == [("t", "f", {"a": 1})]


def test_ollamas_log_probabilities_are_gathered():
    body = b'{"response":"a","logprobs":[1]}\n{"response":"b","logprobs":[2],"done":true}\n'
    headers = [("content-type", "application/x-ndjson")]
    asked = {"model": "m", "prompt": "Hi"}
    decoded = step(asked, body, "http://llm.test/api/generate", response_headers=headers)
    assert decoded.response.extra["logprobs"] == [1, 2]
