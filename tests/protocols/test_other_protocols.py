"""What is particular to each of the other protocols."""

import json

import pytest

from tests.support.replays import replaying
from tests.support.traffic import RESPONSES, exchange, said, sse, step, user
from tracer import Usage

GEMINI = "https://llm.test/v1beta/models/g:generateContent"


def lines(*payloads):
    body = b"".join(json.dumps(payload).encode() + b"\n" for payload in payloads)
    return {"response": body, "response_headers": [("content-type", "application/x-ndjson")]}


def test_gemini_reads_snake_case_and_either_base64_alphabet_alike():
    def request(call, answer, signature, key):
        contents = [
            {
                "role": "model",
                "parts": [{call: {"name": "f", "args": {"my_arg": 1}}, key: signature}],
            },
            {"role": "user", "parts": [{answer: {"name": "f", "response": {"result": "ok"}}}]},
        ]
        return step({"contents": contents}, url=GEMINI).request

    snake = request("function_call", "function_response", "a-b_", "thought_signature")
    assert snake == request("functionCall", "functionResponse", "a+b/", "thoughtSignature")
    assert snake.messages[0].tool_calls[0].args == {"my_arg": 1}
    assert (snake.model, snake.messages[1].tool_results[0].text) == ("g", "ok")


def test_gemini_counts_thoughts_as_output_and_a_call_as_the_finish_reason():
    counts = {
        "promptTokenCount": 5,
        "toolUsePromptTokenCount": 2,
        "candidatesTokenCount": 3,
        "thoughtsTokenCount": 4,
    }
    candidate = {"content": {"parts": [{"functionCall": {"name": "f"}}]}, "finishReason": 1}
    response = step(
        {"contents": []}, {"candidates": [candidate], "usageMetadata": counts}, GEMINI
    ).response
    assert (response.usage.input_tokens, response.usage.output_tokens) == (7, 7)
    assert (response.finish_reason, response.tool_calls[0].id) == ("tool_calls", None)
    blocked = step({"contents": []}, {"promptFeedback": {"blockReason": "SAFETY"}}, GEMINI)
    assert blocked.response.finish_reason == "content_filter"


def test_bedrock_names_its_model_in_the_path_and_counts_cached_tokens_apart():
    url = "https://llm.test/model/arn%3Aaws%3Aprofile%2Fclaude/converse"
    usage = {"inputTokens": 1, "cacheReadInputTokens": 10, "outputTokens": 2}
    decoded = step(
        {"messages": [user([{"text": "Hi"}, {"cachePoint": {}}])]}, {"usage": usage}, url
    )
    assert (decoded.model, len(decoded.request.messages[0].parts)) == ("arn:aws:profile/claude", 1)
    assert decoded.response.usage.input_tokens == 11


@pytest.mark.usefixtures("each_server")
def test_ollamas_generate_streams_unless_told_otherwise():
    answer = lines(
        {"response": "A", "done": False}, {"response": "B", "done": True, "eval_count": 2}
    )
    recorded = exchange(
        {"model": "m", "prompt": "Hi"}, url="http://127.0.0.1:11434/api/generate", **answer
    )
    with replaying([recorded]) as client:
        whole = client.post(
            "/api/generate", json={"model": "m", "prompt": "Hi", "stream": False}
        ).json()
    assert (whole["response"], whole["eval_count"]) == ("AB", 2)


def test_cohere_v1():
    request = {
        "message": "Hi",
        "preamble": "Be brief.",
        "chat_history": [{"role": "CHATBOT", "message": "Yes?"}],
    }
    whole = {"text": "Hello", "finish_reason": "COMPLETE", "meta": {"tokens": {"input_tokens": 9}}}
    streamed = lines(
        {"event_type": "text-generation", "text": "Hel"},
        {"event_type": "stream-end", "response": whole},
    )
    for decoded in (
        step(request, whole, "https://llm.test/v1/chat"),
        step(request, url="https://llm.test/v1/chat", **streamed),
    ):
        assert [message.role for message in decoded.request.messages] == [
            "system",
            "assistant",
            "user",
        ]
        assert (decoded.response.text, decoded.response.usage) == ("Hello", Usage(input_tokens=9))


def test_gemini_interactions():
    body = sse(
        {
            "event_type": "step.start",
            "index": 0,
            "step": {"type": "function_call", "id": "c", "name": "f", "arguments": {}},
        },
        {
            "event_type": "step.delta",
            "index": 0,
            "delta": {"type": "arguments_delta", "arguments": '{"a":1}'},
        },
        {"event_type": "interaction.completed", "interaction": {"status": "requires_action"}},
    )
    decoded = step(
        {"model": "g", "input": "Hi", "previous_interaction_id": "i"},
        body,
        "https://llm.test/v1beta/interactions",
    )
    assert (decoded.request.previous_response_id, decoded.response.tool_calls[0].args) == (
        "i",
        {"a": 1},
    )


@pytest.mark.usefixtures("each_server")
def test_a_legacy_completion_is_decoded_and_served_only_in_its_own_form():
    body = sse(
        {"choices": [{"text": "Once"}]},
        {"choices": [{"text": " upon", "finish_reason": "length"}]},
        b"[DONE]",
    )
    recorded = exchange(
        {"model": "m", "prompt": "Tell", "stream": True}, body, "https://llm.test/v1/completions"
    )
    assert step(recorded.request_body, body, recorded.url).response.text == "Once upon"
    with replaying([recorded]) as client:
        assert (
            "parameter stream"
            in client.post("/v1/completions", json={"model": "m", "prompt": "Tell"}).text
        )


def test_embeddings_have_a_shape_and_are_no_run(tracer):
    answer = {
        "data": [{"embedding": [0.1, 0.2, 0.3]}, {"embedding": [0, 0, 1]}],
        "usage": {"prompt_tokens": 4},
    }
    tracer.load(
        exchange({"model": "e", "input": ["a", "b"]}, answer, "https://llm.test/v1/embeddings")
    )
    [row] = tracer.exported()
    assert (row["model"], row["vectors"], row["run_id"]) == (
        "e",
        {"count": 2, "dimensions": 3},
        None,
    )
    assert (
        [part["text"] for part in row["messages"][0]["parts"]],
        row["usage"]["input_tokens"],
    ) == (["a", "b"], 4)


@pytest.mark.usefixtures("each_server")
def test_a_background_job_is_one_step_counted_once(tracer):
    done = {
        "id": "resp_1",
        "status": "completed",
        "output": [said("Four.")],
        "usage": {"input_tokens": 7},
    }
    exchanges = [
        exchange(
            {"model": "m", "input": "2+2?", "background": True},
            {"id": "resp_1", "status": "queued"},
            RESPONSES,
        ),
        *(
            exchange(b"", body, f"{RESPONSES}/resp_1", method="GET")
            for body in ({**done, "status": "in_progress", "output": [], "usage": None}, done, done)
        ),
        exchange(
            {"model": "m", "input": "Sure?", "previous_response_id": "resp_1"},
            {**done, "id": "resp_2"},
            RESPONSES,
        ),
    ]
    tracer.load(*exchanges)
    for _ in ("as imported", "and reindexed"):
        first, second = json.loads(tracer("show", "last", "--json").stdout)["runs"]
        assert (first["step_count"], first["steps"][0]["answers"][0]["parts"][0]["text"]) == (
            1,
            "Four.",
        )
        assert (first["input_tokens"], second["steps"][0]["parent_id"]) == (7, "e1")
        assert tracer.sql("select sum(input_tokens) from exchanges") == [(14,)]
        tracer("reindex")
    with replaying(exchanges) as client:
        assert [client.get("/v1/responses/resp_1").json()["status"] for _ in "12"] == [
            "in_progress",
            "completed",
        ]


TOY = """
from tracer import Codec, Finish, Message, PartStart, Request, Text

class Shout(Codec):
    name = "shout"

    def recognises(self, call):
        return call.posts("/shout", "say")

    def decode_request(self, call):
        rest = {key: value for key, value in call.body.items() if key != "say"}
        said = Message(role="user", parts=[Text(text=call.body["say"])])
        return Request(messages=[said], parameters=rest)

    def decode_body(self, payload):
        return [PartStart(index=0, part=Text(text=payload["echo"])), Finish(reason="stop")]
"""


def test_a_package_adds_a_protocol_through_the_entry_point(tracer):
    tracer.write("site/toy.py", TOY)
    tracer.write(
        "site/toy-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: toy\nVersion: 1.0\n"
    )
    tracer.write(
        "site/toy-1.0.dist-info/entry_points.txt", "[tracer.protocols]\nshout = toy:Shout\n"
    )
    tracer.load(exchange({"say": "hi"}, {"echo": "HI"}, "https://toy.test/shout"))
    assert tracer.exported()[0]["protocol"] is None
    tracer.env["PYTHONPATH"] = str(tracer.folder / "site")
    tracer.run("reindex")
    assert tracer.sql("select protocol, text from exchanges join messages on is_answer") == [
        ("shout", "HI")
    ]
