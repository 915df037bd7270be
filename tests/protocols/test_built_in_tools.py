"""Tools with item types of their own, whether the provider or the application runs them."""

import pytest
from openai.types.responses import ResponseOutputItem
from pydantic import TypeAdapter

from tests.support.traffic import MESSAGES, RESPONSES, exchange, sse, step, user
from tracer import Media, ToolCall
from tracer.analysis.findings import in_answer
from tracer.matching.keys import model_call_key
from tracer.protocols.edits.answer import AnswerCall, answer_of, with_answer
from tracer.protocols.edits.conversion import portable_response

HI = {"model": "gpt-5", "input": "Hi"}
GEMINI = "https://llm.test/v1beta/models/gemini-3:generateContent"
INTERACTIONS = "https://llm.test/v1beta/interactions"
PICTURE = "data:image/png;base64,AAAA"


def item(kind, **fields):
    return {"type": kind, "id": "i1", "status": "completed", **fields}


def printed(code):
    return [{"stdout": "a\n", "stderr": "b", "outcome": {"type": "exit", "exit_code": code}}]


def completed(*output):
    return {"id": "r", "status": "completed", "output": list(output)}


def outcomes(message):
    results = {result.call_id: result for result in message.tool_results}
    calls = [part for part in message.parts if isinstance(part, ToolCall) and part.provider_run]
    return [(call.name, results[call.id].text, results[call.id].is_error) for call in calls]


def streamed_again(decoded):
    body = b"".join(decoded.codec.encode_stream(decoded.response, decoded.request))
    return step(decoded.exchange.request_body, body, decoded.exchange.url).response


CLICK = {"type": "click", "button": "left", "x": 1, "y": 2}
SCREEN = {"output": {"type": "computer_screenshot", "image_url": PICTURE}}
DELETE = {"type": "delete_file", "path": "a"}
LS = {"commands": ["ls"]}
EXEC = {"type": "exec", "command": ["ls"], "env": {}}
UNCHECKED = {"pending_safety_checks": []}


@pytest.mark.parametrize(
    ("name", "asked", "args", "answer", "text", "failed"),
    [
        ("apply_patch", {"operation": DELETE}, DELETE, {}, "", False),
        (
            "apply_patch",
            {"operation": DELETE},
            DELETE,
            {"status": "failed", "output": "No"},
            "No",
            True,
        ),
        ("shell", {"action": LS}, LS, {"output": printed(0)}, "a\nb", False),
        ("shell", {"action": LS}, LS, {"output": printed(2)}, "a\nb", True),
        ("local_shell", {"action": EXEC}, EXEC, {"output": "a"}, "a", False),
        ("computer", {"action": CLICK, **UNCHECKED}, CLICK, SCREEN, "", False),
        ("computer", {"actions": [CLICK], **UNCHECKED}, {"actions": [CLICK]}, SCREEN, "", False),
    ],
)
def test_built_in_calls_that_the_application_runs(name, asked, args, answer, text, failed):
    call = item(f"{name}_call", call_id="c1", **asked)
    tools = [{"type": "computer_use_preview" if name == "computer" else name}]
    first = step({**HI, "tools": tools}, completed(call), RESPONSES)
    assert [(c.id, c.name, c.args) for c in first.response.tool_calls] == [("c1", name, args)]
    assert first.response.finish_reason == "tool_calls"
    assert not list(in_answer(first, first.request))
    assert first.codec.encode_response(first.response)["output"] == [call]
    assert streamed_again(first).message == first.response.message
    assert portable_response(first.response, "")[0].tool_calls[0].args == args

    items = [call, item(f"{name}_call_output", call_id="c1", **answer)]
    request = step({**HI, "tools": tools, "input": items}, url=RESPONSES).request
    [result] = request.messages[1].tool_results
    assert (result.call_id, result.text, result.is_error) == ("c1", text, failed)
    written = first.codec.encode_request(request)[1]
    assert (written["input"], written["tools"]) == (items, tools)


def test_an_edited_built_in_call_is_one_that_the_sdk_reads():
    first = step(HI, completed(item("shell_call", call_id="c1", action=LS)), RESPONSES)
    calls = [AnswerCall(name="shell", args={"commands": ["pwd"]}), AnswerCall(id="c1", name="f")]
    edited = with_answer(first, answer_of(first).model_copy(update={"tool_calls": calls}), "")
    output = edited.codec.encode_response(edited.response)["output"]
    shell, function = map(TypeAdapter(ResponseOutputItem).validate_python, output)
    assert (shell.action.commands, function.name) == (["pwd"], "f")


MCP = {"name": "ask", "arguments": "{}", "server_label": "s"}
REFUSED = {"type": "http_error", "code": 500, "message": "Down"}
RAN = [{"type": "logs", "logs": "2"}, {"type": "image", "url": PICTURE}]
CONTAINER = {"type": "container_reference", "container_id": "k"}


@pytest.mark.parametrize(
    ("output", "outcome"),
    [
        ([item("mcp_call", **MCP, output="Yes")], ("ask", "Yes", False)),
        ([item("mcp_call", **MCP, error=REFUSED, status="failed")], ("ask", "Down", True)),
        ([item("mcp_call", **MCP, error="Down")], ("ask", "Down", True)),
        (
            [item("code_interpreter_call", code="1+1", outputs=RAN)],
            ("code_interpreter", "2", False),
        ),
        ([item("web_search_call", status="failed")], ("web_search", "The call failed.", True)),
        (
            [item("file_search_call", results=[{"text": "a"}])],
            ("file_search", '{"text":"a"}', False),
        ),
        ([item("image_generation_call", result="AAAA")], ("image_generation", "", False)),
        (
            [
                item("shell_call", call_id="c1", action=LS, environment=CONTAINER),
                item("shell_call_output", call_id="c1", output=printed(1)),
            ],
            ("shell", "a\nb", True),
        ),
    ],
)
def test_tools_that_openai_runs_have_results(output, outcome):
    first = step(HI, completed(*output), RESPONSES)
    assert outcomes(first.response.message) == [outcome]
    assert first.response.finish_reason == "stop"
    assert first.codec.encode_response(first.response)["output"] == output
    assert streamed_again(first).message == first.response.message
    echoed = step({**HI, "input": [user("Hi"), *output]}, url=RESPONSES).request
    assert echoed.messages[1:] == [first.response.message]


def test_a_search_that_only_the_server_holds_is_known_by_its_id():
    def key(id):
        asked = step({**HI, "input": [item("web_search_call", id=id)]}, url=RESPONSES)
        return model_call_key(asked, asked.codec, asked.request).digest

    assert key("ws_1") != key("ws_2")


@pytest.mark.parametrize(
    ("content", "failed"),
    [
        ({"type": "bash_code_execution_tool_result_error", "error_code": "unavailable"}, True),
        ({"type": "bash_code_execution_result", "return_code": 1, "stderr": "No"}, True),
        ({"type": "bash_code_execution_result", "return_code": 0, "stdout": "Yes"}, False),
    ],
)
def test_tools_that_anthropic_runs_say_when_they_failed(content, failed):
    blocks = [
        {"type": "server_tool_use", "id": "s1", "name": "bash_code_execution", "input": {}},
        {"type": "bash_code_execution_tool_result", "tool_use_id": "s1", "content": content},
    ]
    asked = {"model": "m", "max_tokens": 1, "messages": [user("Hi")]}
    first = step(asked, {"content": blocks, "stop_reason": "end_turn"}, MESSAGES)
    assert outcomes(first.response.message)[0][2] is failed
    assert first.codec.encode_response(first.response)["content"] == blocks


def test_tools_that_gemini_runs_have_results(tracer):
    parts = [
        {"executableCode": {"language": "PYTHON", "code": "1/0"}, "thoughtSignature": "AAAA"},
        {"codeExecutionResult": {"outcome": "OUTCOME_FAILED", "output": "No"}},
        {"executableCode": {"language": "PYTHON", "code": "print(1)"}},
        {"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": "1"}},
        {"toolCall": {"id": "t", "toolType": "URL_CONTEXT", "args": {"urls": ["u"]}}},
        {"toolResponse": {"id": "t", "toolType": "URL_CONTEXT", "response": {"a": 1}}},
    ]
    content = {"role": "model", "parts": parts}
    asked = {"contents": [{"parts": [{"text": "Hi"}]}]}
    body = {"candidates": [{"content": content, "finishReason": "STOP"}]}
    first = step(asked, body, GEMINI)
    assert first.response.finish_reason == "stop"
    assert first.codec.encode_response(first.response)["candidates"][0]["content"] == content
    assert step({"contents": [content]}, url=GEMINI).request.messages == [first.response.message]
    tracer.load(exchange(asked, body, GEMINI))
    assert tracer.sql("select name, result, is_error from tool_calls order by id") == [
        ("code_execution", "No", 1),
        ("code_execution", "1", 0),
        ("url_context", '{"a":1}', 0),
    ]


def test_the_files_in_a_gemini_result_are_media():
    files = [{"inlineData": {"mimeType": "image/png", "data": "AAAA"}}]
    result = {"functionResponse": {"name": "f", "response": {"output": "ok"}, "parts": files}}
    asked = step({"contents": [{"role": "user", "parts": [result]}]}, url=GEMINI)
    [decoded] = asked.request.messages[0].tool_results
    assert decoded.parts[1] == Media(media_type="image/png", data="AAAA")
    assert asked.codec.encode_request(asked.request)[1]["contents"][0]["parts"] == [result]


def test_tools_that_gemini_runs_in_an_interaction_have_results():
    call = {"type": "code_execution_call", "arguments": {"code": "1/0"}}
    result = {"type": "code_execution_result", "result": "No", "is_error": True}
    steps = [{**call, "id": "c"}, {**result, "call_id": "c"}]
    events = sse(
        {"event_type": "step.start", "index": 0, "step": {"type": call["type"], "id": "c"}},
        {"event_type": "step.delta", "index": 0, "delta": call},
        {"event_type": "step.start", "index": 1, "step": {"type": result["type"], "call_id": "c"}},
        {"event_type": "step.delta", "index": 1, "delta": result},
        {"event_type": "interaction.completed", "interaction": {"status": "completed"}},
    )
    whole = step(HI, {"status": "completed", "steps": steps}, INTERACTIONS).response.message
    assert outcomes(whole) == [("code_execution", "No", True)]
    assert step(HI, events, INTERACTIONS).response.message == whole
    assert step({**HI, "input": steps}, url=INTERACTIONS).request.messages == [whole]


def test_a_loop_whose_tools_and_history_the_server_holds_is_one_clean_run(tracer):
    offer = {"type": "additional_tools", "role": "developer", "tools": [{"type": "shell"}]}
    exchanges, sent = [], {"input": [offer, user("Hi")]}
    for n in "12":
        call = item("shell_call", call_id=n, action={"commands": [n]})
        exchanges.append(({**HI, **sent}, {**completed(call), "id": n}))
        result = item("shell_call_output", call_id=n, output=printed(0))
        sent = {"input": [result], "previous_response_id": n}
    done = item("message", role="assistant", content=[{"type": "output_text", "text": "Done."}])
    exchanges.append(({**HI, **sent}, completed(done)))
    tracer.load(*(exchange(*pair, RESPONSES) for pair in exchanges))
    assert tracer.sql("select name, result from tool_calls") == [("shell", "a\nb")] * 2
    assert tracer.sql("select input from runs") == [("Hi",)]
    assert tracer.sql("select message from findings") == []
