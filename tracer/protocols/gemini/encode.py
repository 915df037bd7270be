from collections.abc import Iterator

from tracer.model import jsonio
from tracer.model.jsonio import Json, JsonObject, merge, nest
from tracer.model.messages import (
    Choice,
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
    system, turns = common.split_system(
        common.join_results(common.with_result_names(request.messages))
    )
    contents = [
        {
            "role": "model" if turn.role == "assistant" else "user",
            **turn.extra,
            "parts": [*map(_part, turn.parts)],
        }
        for turn in turns
    ]
    functions = [_function(tool) for tool in request.tools if tool.kind == "function"]
    tools = [{"functionDeclarations": functions}] if functions else []
    tools += [tool.extra for tool in request.tools if tool.kind != "function"]
    known = {
        "contents": contents,
        "systemInstruction.parts": [*map(_part, system)] or None,
        "tools": tools or None,
    }
    return merge(request.parameters, nest(known))


def _function(tool: Tool) -> JsonObject:
    extra = dict(tool.extra)
    schema = "parameters" if extra.pop("openapi", False) else "parametersJsonSchema"
    return merge(
        extra, {"name": tool.name, "description": tool.description, schema: tool.parameters}
    )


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
            where = {
                "mimeType": part.media_type,
                "data": part.data,
                "fileUri": part.url or part.file_id,
            }
            known = {source: merge({}, where)}
        case ToolCall() | ToolResult() if "hosted" in extra:
            return built_in.encode(part)
        case ToolCall():
            call = {"id": part.id, "name": part.name, "args": part.args or {}}
            known = {"functionCall": nest(call)}
        case ToolResult():
            shape = extra.pop(
                "shape", {"key": "error" if part.is_error else "output", "json": False}
            )
            text = text_of(part.parts)
            value = jsonio.loads_or_none(text) if shape["json"] else text
            response = {shape["key"]: value} if shape["key"] else value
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
    reason = "stop" if ending.finish_reason == "tool_calls" else ending.finish_reason
    raw = common.raw_finish_reason(FINISH_REASONS, reason, ending.raw_finish_reason)
    return merge(ending.extra, {**candidate, "finishReason": raw})


def _chunk(response: Response, candidates: list[JsonObject], last: bool) -> JsonObject:
    known = {
        "candidates": candidates or None,
        "modelVersion": response.model,
        "responseId": response.id,
    }
    if last and (usage := response.usage):
        fetched = usage.extra.get("toolUsePromptTokenCount")
        sent = common.subtract(usage.input_tokens, fetched if isinstance(fetched, int) else None)
        said = common.subtract(usage.output_tokens, usage.reasoning_tokens)
        counts = common.write_usage(usage, USAGE, input_tokens=sent, output_tokens=said)
        return merge(response.extra, {**known, "usageMetadata": counts})
    return merge(response.extra, known)


def response(response: Response) -> JsonObject:
    choices = enumerate(response.choices)
    return _chunk(
        response, [_candidate(n, [*map(_part, c.message.parts)], c) for n, c in choices], True
    )


def error(status: int, error: Error) -> JsonObject:
    kind = _STATUSES.get(status, "INTERNAL" if status >= 500 else "FAILED_PRECONDITION")
    return {
        "error": {
            **error.extra,
            "code": status,
            "message": error.message,
            "status": error.type or kind,
        }
    }


def chunks(response: Response) -> Iterator[JsonObject]:
    for index, choice in enumerate(response.choices):
        for part in map(_part, choice.message.parts):
            *opening, last = common.words(part.get("text", "")) or [part.get("text")]
            for word in opening:
                yield _chunk(
                    response,
                    [_candidate(index, [merge({"text": word}, {"thought": part.get("thought")})])],
                    False,
                )
            yield _chunk(response, [_candidate(index, [merge(part, {"text": last})])], False)
    if response.error:
        yield error(500, response.error)
    else:
        endings = [_candidate(n, [{"text": ""}], c) for n, c in enumerate(response.choices)]
        yield _chunk(response, endings, True)
