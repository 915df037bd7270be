import json

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from tests.support import corpus
from tests.support.commands import Tracer
from tests.support.traffic import (
    MESSAGES,
    RESPONSES,
    ask,
    chat,
    exchange,
    said,
    user,
    weather_loop,
)


@pytest.fixture
def recorded(tracer):
    tracer.load(chat([user("Think")], said("Done.")), *weather_loop(duration_ms=10))
    tracer("feedback", "r2", "up", "--note", "Well done")
    return tracer


def exported(tracer, *args):
    written = json.loads(tracer("export", *args, "--format", "otlp").stdout)
    return written["resourceSpans"][0]["scopeSpans"][0].get("spans", [])


def values(span):
    found = {item["key"]: next(iter(item["value"].values())) for item in span["attributes"]}
    listed = (".messages", ".definitions", "_instructions")
    return {key: json.loads(v) if key.endswith(listed) else v for key, v in found.items()}


def roles(span):
    return [message["role"] for message in values(span)["gen_ai.input.messages"]]


def test_otlp_to_a_file_and_to_a_receiver(recorded, provider):
    spans = json.loads(recorded("export", "r2", "--format", "otlp").stdout)["resourceSpans"][0][
        "scopeSpans"
    ][0]["spans"]
    names = [
        "invoke_agent traffic",
        "chat gpt-4o",
        "execute_tool get_city_code",
        "chat gpt-4o",
        "execute_tool get_weather",
        "chat gpt-4o",
    ]
    assert [span["name"] for span in spans] == names
    assert {span["parentSpanId"] for span in spans[1:]} == {spans[0]["spanId"]} and len(
        spans[0]["traceId"]
    ) == 32
    assert {"key": "gen_ai.usage.input_tokens", "value": {"intValue": "1000"}} in spans[1][
        "attributes"
    ]
    provider.will(b"")
    recorded("export", "r2", "--format", "otlp", "--endpoint", provider.url)
    received = ExportTraceServiceRequest.FromString(provider.requests[0].body)
    assert [span.name for span in received.resource_spans[0].scope_spans[0].spans] == names
    provider.will(b"", status=400)
    recorded("export", "--format", "otlp", "--endpoint", provider.url, code=1)


def test_a_run_has_its_whole_question_its_answer_and_its_rating(recorded):
    run = exported(recorded, "r2")[0]
    assert values(run)["input.value"] == "What is the weather in Paris?"
    assert values(run)["output.value"] == "It is sunny in Paris."
    assert "Well done" in json.dumps(run["events"])
    recorded.load(chat([user(long := "Why? " * 200 + "Say.")], "So."), name="long")
    [asked] = values(exported(recorded, "long")[0])["gen_ai.input.messages"]
    assert asked == {"role": "user", "parts": [{"type": "text", "content": long}]}


def test_every_model_call_has_its_tools_and_on_request_its_history(recorded):
    steps = exported(recorded, "r2")[1::2]
    assert [*map(roles, steps)] == [["user"], ["tool"], ["tool"]]
    assert values(steps[1])["output.value"] == 'get_weather({"code": "PAR"})'
    whole = exported(recorded, "r2", "--otlp-history")[1::2]
    assert roles(whole[2]) == ["user", "assistant", "tool", "assistant", "tool"]
    for step in map(values, steps + whole):
        assert step["gen_ai.system_instructions"][0]["content"] == "You report the weather."
        tools = step["gen_ai.tool.definitions"]
        assert [tool["name"] for tool in tools] == ["get_city_code", "get_weather"]
        assert tools[1]["parameters"]["required"] == ["code"]
    recorded("export", "--format", "har", "--otlp-history", code=2)


def test_a_history_holds_what_the_provider_held(tracer):
    def turn(number, **more):
        text = {"type": "output_text", "text": f"Answer {number}"}
        output = [{"type": "message", "role": "assistant", "content": [text]}]
        answer = {"id": f"resp_{number}", "status": "completed", "output": output}
        return exchange({"model": "gpt-5", "input": f"Ask {number}", **more}, answer, RESPONSES)

    tracer.load(turn(1), *(turn(n, previous_response_id=f"resp_{n - 1}") for n in (2, 3)))
    messages = values(exported(tracer, "r3", "--otlp-history")[1])["gen_ai.input.messages"]
    texts = [message["parts"][0]["content"] for message in messages]
    assert texts == ["Ask 1", "Answer 1", "Ask 2", "Answer 2", "Ask 3"]


def test_each_result_is_a_message_and_a_hosted_tool_leaves_the_answer_whole(tracer):
    image = {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": "QQ=="},
    }
    uses = [{"type": "tool_use", "id": id, "name": "look", "input": {}} for id in "ab"]
    results = [{"type": "tool_result", "tool_use_id": id, "content": id} for id in "ab"]
    content = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "x"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": []},
        {"type": "text", "text": "A heron."},
    ]
    request = ask(user([image]), said(uses), user(results), max_tokens=9, temperature=1)
    answer = {"type": "message", "role": "assistant", "content": content, "stop_reason": "end_turn"}
    tracer.load(exchange(request, answer, MESSAGES))
    step = values(exported(tracer, "--otlp-history")[1])
    assert [[part["type"] for part in m["parts"]] for m in step["gen_ai.input.messages"]] == [
        ["blob"],
        ["tool_call", "tool_call"],
        ["tool_call_response"],
        ["tool_call_response"],
    ]
    kinds = [part["type"] for part in step["gen_ai.output.messages"][0]["parts"]]
    assert kinds == ["server_tool_call", "server_tool_call_response", "text"]
    assert (step["gen_ai.request.max_tokens"], step["gen_ai.request.temperature"]) == ("9", 1.0)
    assert "QQ==" not in json.dumps(exported(tracer))


def test_a_retry_has_its_question_and_odd_values_do_no_harm(tracer):
    odd = {"temperature": "hot", "max_tokens": 10**30, "stop": [1]}
    failed = exchange(
        ask(user("Hi \ud83d"), **odd), {"error": {"message": "Busy"}}, http_status=500
    )
    tracer.load(failed, chat([user("Hi \ud83d")], "Hello", odd))
    _, first, second = exported(tracer)
    assert first["status"] == {"code": 2, "message": "Busy"}
    assert roles(second) == ["user"] and "gen_ai.request.temperature" not in values(second)


@pytest.mark.parametrize(
    "variable",
    [
        "OTEL_SDK_DISABLED=true",
        "OTEL_TRACES_SAMPLER=always_off",
        "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT=5",
        "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=1",
    ],
)
def test_the_applications_variables_take_nothing_away(recorded, variable):
    usual = exported(recorded)
    recorded.env.update([variable.split("=")])
    assert exported(recorded) == usual and len(usual) == 8


def test_two_machines_share_no_id(recorded, tmp_path_factory):
    with Tracer(tmp_path_factory.mktemp("other")) as other:
        other.load(chat([user("Think")], said("Thought.")))
        ours, theirs = exported(recorded, "r1")[0], exported(other, "r1")[0]
    assert ours["traceId"] != theirs["traceId"] and ours["spanId"] != theirs["spanId"]
    assert values(ours)["gen_ai.conversation.id"] != values(theirs)["gen_ai.conversation.id"]


def test_a_receiver_gets_its_key_and_a_second_try_and_may_reject(recorded, provider):
    recorded.env["OTEL_EXPORTER_OTLP_HEADERS"] = "Authorization=Bearer%20dummy"
    provider.will(b"", status=503)
    provider.will(b"")
    sending = "export", "r2", "--format", "otlp", "--endpoint", f"{provider.url}?key=hidden"
    assert "Sent 6 spans" in recorded(*sending).stderr
    assert provider.requests[1].path == "/v1/traces?key=hidden"
    assert provider.requests[1].headers["authorization"] == "Bearer dummy"
    partly = {"rejected_spans": 2, "error_message": "Too old"}
    provider.will(ExportTraceServiceResponse(partial_success=partly).SerializeToString())
    told = recorded(*sending, code=1).stderr
    assert "rejected 2 of 6 spans: 'Too old'" in told and "hidden" not in told


@corpus.needs_corpus
@pytest.mark.parametrize("group", corpus.GROUPS[:7])
def test_every_real_step_is_a_span(tracer, group):
    tracer("import", *corpus.files(group))
    steps = [span for span in exported(tracer, "--otlp-history") if span["kind"] == 3]
    query = "select count(*) from exchanges where run_id and poll_of is null"
    assert [(len({step["spanId"] for step in steps}),)] == tracer.sql(query)
