from collections.abc import Iterator

from tracer.model.jsonio import Json, JsonObject, merge, nest
from tracer.model.messages import (
    Error,
    Media,
    Opaque,
    Part,
    Reasoning,
    Request,
    Response,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    Usage,
)
from tracer.protocols.anthropic.decode import FINISH_REASONS, USAGE, tell_of_failure
from tracer.protocols.parts import common

_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def request(request: Request) -> tuple[str, JsonObject]:
    system, turns = common.split_system(common.join_results(request.messages))
    known = {
        "model": request.model,
        "system": _content(system) or None,
        "messages": [{"role": t.role, **t.extra, "content": _content(t.parts)} for t in turns],
        "tools": [_tool(tool) for tool in request.tools] or None,
        "stream": request.stream or None,
        "thread.previous_message_id": request.previous_response_id,
    }
    return "/v1/messages", merge(request.parameters, nest(known))


def _tool(tool: Tool) -> JsonObject:
    known = {
        "type": None if tool.kind == "function" else tool.kind,
        "name": None if tool.name == tool.kind != "function" else tool.name,
        "description": tool.description,
        "input_schema": tool.parameters,
    }
    return merge(tool.extra, known)


def _content(parts: list[Part]) -> Json:
    match parts:
        case [Opaque(value=value, extra={"alone": True})]:
            return value
    # Anthropic refuses an empty text, even one that only carries a cache marker.
    return [_block(part) for part in parts if not isinstance(part, Text) or part.text]


def _block(part: Part) -> Json:
    known: JsonObject
    match part:
        case Text():
            known = {"type": "text", "text": part.text, "citations": part.citations or None}
        case Reasoning(redacted=True):
            known = {"type": "redacted_thinking", "data": part.signature or ""}
        case Reasoning():
            known = {"type": "thinking", "thinking": part.text, "signature": part.signature or ""}
        case Media():
            kind = "base64" if part.data is not None else "url" if part.url else "file"
            source = part.model_dump(include={"media_type", "data", "url", "file_id"})
            form = "image" if part.kind == "image" else "document"
            known = {"type": form, "source": merge({"type": kind}, source), "title": part.name}
        case ToolCall():
            kind = "server_tool_use" if part.provider_run else "tool_use"
            known = {"type": kind, "id": part.id, "name": part.name, "input": part.args or {}}
        case ToolResult():
            flagged = part.is_error and not tell_of_failure(part.parts)
            required = part.extra.get("type") == "mcp_tool_result"
            known = {
                "type": "tool_result",
                "tool_use_id": part.call_id,
                "content": _content(part.parts),
                "is_error": flagged if flagged or required else None,
            }
        case Opaque():
            return part.value
    return merge(merge({}, known), part.extra)


def _usage(usage: Usage | None) -> JsonObject:
    """Write the usage. The SDKs need both counts, so an unknown one has to be written as 0."""
    usage = usage or Usage()
    fresh = common.uncached_input(usage)
    output = usage.output_tokens or 0
    return common.write_usage(usage, USAGE, input_tokens=fresh or 0, output_tokens=output)


def _ending(response: Response) -> JsonObject:
    reason = common.raw_finish_reason(FINISH_REASONS, response.choice)
    return {"stop_reason": reason, "stop_sequence": None, **response.choice.extra}


def response(response: Response) -> JsonObject:
    return {
        **response.extra,
        "id": response.id or "",
        "type": "message",
        "role": "assistant",
        "model": response.model or "",
        "content": [_block(part) for part in response.message.parts],
        **_ending(response),
        "usage": _usage(response.usage),
    }


def error(status: int, error: Error) -> JsonObject:
    usual = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
    known = {"type": error.type or usual, "message": error.message, "code": error.code}
    return {"type": "error", "error": merge(error.extra, known)}


def events(answer: Response) -> Iterator[JsonObject]:
    unknown: JsonObject = {"content": [], "stop_reason": None, "stop_sequence": None}
    yield {"type": "message_start", "message": response(answer) | unknown}
    for index, part in enumerate(answer.message.parts):
        block, deltas = _streamed(part)
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    if answer.error:
        yield error(500, answer.error)
        return
    yield {"type": "message_delta", "delta": _ending(answer), "usage": _usage(answer.usage)}
    yield {"type": "message_stop"}


def _streamed(part: Part) -> tuple[Json, list[JsonObject]]:
    """Return the block that opens a part, and the deltas that fill it."""
    block = _block(part)
    match part:
        case Text():
            block.pop("citations", None)
            cited = [{"type": "citations_delta", "citation": item} for item in part.citations]
            return {**block, "text": ""}, cited + _deltas("text_delta", "text", part.text)
        case Reasoning(redacted=False):
            deltas = _deltas("thinking_delta", "thinking", part.text)
            if part.signature:
                deltas.append({"type": "signature_delta", "signature": part.signature})
            return {**block, "thinking": "", "signature": ""}, deltas
        case ToolCall():
            deltas = _deltas("input_json_delta", "partial_json", part.arguments)
            return {**block, "input": {}}, deltas
    return block, []


def _deltas(kind: str, field: str, text: str) -> list[JsonObject]:
    return [{"type": kind, field: word} for word in common.words(text)]
