from collections.abc import Iterator

from tracer.model import jsonio
from tracer.model.jsonio import Json, JsonObject, merge, nest
from tracer.model.messages import (
    Choice,
    Error,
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
    ToolResult,
    text_of,
)
from tracer.protocols.gemini import built_in
from tracer.protocols.gemini.decode import FINISH_REASONS, USAGE
from tracer.protocols.parts import common

_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


def request(request: Request) -> JsonObject:
    named = common.with_result_names(request.messages)
    system, turns = common.split_system(common.join_results(named))
    contents = [*map(_content, turns)]
    functions = [_function(tool) for tool in request.tools if tool.kind == "function"]
    tools = [{"functionDeclarations": functions}] if functions else []
    tools += [tool.extra for tool in request.tools if tool.kind != "function"]
    known = {
        "contents": contents,
        "systemInstruction.parts": [*map(_part, system)] or None,
        "tools": tools or None,
    }
    return merge(request.parameters, nest(known))


def _content(turn: Message) -> JsonObject:
    role = "model" if turn.role == "assistant" else "user"
    return {"role": role, **turn.extra, "parts": [*map(_part, turn.parts)]}


def _function(tool: Tool) -> JsonObject:
    extra = dict(tool.extra)
    schema = "parameters" if extra.pop("openapi", False) else "parametersJsonSchema"
    known = {"name": tool.name, "description": tool.description, schema: tool.parameters}
    return merge(extra, known)


def _response(result: ToolResult, shape: JsonObject) -> Json:
    """Write a result in the shape that it had, unless an edit has made that shape untrue."""
    text, key = text_of(result.parts), shape["key"]
    value = jsonio.loads_or_none(text) if shape["json"] else text
    if value is None and text != "null":
        value = text
    if result.is_error:
        key = "error"
    elif key == "error" or not (key or value is None or isinstance(value, dict)):
        key = "output"
    return {key: value} if key else value


def _part(part: Part) -> Json:
    extra = dict(part.extra)
    known: JsonObject
    match part:
        case Text():
            known = {"text": part.text}
        case Reasoning():
            known = {"text": part.text, "thought": True, "thoughtSignature": part.signature}
        case Media():
            source = "fileData" if part.data is None else "inlineData"
            url = part.url or part.file_id
            known = {source: nest({"mimeType": part.media_type, "data": part.data, "fileUri": url})}
        case ToolCall() | ToolResult() if "hosted" in extra:
            return built_in.encode(part)
        case ToolCall():
            call = {"id": part.id, "name": part.name, "args": part.args or {}}
            known = {"functionCall": nest(call)}
        case ToolResult():
            response = _response(part, extra.pop("shape", {"key": "output", "json": False}))
            result = {"id": part.call_id, "name": part.name, "response": response}
            files = [_part(inner) for inner in part.parts if not isinstance(inner, Text)]
            known = {"functionResponse": nest(result | {"parts": files or None})}
        case Opaque():
            return part.value
    return merge(extra, known)


def _candidate(index: int, parts: list[Json], ending: Choice | None = None) -> JsonObject:
    candidate = {"content": {"role": "model", "parts": parts}, "index": index}
    if ending is None:
        return candidate
    raw = common.raw_finish_reason(FINISH_REASONS, ending)
    return merge(ending.extra, {**candidate, "finishReason": raw})


def _chunk(response: Response, candidates: list[JsonObject], last: bool) -> JsonObject:
    known = {"candidates": candidates or None, "modelVersion": response.model}
    known["responseId"] = response.id
    if last and (usage := response.usage):
        fetched = usage.extra.get("toolUsePromptTokenCount")
        sent = common.subtract(usage.input_tokens, fetched if isinstance(fetched, int) else None)
        said = common.subtract(usage.output_tokens, usage.reasoning_tokens)
        counts = common.write_usage(usage, USAGE, input_tokens=sent, output_tokens=said)
        return merge(response.extra, {**known, "usageMetadata": counts})
    return merge(response.extra, known)


def response(response: Response) -> JsonObject:
    ended = [
        _candidate(n, [*map(_part, c.message.parts)], c) for n, c in enumerate(response.choices)
    ]
    return _chunk(response, ended, True)


def error(status: int, error: Error) -> JsonObject:
    kind = _STATUSES.get(status, "INTERNAL" if status >= 500 else "FAILED_PRECONDITION")
    known = {"code": status, "message": error.message, "status": error.type or kind}
    return {"error": error.extra | known}


def chunks(response: Response) -> Iterator[JsonObject]:
    for index, choice in enumerate(response.choices):
        for part in map(_part, choice.message.parts):
            *opening, last = common.words(part.get("text", "")) or [part.get("text")]
            for word in opening:
                piece = merge({"text": word}, {"thought": part.get("thought")})
                yield _chunk(response, [_candidate(index, [piece])], False)
            yield _chunk(response, [_candidate(index, [merge(part, {"text": last})])], False)
    if response.error:
        yield error(500, response.error)
    else:
        endings = [_candidate(n, [{"text": ""}], c) for n, c in enumerate(response.choices)]
        yield _chunk(response, endings, True)
