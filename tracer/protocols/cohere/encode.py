from collections.abc import Iterator

from tracer.model.jsonio import JsonObject, merge, nest
from tracer.model.messages import Error, Reasoning, Request, Response, Text
from tracer.protocols.cohere.decode import FINISH_REASONS, USAGE
from tracer.protocols.openai_chat import encode as chat
from tracer.protocols.parts import common
from tracer.protocols.wire.frames import sse


def request(request: Request) -> tuple[str, JsonObject]:
    body = chat.request(request)[1]
    for message in body["messages"]:
        if thinking := message.pop("reasoning_content", None):
            said = message.get("content") or []
            blocks = [{"type": "text", "text": said}] if isinstance(said, str) else said
            message["content"] = [{"type": "thinking", "thinking": thinking}, *blocks]
    return "/v2/chat", body


def _blocks(response: Response) -> list[JsonObject]:
    parts = (part for part in response.message.parts if isinstance(part, Text | Reasoning))
    kinds = (("text" if isinstance(part, Text) else "thinking", part.text) for part in parts)
    return [{"type": kind, kind: text} for kind, text in kinds]


def _ending(response: Response) -> JsonObject:
    choice, error = response.choice, response.error
    choice = choice.replace(finish_reason="error") if error else choice
    reason = common.raw_finish_reason(FINISH_REASONS, choice)
    usage = response.usage and common.write_usage(response.usage, USAGE)
    return nest({"finish_reason": reason, "usage": usage, "error": error and error.message})


def response(response: Response) -> JsonObject:
    known = {
        "content": _blocks(response) or None,
        "tool_calls": [*map(chat.tool_call, response.tool_calls)] or None,
    }
    message = merge({"role": "assistant", **response.message.extra}, known)
    return {"id": response.id or "", "message": message, **_ending(response)}


def error(status: int, error: Error) -> JsonObject:
    return {"message": error.message}


def stream(answer: Response, request: Request) -> Iterator[bytes]:
    def event(kind: str, index: int | None = None, **said: object) -> bytes:
        return sse(nest({"type": kind, "index": index, "delta.message": said or None}), kind)

    opening = {"id": answer.id or "", "delta": {"message": {"role": "assistant"}}}
    yield sse({"type": "message-start", **opening}, "message-start")
    for index, block in enumerate(_blocks(answer)):
        kind = block["type"]
        yield event("content-start", index, content={**block, kind: ""})
        for word in common.words(block[kind]):
            yield event("content-delta", index, content={kind: word})
        yield event("content-end", index)
    for word in common.words(str(answer.message.extra.get("tool_plan", ""))):
        yield event("tool-plan-delta", tool_plan=word)
    for index, call in enumerate(answer.tool_calls):
        empty = chat.tool_call(call.replace(arguments=""))
        yield event("tool-call-start", index, tool_calls=empty)
        for word in common.words(call.arguments):
            yield event("tool-call-delta", index, tool_calls={"function": {"arguments": word}})
        yield event("tool-call-end", index)
    for index, citation in enumerate(answer.message.extra.get("citations", [])):
        yield event("citation-start", index, citations=citation)
        yield event("citation-end", index)
    yield sse({"type": "message-end", "delta": _ending(answer)}, "message-end")
