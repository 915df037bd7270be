from collections.abc import Iterator
from urllib.parse import quote

from tracer.model import jsonio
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
from tracer.protocols.bedrock_converse.decode import FINISH_REASONS, USAGE
from tracer.protocols.parts import common
from tracer.protocols.wire.eventstream import event, exception

_EXCEPTIONS = {
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    408: "ModelTimeoutException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
}


def model_path(request: Request) -> str:
    return f"/model/{quote(request.model or '', safe='')}"


def request(request: Request) -> tuple[str, JsonObject]:
    system, turns = common.split_system(common.join_results(request.messages))
    said = [{"role": t.role, **t.extra, "content": [*map(_block, t.parts)]} for t in turns]
    known = {
        "system": [*map(_block, system)] or None,
        "messages": said,
        "toolConfig.tools": [*map(_tool, request.tools)] or None,
    }
    action = "converse-stream" if request.stream else "converse"
    return f"{model_path(request)}/{action}", merge(request.parameters, nest(known))


def _tool(tool: Tool) -> JsonObject:
    spec = {"name": tool.name, "description": tool.description, "inputSchema.json": tool.parameters}
    return merge(tool.extra, {"toolSpec": nest(spec)}) if tool.kind == "function" else tool.extra


def _block(part: Part) -> Json:
    known: JsonObject
    match part:
        case Text(extra={"json": True}):
            value = jsonio.loads_or_none(part.text)
            return {"text": part.text} if value is None and part.text != "null" else {"json": value}
        case Text(citations=[]):
            known = {"text": part.text}
        case Text():
            cited = {"content": [{"text": part.text}], "citations": part.citations}
            known = {"citationsContent": cited}
        case Reasoning(redacted=True):
            known = {"reasoningContent.redactedContent": part.signature}
        case Reasoning():
            said = nest({"text": part.text, "signature": part.signature})
            known = {"reasoningContent.reasoningText": said}
        case Media():
            form = (part.media_type or "").partition("/")[2]
            media = {"format": form, "name": part.name, "source.bytes": part.data}
            known = {part.kind: nest(media)}
        case ToolCall():
            kind = "server_tool_use" if part.provider_run else None
            use = {"toolUseId": part.id, "name": part.name, "input": part.args or {}, "type": kind}
            known = {"toolUse": nest(use)}
        case ToolResult():
            content = [_block(p) for p in part.parts if not isinstance(p, Text) or p.text]
            status = "error" if part.is_error else None
            result = {"toolUseId": part.call_id, "content": content, "status": status}
            known = {"toolResult": nest(result)}
        case Opaque():
            return part.value
    return merge(nest(known), part.extra)


def _closing(response: Response) -> JsonObject:
    usage = response.usage or Usage()
    fresh = common.uncached_input(usage)
    counts = common.write_usage(usage, USAGE, input_tokens=fresh)
    return {"metrics": {"latencyMs": 0}, **response.extra, "usage": counts}


def _stop(response: Response) -> JsonObject:
    return {"stopReason": common.raw_finish_reason(FINISH_REASONS, response.choice)}


def response(response: Response) -> JsonObject:
    message = {"role": "assistant", "content": [*map(_block, response.message.parts)]}
    return {"output": {"message": message}, **_stop(response), **_closing(response)}


def error(status: int, error: Error) -> JsonObject:
    usual = "InternalServerException" if status >= 500 else "ValidationException"
    return {"__type": _EXCEPTIONS.get(status, usual), "message": error.message}


def stream(answer: Response, request: Request) -> Iterator[bytes]:
    yield event("messageStart", {"role": "assistant"})
    for index, part in enumerate(answer.message.parts):
        place = {"contentBlockIndex": index}
        start, deltas = _streamed(part)
        if start:
            yield event("contentBlockStart", {**place, "start": start})
        for delta in deltas:
            yield event("contentBlockDelta", {**place, "delta": delta})
        yield event("contentBlockStop", place)
    if answer.error:
        yield exception(answer.error.message)
    else:
        yield event("messageStop", _stop(answer))
        yield event("metadata", _closing(answer))


def _streamed(part: Part) -> tuple[JsonObject | None, list[JsonObject]]:
    """Return what starts a part's block, where it has a start, and the deltas that fill it."""
    block = _block(part)
    match part:
        case Text():
            cited = [{"citation": citation} for citation in part.citations]
            return None, cited + [{"text": word} for word in common.words(part.text)]
        case Reasoning(redacted=False):
            pieces = [{"text": word} for word in common.words(part.text)]
            pieces += [{"signature": part.signature}] if part.signature else []
            return None, [{"reasoningContent": piece} for piece in pieces]
        case ToolCall():
            del block["toolUse"]["input"]
            return block, [{"toolUse": {"input": word}} for word in common.words(part.arguments)]
        case ToolResult():
            return block, [{"toolResult": block["toolResult"].pop("content")}]
    return None, [block]
