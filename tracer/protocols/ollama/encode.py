from collections.abc import Iterator

from tracer.model.exchange import timestamp
from tracer.model.jsonio import JsonObject, merge, nest
from tracer.model.messages import Media, Message, Request, Response, ToolCall
from tracer.protocols.ollama.decode import FINISH_REASONS, USAGE
from tracer.protocols.openai_chat.encode import tool
from tracer.protocols.parts import common


def request(request: Request) -> JsonObject:
    known = {
        "model": request.model,
        "messages": [_message(message) for message in common.with_result_names(request.messages)],
        "tools": [*map(tool, request.tools)] or None,
        "stream": request.stream,
    }
    return merge(request.parameters, known)


def _call(call: ToolCall) -> JsonObject:
    known = {"id": call.id, "function.name": call.name, "function.arguments": call.args or {}}
    return merge(call.extra, nest(known))


def _message(message: Message) -> JsonObject:
    result = next(iter(message.tool_results), None)
    parts = result.parts if result else message.parts
    known = {
        "content": result.text if result else message.text + (message.refusal or ""),
        "thinking": message.reasoning or None,
        "images": [part.data for part in parts if isinstance(part, Media) and part.data] or None,
        "tool_calls": [*map(_call, message.tool_calls)] or None,
        "tool_name": result.name if result else None,
        "tool_call_id": result.call_id if result else None,
    }
    return merge({"role": message.role, **message.extra}, known)


def _line(response: Response, said: JsonObject) -> JsonObject:
    created = response.extra.get("created_at") or timestamp(min(response.created or 0, 2**35))
    message = {"role": "assistant", "content": "", **said}
    return {"model": response.model or "", "created_at": created, "message": message, "done": False}


def _last_line(response: Response, said: JsonObject) -> JsonObject:
    raw = common.raw_finish_reason(FINISH_REASONS, response.choice)
    counts = common.write_usage(response.usage, USAGE) if response.usage else {}
    ending = {"done": True, "done_reason": raw, **counts}
    return merge(response.extra | _line(response, said), ending)


def response(response: Response) -> JsonObject:
    return _last_line(response, _message(response.message))


def lines(response: Response) -> Iterator[JsonObject]:
    said = _message(response.message)
    for key in ("thinking", "content"):
        for word in common.words(said.get(key, "")):
            yield _line(response, {key: word})
    if "tool_calls" in said:
        yield _line(response, {"tool_calls": said["tool_calls"]})
    yield {"error": response.error.message} if response.error else _last_line(response, {})
