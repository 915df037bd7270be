"""A step is an exchange together with what it decodes to."""

import logging
from collections.abc import Callable
from functools import cached_property
from urllib.parse import urlsplit

from tracer.errors import FormatError
from tracer.model import jsonio
from tracer.model.events import Event, Failure, Finish, PartDelta, PartStart
from tracer.model.exchange import NOT_KEPT, Exchange, header
from tracer.model.fold import to_response
from tracer.model.messages import Error, Request, Response, Status, Usage
from tracer.model.tools import FUNCTION, MCP, ToolExchange
from tracer.protocols.codec import Call, Codec, decode_error
from tracer.protocols.providers import is_api_path, provider_at
from tracer.protocols.services import Service, is_from_a_models_sdk, service_of
from tracer.protocols.steps.history import codec_of, request_of
from tracer.protocols.steps.sockets import read_all, reader_for
from tracer.protocols.steps.sockets.reader import Reader
from tracer.protocols.wire.framers import framer_for
from tracer.protocols.wire.frames import Frame, Framer
from tracer.protocols.wire.sockets import SocketMessages

log = logging.getLogger(__name__)

_UNFINISHED: dict[str, Status] = {
    "open": "streaming",
    "cancelled": "cancelled",
    "broken": "interrupted",
}


class Step:
    """A step holds a raw exchange, and decodes its request, events and response when first read.

    Decoding never raises. What cannot be decoded is None, and `problem` gives the reason.
    """

    def __init__(self, exchange: Exchange, call: Call | None = None) -> None:
        self.exchange = exchange
        self.call = call or Call.of(exchange.method, exchange.url, exchange.request)
        self.as_read: Exchange | None = None
        """Where a source's response holds a secret, this is the exchange before redaction."""
        self._fault: str | None = None
        self._ended = False

    def __repr__(self) -> str:
        return f"<Step {self.exchange.method} {self.exchange.url} {self.status}>"

    def replace(self, **changes: object) -> "Step":
        """Return the step with its exchange changed. The same request is not decoded again."""
        exchange = self.exchange.replace(**changes)
        asked = self.call.method, self.exchange.url, self.call.held
        if (exchange.method, exchange.url, exchange.request) != asked:
            return Step(exchange)
        step = Step(exchange, self.call)
        step.__dict__.update({k: v for k, v in vars(self).items() if k in ("codec", "request")})
        return step

    def _guarded[T](self, decode: Callable[[], T]) -> T | None:
        try:
            return decode()
        except FormatError as error:
            self._fault = str(error)
        except Exception as error:
            # A fault in a codec must cost neither the application's call nor the raw exchange.
            self._fault = f"the decoder failed with {type(error).__name__}"
            log.warning("An exchange is kept undecoded: %s.", self._fault)
        return None

    @cached_property
    def codec(self) -> Codec | None:
        return None if self.is_tool else self._guarded(lambda: codec_of(self.call))

    @property
    def is_tool(self) -> bool:
        return self.exchange.method in (MCP, FUNCTION)

    @cached_property
    def tool(self) -> ToolExchange | None:
        return ToolExchange.of(self.exchange, self.call.body) if self.is_tool else None

    @cached_property
    def service(self) -> Service | None:
        return None if self.is_tool or self.codec else service_of(self.exchange)

    @property
    def is_login(self) -> bool:
        return self.service is not None and self.service.kind == "login"

    @cached_property
    def is_outside(self) -> bool:
        """Say whether this is an HTTP call to anything but a model's API, such as a tool makes."""
        if self.codec or self.is_tool or is_api_path(self.call.path):
            return False
        url = urlsplit(self.exchange.url)
        return not (provider_at(url.hostname, url.port) or is_from_a_models_sdk(self.exchange))

    @cached_property
    def is_read(self) -> bool:
        """Say whether a program may ask this more often or less, as it does a GET or a login."""
        opens_a_socket = self.is_socket or header(self.exchange.request_headers, "upgrade")
        return (self.call.method in ("GET", "HEAD") and not opens_a_socket) or self.is_login

    @property
    def is_numbered(self) -> bool:
        """Say whether this is one of the steps that faults, messages and `live_from` count."""
        return self.request is not None and not (self.is_poll or self.exchange.inside_tool)

    @property
    def protocol(self) -> str | None:
        return self.codec.name if self.codec else None

    @property
    def provider(self) -> str | None:
        """Return the provider's name, or the host where it is not a known one."""
        url = urlsplit(self.exchange.url)
        known = provider_at(url.hostname, url.port)
        return known.name if known else url.hostname

    @property
    def is_socket(self) -> bool:
        return self.exchange.http_status == 101

    @property
    def is_poll(self) -> bool:
        return self.codec is not None and self.codec.is_poll(self.call)

    @cached_property
    def request(self) -> Request | None:
        codec = self.codec
        return self._guarded(lambda: request_of(codec, self.call)) if codec else None

    @property
    def model(self) -> str | None:
        """Return the model that answered, or else the one that was asked for."""
        answered = self.response.model if self.response else None
        return answered or (self.request.model if self.request else None)

    @property
    def usage(self) -> Usage:
        """Return the counts of tokens, with None for each that is unknown."""
        return (self.response.usage if self.response else None) or Usage()

    def framer(self) -> Framer | None:
        """Return a new framer for the response, or None if it is whole."""
        if self.is_socket:
            return SocketMessages()
        choose = self.codec.framer if self.codec else framer_for
        if (self.exchange.http_status or 0) >= 400:
            return None
        return choose(self.exchange.content_type, self.exchange.response_body)

    @cached_property
    def streamed(self) -> bool:
        return self.framer() is not None

    @cached_property
    def frames(self) -> list[Frame]:
        """Return the response in frames, with their times. A whole response is one frame."""
        body, framer = self.exchange.response_body, self.framer()
        whole = [Frame(body, body)] if body else []
        frames = framer.feed(body) + framer.close() if framer else whole
        offset = 0
        for frame in frames:
            offset += len(frame.raw)
            frame.at_ms = self.exchange.time_of(offset)
        return frames

    def read_turns(self) -> Reader | None:
        """Read the turns and return their reader, if this socket or subscription has one."""
        if not (self.is_socket or self._is_unknown_stream):
            return None
        reader = reader_for(self.call, self.exchange)
        return reader and self._guarded(lambda: read_all(reader, self.frames, self.is_socket))

    @property
    def _is_unknown_stream(self) -> bool:
        return not (self.codec or self.is_tool) and "event-stream" in self.exchange.content_type

    def _was_left_between_turns(self) -> bool:
        """Say whether the client hung up with no turn open, as many do, which cancels nothing."""
        reader = self.read_turns() if self.exchange.ending == "cancelled" else None
        return bool(reader and reader.turns and all(turn.ended for turn in reader.turns))

    @cached_property
    def events(self) -> list[Event]:
        return self._guarded(lambda: self._decode_response(skim=False)) or []

    @cached_property
    def _gist(self) -> list[Event]:
        """Return events that tell the same answer, at less cost than one for each word."""
        if "events" in vars(self):
            return self.events
        return self._guarded(lambda: self._decode_response(skim=True)) or []

    def _decode_response(self, skim: bool) -> list[Event]:
        exchange, body = self.exchange, self.exchange.response_body
        events: list[Event]
        if self.tool and (self.tool.error or (exchange.http_status or 0) < 400):
            return [Failure(error=Error(message=self.tool.error))] if self.tool.error else []
        if (exchange.http_status or 0) >= 400:
            said = jsonio.loads_or_none(body) or body[:2000].decode(errors="replace").strip()
            events = [Failure(error=decode_error(said or f"HTTP {exchange.http_status}"))]
        elif self.codec is None:
            return []
        elif self.streamed:
            decoder = self.codec.stream_decoder()
            events = decoder.skim(self.frames) if skim else decoder.read(self.frames)
            self._ended = decoder.ended
            return events
        elif exchange.ending != "closed":
            return []
        elif isinstance(payload := self.codec.parse_body(body), dict):
            events = list(self.codec.decode_body(payload))
        else:
            raise FormatError("the response is not a JSON object")
        for event in events:
            event.at_ms = exchange.time_of(len(body))
        return events

    @cached_property
    def status(self) -> Status:
        kinds = {type(event) for event in self._gist}
        if Failure in kinds:
            return "failed"
        if self._ended or self._was_left_between_turns():
            return "complete"
        if (self.exchange.note or "").startswith(NOT_KEPT):
            return "interrupted"
        if unfinished := _UNFINISHED.get(self.exchange.ending):
            return unfinished
        # Some dialects have no last event, so a stream that closes after a finish is whole.
        cut_short = self.codec and self.streamed and Finish not in kinds and not self._fault
        return "interrupted" if cut_short else "complete"

    @cached_property
    def response(self) -> Response | None:
        if self.codec is None:
            return None
        return self._guarded(lambda: to_response(self._gist, self.status))

    @property
    def error(self) -> Error | None:
        """Return the error that the provider reported, or else what broke the connection."""
        if self.status == "failed":
            return next(e.error for e in reversed(self._gist) if isinstance(e, Failure))
        if self.status == "interrupted":
            return Error(message=self.exchange.note or "The stream ended before its last event.")
        return None

    @property
    def problem(self) -> str | None:
        """Say why a call is not decoded, or return None if it is. A tool's call always is."""
        if self.is_tool or (self.request and self.response and not self._fault):
            return None
        if self.is_socket:
            kind = "a stream of gRPC" if self.exchange.method == "POST" else "a WebSocket"
            return f"{kind}, kept message by message"
        if self.exchange.note and self.exchange.ending == "closed":
            return self.exchange.note
        if self.is_login:
            return "a login"
        if self._is_unknown_stream and reader_for(self.call, self.exchange):
            return "a subscription, kept frame by frame"
        if self.call.problem and self.call.raw.lstrip()[:1] in (b"{", b"["):
            return f"the request is not decoded: {self.call.problem}"
        return self._fault or "not a model call in a protocol that Tracer decodes"

    @property
    def tokens_per_second(self) -> float | None:
        """Return output tokens over the answer's time: for a stream, from its first token on."""
        usage, waited = self.usage, self.first_token_ms
        if not (usage.output_tokens and self.exchange.duration_ms):
            return None
        tokens, elapsed = usage.output_tokens, self.exchange.duration_ms
        if self.streamed and waited is not None and elapsed - waited >= 1:
            # Reasoning that is not sent happens before the first token.
            unsent = 0 if self.response and self.response.reasoning else usage.reasoning_tokens
            tokens, elapsed = max(0, tokens - (unsent or 0)), elapsed - waited
        return round(tokens * 1000 / elapsed, 1)

    @cached_property
    def first_token_ms(self) -> float | None:
        return next((event.at_ms for event in self._gist if _has_content(event)), None)


def _has_content(event: Event) -> bool:
    if isinstance(event, PartStart):
        return bool(getattr(event.part, "text", True))
    return isinstance(event, PartDelta) and bool(event.text)


def decode(exchange: Exchange) -> Step:
    """Decode an exchange, in whichever protocol it speaks."""
    return Step(exchange)
