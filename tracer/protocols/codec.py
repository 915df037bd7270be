"""A codec turns one wire protocol into the unified model. This module says what it implements."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from tracer.errors import FormatError
from tracer.model import jsonio
from tracer.model.body import Body
from tracer.model.events import Event, Failure, PartDelta, PartEnd, PartStart, Unknown
from tracer.model.jsonio import Json, JsonObject
from tracer.model.messages import Error, Part, Request, Response
from tracer.protocols.parts.fields import Fields
from tracer.protocols.parts.options import Option, Spelling
from tracer.protocols.wire.eventstream import EXCEPTION
from tracer.protocols.wire.framers import framer_for
from tracer.protocols.wire.frames import Frame, Framer


@dataclass
class Call:
    """A call is a request as a codec sees it. It has no host: a codec goes by path and shape."""

    method: str
    path: str
    query: dict[str, str]
    held: Body
    problem: FormatError | None = None
    """Once `body` has been read, this says why the body is not JSON."""

    @classmethod
    def of(cls, method: str, url: str, raw: bytes | Body) -> "Call":
        parts = urlsplit(url)
        path, query = unquote(parts.path).rstrip("/"), dict(parse_qsl(parts.query))
        return cls(method, path, query, Body.of(raw))

    @property
    def raw(self) -> bytes:
        return bytes(self.held)

    def with_body(self, body: JsonObject) -> "Call":
        """Return the same call with `body`, a part of its own, already parsed and with no bytes."""
        call = Call(self.method, self.path, self.query, Body())
        call.body = body
        return call

    @cached_property
    def body(self) -> JsonObject:
        """Return the JSON object in the body, or an empty one."""
        try:
            value = self.held.parsed()
        except FormatError as error:
            self.problem = error
            return {}
        return value if isinstance(value, dict) else {}

    def posts(self, suffix: str | tuple[str, ...], *keys: str) -> bool:
        """Say whether this POSTs to a path ending in `suffix`, with one of `keys` in its body."""
        matches = self.method == "POST" and self.path.endswith(suffix)
        return matches and any(key in self.body for key in keys)


class NamedRequest(Request):
    """In some protocols the client names the thread and the run, and this request holds both."""

    thread: str = ""
    run: str = ""


class StreamDecoder(ABC):
    """A stream decoder turns the frames of one stream into events."""

    ended = False
    """The protocol's last event has been seen."""

    def __init__(self) -> None:
        self._indexes: dict[int, dict[Hashable, int]] = {}
        self._joined: list[tuple[PartDelta, list[str]]] | None = None
        """While skimming, this holds the first delta of each row of words, and all its words."""
        self._joining: int | None = None

    def feed(self, frame: Frame) -> list[Event]:
        return self.events_of(frame, self.payload(frame)) if frame.data else []

    def close(self) -> list[Event]:
        """End the stream, and return the events that were held back."""
        return []

    def read(self, frames: Iterable[Frame]) -> list[Event]:
        """Return the events of a whole stream."""
        return [event for frame in frames for event in self.feed(frame)] + self.close()

    def skim(self, frames: Iterable[Frame]) -> list[Event]:
        """Return fewer events that make the same response: words in a row are one delta."""
        self._joined = []
        events = self.read(frames)
        for delta, words in self._joined:
            delta.text = "".join(words)
        return events

    def plain_text(self, payload: JsonObject) -> tuple[int, str] | None:
        """Return the index of a first choice's part and its text, if that is all a frame says.

        Nearly every frame is one more word, and this spares those the way through `decode`.
        """
        return None

    def payload(self, frame: Frame) -> Json:
        return jsonio.loads_or_none(frame.data.decode(errors="replace"))

    def _word(self, frame: Frame, index: int, text: str) -> list[Event]:
        if self._joined and self._joining == index:
            self._joined[-1][1].append(text)
            return []
        delta = PartDelta(index=index, text=text, at_ms=frame.at_ms, frame=frame.raw)
        if self._joined is not None:
            self._joined.append((delta, [text]))
            self._joining = index
        return [delta]

    def events_of(self, frame: Frame, payload: Json) -> list[Event]:
        is_object = isinstance(payload, dict)
        is_exception = frame.name and frame.name.startswith(EXCEPTION)
        if is_object and not is_exception and (word := self.plain_text(payload)):
            return self._word(frame, *word)
        self._joining = None
        events: list[Event] = [*self.decode(payload, frame)] if is_object else [Unknown()]
        if frame.name and is_exception:
            kind = frame.name.removeprefix(EXCEPTION)
            events = [Failure(error=decode_error(payload).replace(type=kind))]
        for event in events:
            # Written directly, since pydantic's __setattr__ would double the cost of an event.
            event.__dict__.update(at_ms=frame.at_ms, frame=frame.raw)
        return events

    @abstractmethod
    def decode(self, payload: JsonObject, frame: Frame) -> Iterable[Event]: ...

    def index(self, key: Hashable, choice: int = 0) -> int | None:
        """Return the index of the part that was started under `key`, if one was."""
        known = self._indexes.get(choice)
        return known.get(key) if known else None

    def start(self, key: Hashable, part: Part, choice: int = 0) -> PartStart:
        """Start a part. Parts are numbered in the order in which their keys first appear."""
        known = self._indexes.setdefault(choice, {})
        return PartStart(choice=choice, index=known.setdefault(key, len(known)), part=part)

    def end_parts(self, choice: int = 0) -> list[Event]:
        """End all the parts of a choice, for protocols in which they end only with the answer."""
        return [PartEnd(choice=choice, index=n) for n in self._indexes.get(choice, {}).values()]

    def grow(
        self, key: Hashable, kind: type[Part], text: str, choice: int = 0, **fields: Any
    ) -> Iterator[Event]:
        """Add to the part under `key`, first starting an empty one of `kind` if need be."""
        if (index := self.index(key, choice)) is None:
            yield (started := self.start(key, kind(), choice))
            index = started.index
        yield PartDelta(choice=choice, index=index, text=text, fields=fields or None)


class Codec(ABC):
    """A codec speaks one wire protocol. One that only decodes leaves `encode_` methods alone."""

    name: str
    operation = ""
    """The operation tells apart codecs of one name whose answers have different shapes."""
    holds_tools = False
    """The history that this protocol's server holds includes the tools."""
    conversational = True
    """The protocol's exchanges are steps of runs."""
    ignored_parameters: frozenset[str] = frozenset()
    """These parameters cannot change the answer. Each is `name`, `name.inner` or `name=value`."""
    defaults: frozenset[str] = frozenset()
    """Each `name=value` is documented to hold, for any model, where a request leaves it out."""
    ignored_fields: frozenset[str] = frozenset()
    """These extra fields of messages and parts cannot change the answer, and are written alike."""
    cache_markers: frozenset[str] = frozenset()
    """These fields cannot change the answer, wherever they stand."""
    last_frame_marks: tuple[bytes, ...] = ()
    """The last frame of a stream holds one of these texts. Other frames may hold them too."""
    spellings: tuple[Spelling, ...] = ()
    required_options: dict[Option, Json] = {}
    required_tool_fields: JsonObject = {}
    required_headers: dict[str, str] = {}
    overloaded_status = 503
    over_http: tuple[str, str] | None = None
    """A protocol of gRPC names the protocol and the provider that take the same call over HTTP."""

    @abstractmethod
    def recognises(self, call: Call) -> bool: ...

    @abstractmethod
    def decode_request(self, call: Call) -> Request: ...

    def parse_body(self, body: bytes) -> Json:
        """Return what `decode_body` is given of a whole response."""
        return jsonio.loads(body)

    @abstractmethod
    def decode_body(self, payload: JsonObject) -> Iterable[Event]:
        """Yield the events of a whole, successful response."""

    def stream_decoder(self) -> StreamDecoder:
        raise FormatError(f"the {self.name} protocol has no streams")

    @property
    def dialect(self) -> str:
        return f"{self.name} {self.operation}".strip()

    @property
    def encodes(self) -> bool:
        return type(self).encode_response is not Codec.encode_response

    def ignored_in(self, request: Request) -> frozenset[str]:
        return self.ignored_parameters

    def is_poll(self, call: Call) -> bool:
        """Say whether a call only asks how an earlier one's answer is getting on."""
        return False

    def framer(self, content_type: str, head: bytes) -> Framer | None:
        return framer_for(content_type, head)

    def may_be_last(self, data: bytes | bytearray) -> bool:
        return any(map(data.__contains__, self.last_frame_marks))

    def is_last(self, frame: Frame) -> bool:
        """Say whether a client may stop reading after this frame."""
        if not self.may_be_last(frame.data):
            return False
        decoder = self.stream_decoder()
        events = decoder.feed(frame) + decoder.close()
        return decoder.ended or any(isinstance(event, Failure) for event in events)

    def continued(self, held: Request, request: Request) -> Request:
        """Return `request` with the history that the server holds for it, which is in `held`."""
        messages = [*held.messages, *request.messages]
        return request.replace(messages=messages, previous_response_id=held.previous_response_id)

    def standalone(self, request: Request) -> Request:
        """Return an expanded request, less its references to anything that a server holds."""
        return request

    def delivery(self, request: Request) -> Hashable:
        """Return a key on which two requests agree if they take the same bytes for an answer."""
        return request.stream and self.stream_content_type(request)

    def encode_request(self, request: Request) -> tuple[str, JsonObject]:
        """Return the path below the provider's host, and the body."""
        raise self._decodes_only()

    def encode_response(self, response: Response) -> JsonObject:
        raise self._decodes_only()

    def encode_stream(self, response: Response, request: Request, /) -> Iterable[bytes]:
        """Yield the frames of `response` as `request` asks for them. An error ends the stream."""
        raise self._decodes_only()

    def stream_content_type(self, request: Request) -> str:
        return "text/event-stream"

    def encode_error(self, status: int, error: Error) -> JsonObject:
        kind = error.type or ("server_error" if status >= 500 else "invalid_request_error")
        known = {"message": error.message, "type": kind, "code": error.code}
        return {"error": {"param": None, **error.extra, **known}}

    def _decodes_only(self) -> FormatError:
        return FormatError(f"Tracer reads the {self.name} protocol but cannot write it")


def decode_error(value: Json) -> Error:
    """Decode an error in any of the shapes that providers use."""
    if isinstance(value, list) and value:
        value = value[0]
    if not isinstance(value, dict):
        return Error(message=value if isinstance(value, str) else jsonio.dumps(value))
    fields = Fields(value["error"] if isinstance(value.get("error"), dict) else value)
    names = ("message", "Message", "error", "detail")
    message = next(filter(None, map(fields.text, names)), None)
    return Error(
        message=jsonio.dumps(value) if message is None else message,
        type=fields.text("type") or fields.text("status"),
        code=fields.text("code") or fields.number("code"),
        extra=fields.extra(),
    )
