"""Writing an answer in another form or protocol than the one it was recorded in."""

from collections.abc import Iterator
from itertools import accumulate

from tracer.model import jsonio
from tracer.model.canonical import digest_of
from tracer.model.messages import (
    Choice,
    Error,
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
)
from tracer.protocols.codec import Codec
from tracer.protocols.options import read_options, write_options
from tracer.protocols.step import Step

_OVERLOADED = 503


def _plain_parts(message: Message, salt: str, dropped: set[str]) -> Iterator[Part]:
    for position, part in enumerate(message.parts):
        match part:
            case Text():
                dropped.update(["citations"] * bool(part.citations))
                yield Text(text=part.text, refusal=part.refusal)
            case Reasoning():
                dropped.update(["reasoning signatures"] * bool(part.signature))
                yield from [Reasoning(text=part.text)] * bool(part.text)
            case ToolCall(provider_run=False):
                call_id = part.id or f"call_{digest_of(salt, str(position)).hex()[:24]}"
                yield part.model_copy(update={"id": call_id, "extra": {}})
            case ToolCall() | ToolResult():
                dropped.add("tools that the provider ran")
            case _:
                dropped.add(f"{part.kind} content" if isinstance(part, Opaque) else "media")


def portable_response(response: Response, salt: str) -> tuple[Response, set[str]]:
    """What every protocol can say of a response, and the names of what is left out.

    Calls that had no id get one that is made from `salt`.
    """
    dropped = {"other choices"} if len(response.choices) > 1 else set()
    dropped.update(["log probabilities"] * ("logprobs" in response.choice.extra))
    message = Message(parts=list(_plain_parts(response.message, salt, dropped)))
    plain = Response(
        id=response.id or f"resp_{digest_of(salt).hex()}",
        model=response.model,
        created=response.created,
        choices=[Choice(message=message, finish_reason=response.finish_reason)],
        usage=response.usage.model_copy(update={"extra": {}}) if response.usage else None,
        error=Error(message=response.error.message) if response.error else None,
        status=response.status,
    )
    return plain, dropped


def portable_request(source: Codec, request: Request, target: Codec) -> tuple[Request, set[str]]:
    """A request in terms that `target` can write, and the names of what is left out."""
    options = read_options(source.spellings, request.parameters)
    spelt = {spelling.path.partition(".")[0] for spelling in source.spellings}
    dropped = request.parameters.keys() - spelt - source.ignored_parameters
    dropped |= options.keys() - {spelling.option for spelling in target.spellings}
    dropped |= {tool.name for tool in request.tools if tool.kind != "function"}
    messages: list[Message] = []
    unanswered: list[ToolCall] = []
    for number, message in enumerate(request.messages):
        parts: list[Part] = []
        if message.role == "assistant":
            parts += (
                p
                for p in _plain_parts(message, str(number), dropped)
                if not isinstance(p, Reasoning)
            )
            unanswered = [part for part in parts if isinstance(part, ToolCall)]
        for part in message.parts if message.role != "assistant" else ():
            if isinstance(part, ToolResult):
                call = next(
                    (c for c in unanswered if part.call_id == c.id or not part.call_id), None
                )
                unanswered = [other for other in unanswered if other is not call]
                call_id = call.id if call else part.call_id
                parts.append(
                    ToolResult(
                        call_id=call_id, parts=[Text(text=part.text)], is_error=part.is_error
                    )
                )
            elif isinstance(part, Opaque):
                dropped.add(f"{part.kind} content")
            else:
                parts.append(part.model_copy(update={"extra": {}}))
        messages += [Message(role=message.role, parts=parts)] * bool(parts)
    empty = {"type": "object", "properties": {}}
    tools = [
        Tool(name=tool.name, description=tool.description, parameters=tool.parameters or empty)
        for tool in request.tools
        if tool.kind == "function"
    ]
    parameters = write_options(target.spellings, target.required_options | options)
    return Request(
        model=request.model,
        messages=messages,
        tools=tools,
        parameters=parameters,
        stream=request.stream,
    ), dropped


def _frames(codec: Codec, response: Response, request: Request) -> list[bytes]:
    if response.status in ("complete", "failed"):
        return list(codec.encode_stream(response, request))
    # An unfinished answer goes as far as it got: to where a stream that failed has its error.
    failed = response.model_copy(update={"error": Error(message="cut")})
    return _split_at_error(codec, failed, request)[0]


def _split_at_error(
    codec: Codec, failed: Response, request: Request
) -> tuple[list[bytes], list[bytes]]:
    body = b"".join(codec.encode_stream(failed, request))
    framer = codec.framer(codec.stream_content_type(request), body)
    assert framer
    frames = framer.feed(body) + framer.close()
    first = next(number for number, frame in enumerate(frames) if codec.is_last(frame))
    return [frame.raw for frame in frames[:first]], [frame.raw for frame in frames[first:]]


def error_frames(codec: Codec, request: Request, error: Error, opening: bool) -> list[bytes]:
    """The frames with which the protocol ends a failed stream. With `opening`, all of them."""
    said = [] if opening else [Choice(message=Message(parts=[Text(text="…")]))]
    before, ending = _split_at_error(codec, Response(choices=said, error=error), request)
    return before * opening + ending


def answered_with(asked: Step, response: Response, http_status: int = 200) -> Step:
    """`asked`, with `response` encoded in the form that its request asks for.

    The frames are spread over the time that `asked` says its own answer took.
    """
    codec, request, exchange = asked.codec, asked.request, asked.exchange
    assert codec and request
    unfinished = response.status not in ("complete", "failed")
    content_type = "application/json"
    if response.error and (http_status >= 400 or not request.stream):
        http_status = http_status if http_status >= 400 else _OVERLOADED
        frames = [jsonio.dump_bytes(codec.encode_error(http_status, response.error))]
    elif request.stream:
        frames, content_type = _frames(codec, response, request), codec.stream_content_type(request)
    else:
        body = jsonio.dump_bytes(codec.encode_response(response))
        frames = [body[: len(body) // 2] if unfinished else body]
    last = exchange.duration_ms or 0
    first = min(exchange.chunks[0][1], last) if exchange.chunks and len(frames) > 1 else last
    pace = (last - first) / max(len(frames) - 1, 1)
    ends = accumulate(map(len, frames))
    retrying = [pair for pair in exchange.response_headers if "retry" in pair[0].lower()]
    return asked.replace(
        http_status=http_status,
        response_headers=[("content-type", content_type), *retrying * (http_status >= 400)],
        response_body=b"".join(frames),
        chunks=[(end, round(first + n * pace, 1)) for n, end in enumerate(ends)] if last else [],
        ending="broken" if unfinished else "closed",
        note=exchange.note if unfinished else None,
    )
