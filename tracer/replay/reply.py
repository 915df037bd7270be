"""This module builds the replies that go back to the client."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from tracer.errors import FormatError, LimitError
from tracer.model import jsonio
from tracer.model.exchange import Exchange, Headers, header
from tracer.model.messages import Error
from tracer.protocols.codec import Codec
from tracer.protocols.headers import apart, cookies_in, size_told
from tracer.protocols.registry import BUILT_IN
from tracer.protocols.steps.step import Step
from tracer.redaction.masks import is_mask
from tracer.replay.sockets.peers import Speaker

MARK = "x-tracer-replay"
REFUSED = "x-tracer-refused"
"""A client that sends this header gets it back, in place of a connection that was refused."""
UNREACHED = "tracer_upstream"
"""Tracer gives this code to the error that it stores when an upstream gives no answer."""
_PATIENCE_SECONDS = 5
# The SDKs ignore `retry-after: 0`, but not this.
RETRY_AT_ONCE = [("retry-after", "0"), ("retry-after-ms", "1")]

_OF_THE_OLD_CONNECTION = frozenset(
    {"connection", "content-encoding", "content-length", "date", "keep-alive", "server", MARK}
    | {"strict-transport-security", "trailer", "transfer-encoding", "upgrade"}
)
_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_VALUE = re.compile(r"[\t -~]*")


@dataclass
class Reply:
    """A reply is an answer of Tracer's own, which either the gateway or the proxy can write."""

    status: int
    headers: Headers
    pieces: list[tuple[float, bytes]] = field(default_factory=list)
    """The pieces make up the body, and each has its time in seconds from the request."""
    broken: bool = False
    """The connection is dropped after the last piece."""
    delay: float = 0
    """This many seconds pass before the status is sent."""
    socket: Speaker | None = None
    """This speaker takes over once the client's WebSocket is accepted."""
    app: Callable[[Any, Any], Awaitable[None]] | None = None
    """If given, this writes the response instead, and is passed ASGI's `receive` and `send`."""
    on_sent: Callable[[], None] | None = None
    """This is called if the client is still there when the status goes out."""

    turn: Callable[[], Awaitable[None]] | None = None
    """This is awaited before anything is sent."""
    trailers: Headers = field(default_factory=list)
    """Only a client of HTTP/2 gets these."""
    cancels: bool = False
    """Over HTTP/2, a reply that is `broken` has its stream reset with CANCEL."""
    lingers: float = 0
    """An unfinished reply waits up to this many seconds for its client to leave first."""
    failure: Literal["refused", "dropped"] | None = None
    """Where that can be done, the client gets this error of its connection, and no reply."""

    def after(self, seconds: float, on_sent: Callable[[], None] | None = None) -> "Reply":
        pieces = [(at + seconds, piece) for at, piece in self.pieces]
        return replace(self, pieces=pieces, delay=self.delay + seconds, on_sent=on_sent)

    @property
    def body(self) -> bytes:
        return b"".join(piece for _, piece in self.pieces)

    @property
    def is_instant(self) -> bool:
        takes_time = self.delay or any(at for at, _ in self.pieces)
        return not (
            takes_time or self.broken or self.socket or self.app or self.on_sent or self.turn
        )


def error_reply(codec: Codec | None, status: int, error: Error, headers: Headers) -> Reply:
    """Return an error in the protocol's own shape, or else in OpenAI's, which most clients read."""
    body = jsonio.dump_bytes((codec or BUILT_IN[0]).encode_error(status, error))
    return Reply(status, [("content-type", "application/json"), *headers], [(0, body)])


def refusal(codec: Codec | None, status: int, message: str, code: str) -> Reply:
    error = Error(message=message, code=f"tracer_{code}")
    return error_reply(codec, status, error, [("x-should-retry", "false")])


def missed(codec: Codec | None, message: str) -> Reply:
    reply = refusal(codec, 400, message, "replay_miss")
    reply.headers.append((MARK, "miss"))
    return reply


def unreached(message: str) -> Reply:
    """Return what stands for a call to which the upstream gave no answer at all."""
    reply = error_reply(None, 502, Error(message=message, code=UNREACHED), [(REFUSED, "true")])
    was_dropped = re.search(
        r"(?i)closed connection|(connection|stream) reset|disconnected", message
    )
    return replace(reply, broken=True, failure="dropped" if was_dropped else "refused")


def unreadable(error: FormatError) -> Reply:
    status = 413 if isinstance(error, LimitError) else 400
    return refusal(None, status, f"Tracer refuses this request: {error}.", "bad_request")


def _is_servable(name: str, value: str) -> bool:
    name = name.lower()
    if name in _OF_THE_OLD_CONNECTION or name.startswith("access-control-") or is_mask(value):
        return False
    return bool(_NAME.fullmatch(name) and _VALUE.fullmatch(value))


def recorded_reply(step: Step, speed: float | None = None) -> Reply:
    """Return a reply that plays a step at once, or at `speed` times the recorded pace."""
    exchange = step.exchange
    # A client that gave up must do so again, by its own clock.
    patience = 2 * (exchange.duration_ms or 0) / 1000 + _PATIENCE_SECONDS
    if exchange.http_status == 502 and step.error and step.error.code == UNREACHED:
        return unreached(step.error.message)
    if exchange.http_status is None or exchange.http_status < 200:
        said = exchange.note or "the client gave up waiting"
        error = Error(message=f"When this was recorded, no answer came: {said}")
        reply = error_reply(step.codec, 504, error, RETRY_AT_ONCE)
        return reply.after(patience) if exchange.ending == "cancelled" else reply
    if exchange.note and exchange.ending == "closed" and exchange.http_status < 400:
        return refusal(step.codec, 400, f"This cannot be replayed. {exchange.note}", "not_kept")
    headers = [
        (name.lower(), each.strip())
        for name, value in exchange.response_headers
        for each in (cookies_in(value) if name.lower() == "set-cookie" else [value])
        if _is_servable(name, each)
    ]
    headers += size_told(exchange).items()
    if step.codec and step.request and not header(headers, "content-type"):
        streamed = step.streamed and step.codec.stream_content_type(step.request)
        headers.append(("content-type", streamed or "application/json"))
    if exchange.http_status >= 400:
        headers = [pair for pair in headers if not pair[0].startswith("retry-after")]
        headers += _retry_after(exchange, speed) if speed else RETRY_AT_ONCE
    # A client that hangs up on the last event has had a whole answer.
    broken = exchange.ending != "closed" and step.status != "complete"
    pieces = _paced(exchange, speed) if speed else [(0.0, exchange.response_body)]
    lingers = patience if broken and exchange.ending == "cancelled" else 0
    headers, trailers = apart(headers)
    reply = Reply(exchange.http_status, headers, pieces, broken, trailers=trailers, lingers=lingers)
    reply.cancels = (exchange.note or "").endswith("(CANCEL)")
    return reply


def wait_asked_by(exchange: Exchange) -> float | None:
    """Return the seconds after which the response says to try again."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d{1,9}(\.\d+)?", value := header(exchange.response_headers, name) or ""):
            return float(value) * unit
    return None


def _retry_after(exchange: Exchange, speed: float) -> Headers:
    if (wait := wait_asked_by(exchange)) is None:
        return []
    wait /= speed
    return [("retry-after", f"{wait:.0f}"), ("retry-after-ms", f"{max(1, wait * 1000):.0f}")]


def _paced(exchange: Exchange, speed: float) -> list[tuple[float, bytes]]:
    body, pieces, start = exchange.response_body, [], 0
    for end, at_ms in exchange.chunks:
        if start < len(body):
            pieces.append((at_ms / 1000 / speed, body[start:end]))
            start = end
    last = pieces[-1][0] if pieces else (exchange.duration_ms or 0) / 1000 / speed
    return [*pieces, (last, body[start:])]
