"""This module writes an answer in the form that a request asks for."""

from itertools import accumulate

from tracer.model import jsonio
from tracer.model.messages import Choice, Error, Message, Request, Response, Text
from tracer.protocols.codec import Codec
from tracer.protocols.steps.step import Step

_OF_THE_ENDING = ("duration_ms", "ending", "note")
_OF_THE_RESPONSE = ("http_status", "response_headers", "response_body", "chunks", *_OF_THE_ENDING)


def _frames(codec: Codec, response: Response, request: Request) -> list[bytes]:
    if response.status in ("complete", "failed"):
        return list(codec.encode_stream(response, request))
    # An unfinished answer goes as far as it got: to where a stream that failed has its error.
    failed = response.replace(error=Error(message="cut"))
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
    """Return the frames that end a failed stream, or with `opening` the whole of such a stream."""
    said = [] if opening else [Choice(message=Message(parts=[Text(text="…")]))]
    before, ending = _split_at_error(codec, Response(choices=said, error=error), request)
    return before + ending if opening else ending


def answered_with(asked: Step, response: Response, http_status: int = 200) -> Step:
    """Return `asked` with `response` encoded in the form that its request asks for.

    The frames are spread over the time that `asked` says its own answer took.
    """
    codec, request, exchange = asked.codec, asked.request, asked.exchange
    assert codec and request
    unfinished = response.status not in ("complete", "failed")
    content_type = "application/json"
    if response.error and (http_status >= 400 or not request.stream):
        http_status = http_status if http_status >= 400 else codec.overloaded_status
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
    unfit = ("content-", "transfer-", *(() if http_status >= 400 else ("retry-", "x-should-")))
    kept = [pair for pair in exchange.response_headers if not pair[0].lower().startswith(unfit)]
    headers = [("content-type", content_type), *kept]
    return asked.replace(
        http_status=http_status,
        response_headers=headers,
        response_body=b"".join(frames),
        chunks=[(end, round(first + n * pace, 1)) for n, end in enumerate(ends)] if last else [],
        ending="broken" if unfinished else "closed",
        note=exchange.note if unfinished else None,
    )


def with_response_of(asked: Step, answered: Step) -> Step:
    return asked.replace(**{name: getattr(answered.exchange, name) for name in _OF_THE_RESPONSE})
