"""A recorded request in each protocol, and every way in which Tracer rewrites one."""

from functools import partial

from tests.support.traffic import step
from tracer.rerun.editables import editables, edited
from tracer.rerun.variant import Changes, variant_of
from tracer.settings import Settings
from tracer.store.store import add_session, open_writer
from tracer.store.writer import SessionRow

SCHEMA = {"type": "object", "properties": {"location": {"type": "string"}}}
TOOL = {"name": "get_weather", "description": "Get the weather."}
FUNCTION = {**TOOL, "parameters": SCHEMA}
ARGS, ARGUMENTS, ID = {"location": "Paris"}, '{"location": "Paris"}', "call_we4ther"
SYSTEM, HI, HELLO, ASKED, LOOKING, DOWN = TEXTS = (
    "Be brief.",
    "Good day!",
    "Welcome!",
    "Is it warm?",
    "I will look.",
    "No signal.",
)
CACHED = {"cache_control": {"type": "ephemeral"}}


def _turns(key, text, call, result, assistant="assistant"):
    return [
        {"role": "user", key: [text(HI)]},
        {"role": assistant, key: [text(HELLO)]},
        {"role": "user", key: [text(ASKED)]},
        {"role": assistant, key: [text(LOOKING), call]},
        {"role": "user", key: [result]},
    ]


def _chat(call, **result):
    opening = zip(("system", "user", "assistant", "user"), TEXTS, strict=False)
    return {
        "model": "m",
        "tools": [{"type": "function", "function": FUNCTION}],
        "messages": [
            *({"role": role, "content": text} for role, text in opening),
            {"role": "assistant", "content": LOOKING, "tool_calls": [call]},
            {"role": "tool", "content": DOWN, **result},
        ],
    }


def _block(text):
    return {"type": "text", "text": text}


def _output(text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    own = {"id": f"msg_{len(text)}", "status": "completed", "phase": "commentary"}
    return {"type": "message", "role": "assistant", "content": content, **own}


_CALL = {"id": ID, "type": "function", "function": {"name": "get_weather", "arguments": ARGUMENTS}}
REQUESTS = {
    "openai-chat": (
        "/v1/chat/completions",
        _chat(_CALL, tool_call_id=ID) | {"max_tokens": 16, "stop": "END", "temperature": 0},
    ),
    "cohere": ("/v2/chat", _chat(_CALL, tool_call_id=ID) | {"max_tokens": 16, "p": 0.5}),
    "ollama": (
        "/api/chat",
        _chat({"function": {"name": "get_weather", "arguments": ARGS}}, tool_name="get_weather")
        | {"stream": False, "options": {"num_predict": 16}},
    ),
    "openai-responses": (
        "/v1/responses",
        {
            "model": "m",
            "max_output_tokens": 16,
            "instructions": SYSTEM,
            "tools": [{"type": "function", "strict": False, **FUNCTION}],
            "input": [
                {"role": "user", "content": HI},
                {"type": "message", "role": "assistant", "content": HELLO},
                {"role": "user", "content": ASKED},
                _output(LOOKING),
                {"type": "function_call", "id": "fc_1", "call_id": ID, **_CALL["function"]},
                {"type": "function_call_output", "call_id": ID, "output": DOWN},
            ],
        },
    ),
    "anthropic": (
        "/v1/messages",
        {
            "model": "m",
            "max_tokens": 16,
            "system": [_block(SYSTEM) | CACHED],
            "tools": [{**TOOL, "input_schema": SCHEMA}],
            "tool_choice": {"type": "tool", "name": "get_weather"},
            "messages": _turns(
                "content",
                _block,
                {"type": "tool_use", "id": ID, "name": "get_weather", "input": ARGS},
                {
                    "type": "tool_result",
                    "tool_use_id": ID,
                    "content": [_block(DOWN) | CACHED],
                    "is_error": True,
                },
            ),
        },
    ),
    "gemini": (
        "/v1beta/models/m:generateContent",
        {
            "generationConfig": {"maxOutputTokens": 16},
            "systemInstruction": {"parts": [{"text": SYSTEM}]},
            "tools": [{"functionDeclarations": [{**TOOL, "parametersJsonSchema": SCHEMA}]}],
            "contents": _turns(
                "parts",
                lambda text: {"text": text},
                {"functionCall": {"name": "get_weather", "args": ARGS}},
                {"functionResponse": {"name": "get_weather", "response": {"error": {"a": DOWN}}}},
                assistant="model",
            ),
        },
    ),
    "bedrock-converse": (
        "/model/m/converse",
        {
            "inferenceConfig": {"maxTokens": 16},
            "system": [{"text": SYSTEM}],
            "toolConfig": {"tools": [{"toolSpec": {**TOOL, "inputSchema": {"json": SCHEMA}}}]},
            "messages": _turns(
                "content",
                lambda text: {"text": text},
                {"toolUse": {"toolUseId": ID, "name": "get_weather", "input": ARGS}},
                {
                    "toolResult": {
                        "toolUseId": ID,
                        "content": [{"json": {"a": DOWN}}],
                        "status": "error",
                    }
                },
            ),
        },
    ),
}


def recorded(protocol):
    path, body = REQUESTS[protocol]
    return step(body, url=f"https://llm.test{path}")


def changes_to(request):
    """Yield what the page's form and the flags of `rerun` can ask for, each with a name."""
    yield "nothing", Changes()
    for system in ("", "Be kind."):
        yield f"--system {system!r}", Changes(system=system)
    for text in TEXTS:
        yield f"--replace {text!r} ''", Changes(replace=[(text, "")])
    for text in editables(request):
        is_json = text.name == "parameters" or text.label.startswith("Call")
        for new in () if text.name == "parameters" else ("", '{"a": 1}' if is_json else "other"):
            edit = partial(edited, texts={text.name: new})
            yield f"{text.label} {text.name} = {new!r}", Changes(edit=edit)
        if text.error_flag:
            yield "no error", Changes(edit=partial(edited, texts={}, cleared=[text.error_flag]))


def rewritten(original, changes, **more):
    """Yield the name and the variant of each of the changes."""
    with open_writer(None, Settings()) as writer:
        add_session(writer, SessionRow(name="recorded"), [original])
        for name, change in changes:
            yield name, variant_of(writer, 1, Settings(), change._replace(alone=True, **more))
