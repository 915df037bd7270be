from collections.abc import Iterator

from tracer.model import jsonio
from tracer.model.jsonio import Json, JsonObject, merge, nest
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
from tracer.protocols.gemini.encode import error
from tracer.protocols.parts import common
from tracer.protocols.wire.frames import json_line
from tracer.protocols.xai.decode import FINISH_REASONS, FOR_THE_CLIENT, USAGE

METHOD = "/xai_api.Chat/GetCompletion"
_ASSISTANT = {"role": "ROLE_ASSISTANT"}


def request(request: Request) -> tuple[str, JsonObject]:
    known = {
        "model": request.model,
        "messages": [body for message in request.messages for body in _messages(message)],
        "tools": [*map(_tool, request.tools)] or None,
        "previous_response_id": request.previous_response_id,
    }
    return METHOD + ("Chunk" if request.stream else ""), merge(request.parameters, known)


def _tool(tool: Tool) -> JsonObject:
    if tool.kind != "function":
        return tool.extra
    schema = None if tool.parameters is None else jsonio.dumps(tool.parameters)
    inner = {"name": tool.name, "description": tool.description, "parameters": schema}
    return merge(tool.extra, {"function": nest(inner)})


def _messages(message: Message) -> Iterator[JsonObject]:
    usual = {"role": f"ROLE_{message.role.upper()}", **message.extra}
    for result in message.tool_results:
        known = {"tool_call_id": result.call_id, "name": result.name}
        yield merge(usual, known | {"content": _contents(result.parts)})
    if message.role != "tool":
        yield merge(
            usual, _said(message) | {"content": _contents(message.parts), "name": message.name}
        )


def _contents(parts: list[Part]) -> list[Json]:
    return [_content(part) for part in parts if isinstance(part, Text | Media | Opaque)]


def _content(part: Text | Media | Opaque) -> Json:
    known: JsonObject
    match part:
        case Text():
            known = {"text": part.text}
        case Media(kind="image"):
            known = {
                "image_url.image_url": common.location_of(part),
                "image_url.file_id": part.file_id,
            }
        case Media():
            named = {"filename": part.name, "mime_type": part.media_type, "file_id": part.file_id}
            known = {"file": nest(named | {"data": part.data, "url": part.url})}
        case Opaque():
            return part.value
    return merge(part.extra, nest(known))


def _call(call: ToolCall) -> JsonObject:
    known = {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}}
    return merge({"type": FOR_THE_CLIENT, **call.extra}, known)


def _said(message: Message) -> JsonObject:
    signatures = (part.signature or "" for part in message.parts if isinstance(part, Reasoning))
    calls = [_call(part) for part in message.parts if isinstance(part, ToolCall)]
    return {
        "reasoning_content": message.reasoning or None,
        "encrypted_content": "".join(signatures) or None,
        "tool_calls": calls or None,
    }


def _envelope(response: Response, outputs: list[JsonObject], last: bool) -> JsonObject:
    known = {"id": response.id, "model": response.model, "created.seconds": response.created}
    # The numbers of unknown fields mean one thing in a whole answer, and another in a chunk.
    extra = {key: value for key, value in response.extra.items() if not key.isdecimal()}
    body = merge(extra if last else {}, nest(known | {"outputs": outputs}))
    if last and (usage := response.usage):
        said = common.subtract(usage.output_tokens, usage.reasoning_tokens)
        body["usage"] = common.write_usage(usage, USAGE, output_tokens=said)
    return body


def _ending(index: int, choice: Choice) -> JsonObject:
    return nest({"index": index, "finish_reason": common.raw_finish_reason(FINISH_REASONS, choice)})


def _text(message: Message) -> str:
    """Return an answer's words. xAI has no field for a refusal, so that is text too."""
    return message.text + (message.refusal or "")


def _answer(message: Message) -> JsonObject:
    return merge(message.extra | _ASSISTANT, _said(message) | {"content": _text(message) or None})


def response(response: Response) -> JsonObject:
    choices = enumerate(response.choices)
    outputs = [_ending(n, c) | {"message": _answer(c.message)} for n, c in choices]
    return _envelope(response, outputs, True)


def stream(response: Response, request: Request) -> Iterator[bytes]:
    for index, choice in enumerate(response.choices):
        said = _said(choice.message)
        deltas: list[JsonObject] = [
            {"reasoning_content": word} for word in common.words(choice.message.reasoning)
        ]
        deltas += [{"encrypted_content": signed}] if (signed := said["encrypted_content"]) else []
        deltas += [{"content": word} for word in common.words(_text(choice.message))]
        deltas += [{"tool_calls": [call]} for call in said["tool_calls"] or ()]
        for delta in deltas:
            yield json_line(
                _envelope(response, [{"index": index, "delta": _ASSISTANT | delta}], False)
            )
    if response.error:
        yield json_line(error(500, response.error))
    else:
        endings = enumerate(response.choices)
        outputs = [_ending(n, c) | {"delta": c.message.extra | _ASSISTANT} for n, c in endings]
        yield json_line(_envelope(response, outputs, True))
