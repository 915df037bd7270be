from collections.abc import Iterator

from tracer.model.jsonio import Json, JsonObject, dig, merge
from tracer.model.messages import (
    Choice,
    Media,
    Message,
    Opaque,
    Part,
    Reasoning,
    Request,
    Response,
    Text,
    Tool,
    ToolCall,
)
from tracer.protocols.openai_chat.decode import FINISH_REASONS, USAGE
from tracer.protocols.parts import common
from tracer.protocols.wire.frames import sse


def request(request: Request) -> tuple[str, JsonObject]:
    tools = [tool(item) for item in request.tools]
    known = {
        "model": request.model,
        "messages": [body for item in request.messages for body in messages(item)],
        "tools": [item for item in tools if "legacy" not in item] or None,
        "functions": [item["function"] for item in tools if "legacy" in item] or None,
        "stream": request.stream or None,
    }
    return "/v1/chat/completions", merge(request.parameters, known)


def tool(tool: Tool) -> JsonObject:
    inner = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    built_in = tool.kind != "function" and tool.name == tool.kind
    return merge(tool.extra, {"type": tool.kind, tool.kind: None if built_in else merge({}, inner)})


def messages(message: Message) -> list[JsonObject]:
    if message.role != "tool":
        return [merge({"role": message.role, **_said(message)}, {"name": message.name})]
    results = (
        {"tool_call_id": result.call_id, "name": result.name, "content": _content(result.parts)}
        for result in message.tool_results
    )
    return [merge({"role": "tool", **message.extra}, result) for result in results]


def _is_content(part: Part) -> bool:
    return isinstance(part, Media | Opaque) or (isinstance(part, Text) and not part.refusal)


def _said(message: Message) -> JsonObject:
    content: list[Part] = [p for p in message.parts if _is_content(p)]
    calls = [tool_call(call) for call in message.tool_calls]
    cited = [item for part in content if isinstance(part, Text) for item in part.citations]
    return merge(
        {**message.extra, "content": _content(content) if content or not calls else None},
        {
            "reasoning_content": message.reasoning or None,
            "refusal": message.refusal,
            "annotations": cited or None,
            "tool_calls": [call for call in calls if "legacy" not in call] or None,
            "function_call": next((call["function"] for call in calls if "legacy" in call), None),
        },
    )


def _content(parts: list[Part]) -> Json:
    match parts:
        case []:
            return ""
        case [Text(text=text, extra=extra)] if not extra:
            return text
    return [_content_part(part) for part in parts]


def _content_part(part: Part) -> Json:
    known: JsonObject
    match part:
        case Text() | Reasoning():
            known = {"type": "text", "text": part.text}
        case Media(kind="audio"):
            audio = {"data": part.data, "format": (part.media_type or "").removeprefix("audio/")}
            known = {"type": "input_audio", "input_audio": audio}
        case Media(kind="document", url=str()):
            known = {"type": "document_url", "document_url": part.url}
        case Media(kind="document") | Media(file_id=str()):
            file = {"file_data": common.location_of(part), "file_id": part.file_id}
            known = {"type": "file", "file": merge({}, {**file, "filename": part.name})}
        case Media():
            kind = f"{part.kind}_url"
            known = {"type": kind, kind: {"url": common.location_of(part)}}
        case _:
            return part.value if isinstance(part, Opaque) else None
    return merge(part.extra, known)


def tool_call(call: ToolCall) -> JsonObject:
    kind, field = ("custom", "input") if call.free_form else ("function", "arguments")
    known = {"id": call.id, "type": kind, kind: {"name": call.name, field: call.arguments}}
    return merge(call.extra, known)


def _answer(choice: Choice) -> JsonObject:
    said = _said(choice.message)
    return {"role": "assistant", **said, "content": choice.message.text or None}


def _ending(choice: Choice) -> JsonObject:
    return {**choice.extra, "finish_reason": common.raw_finish_reason(FINISH_REASONS, choice)}


def _head(response: Response, kind: str) -> JsonObject:
    known = {"created": response.created or 0, "model": response.model or ""}
    return {**response.extra, "id": response.id or "", "object": kind, **known}


def _error(response: Response) -> JsonObject | None:
    error = response.error
    return merge(error.extra, error.model_dump(exclude={"extra"})) if error else None


def response(response: Response) -> JsonObject:
    choices = [
        {"index": index, "message": _answer(choice), **_ending(choice)}
        for index, choice in enumerate(response.choices)
    ]
    usage = response.usage and common.write_usage(response.usage, USAGE)
    head = _head(response, "chat.completion")
    return merge(head, {"choices": choices, "usage": usage, "error": _error(response)})


def wants_usage(request: Request) -> bool:
    return dig(request.parameters, "stream_options.include_usage") is True


def stream(response: Response, request: Request) -> Iterator[bytes]:
    head = _head(response, "chat.completion.chunk")
    for index, choice in enumerate(response.choices):
        for delta in _deltas(_answer(choice)):
            piece = {"index": index, "delta": delta, "finish_reason": None}
            yield sse({**head, "choices": [piece]})
        if choice.finish_reason:
            yield sse({**head, "choices": [{"index": index, "delta": {}, **_ending(choice)}]})
    if response.usage and wants_usage(request):
        yield sse({**head, "choices": [], "usage": common.write_usage(response.usage, USAGE)})
    yield sse({"error": _error(response)} if response.error else b"[DONE]")


def _deltas(answer: JsonObject) -> Iterator[JsonObject]:
    texts = {name: answer.pop(name, None) for name in ("reasoning_content", "content", "refusal")}
    calls = answer.pop("tool_calls", [])
    yield {"role": answer.pop("role"), "content": "" if texts["content"] else None}
    for name, text in texts.items():
        for word in common.words(text or ""):
            yield {name: word}
    for index, call in enumerate(calls):
        kind, field = ("custom", "input") if call["type"] == "custom" else ("function", "arguments")
        yield {"tool_calls": [merge(call, {"index": index, kind: {field: ""}})]}
        for word in common.words(call[kind][field]):
            yield {"tool_calls": [{"index": index, kind: {field: word}}]}
    if answer:
        yield answer
