"""A tap gives a capture the JSON of a live gRPC call, whose own bytes pass unchanged."""

from collections.abc import Callable, Iterator

from tracer.model import jsonio
from tracer.model.exchange import Headers
from tracer.model.jsonio import JsonObject
from tracer.protocols.grpc.calls import OF_THE_STATUS, Reader, failure_in
from tracer.protocols.grpc.schemas import Method
from tracer.protocols.wire.frames import json_line
from tracer.protocols.wire.sockets import SocketMessage
from tracer.store.live.relay import Relay

END = b"end of the requests"
"""In a conversation, this message says that the client will send no more."""


def _less(headers: Headers, *names: str) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in names]


class Tap:
    """This tap is for a call of one request. Its methods yield the saves to wait for."""

    def __init__(self, capture: Relay, method: Method) -> None:
        self._capture, self._method = capture, method
        self._headers: Headers = []
        self._reader = Reader(method.answer, [])
        self._held: list[JsonObject] = []

    def begin(self, headers: Headers) -> None:
        self._headers, self._reader = headers, Reader(self._method.answer, headers)

    def _start(self, status: int, content_type: str) -> None:
        if self._capture.status is None:
            own = _less(self._headers, "content-type", "content-length", *OF_THE_STATUS)
            self._capture.begin(status, [("content-type", content_type), *own])

    def _keep(self, data: bytes) -> Iterator[Callable[[], None]]:
        return (piece for piece in self._capture.pieces(data) if not isinstance(piece, bytes))

    def _say(self, message: JsonObject) -> Iterator[Callable[[], None]]:
        self._start(200, "application/x-ndjson")
        return self._keep(json_line(message))

    def feed(self, data: bytes) -> Iterator[Callable[[], None]]:
        for message in self._reader.feed(data):
            if self._method.streams:
                yield from self._say(message)
            else:
                self._held.append(message)  # Its status is still to come.

    def end(self, trailers: Headers | None) -> Iterator[Callable[[], None]]:
        """End the call. Without `trailers`, its status stood among its headers."""
        failure = failure_in(trailers or self._headers)
        rest = [*self._held, *self._reader.close(), *filter(None, [failure])]
        if (
            self._capture.status is None
            and len(rest) == 1
            and (failure or not self._method.streams)
        ):
            self._start(failure["error"]["code"] if failure else 200, "application/json")
            yield from self._keep(jsonio.dump_bytes(rest.pop()))
        self._start(200, "application/x-ndjson")
        for message in rest:
            yield from self._say(message)
        self._capture.trail(_less(trailers or [], *OF_THE_STATUS[1:]))
        yield from self._keep(b"")


class ConversationTap(Tap):
    """A call of several requests is kept as a WebSocket is, message by message."""

    def __init__(self, capture: Relay, method: Method, headers: Headers) -> None:
        super().__init__(capture, method)
        self._of_the_client = Reader(method.request, headers)
        capture.begin(101, [])

    def begin(self, headers: Headers) -> None:
        super().begin(headers)
        self._capture.begin(101, _less(headers, "content-type", *OF_THE_STATUS))

    def hear(self, data: bytes) -> bytes:
        """Keep what the client sends, which is nothing at its end, and pass it on."""
        reader = self._of_the_client
        said = [*map(jsonio.dump_bytes, reader.feed(data) if data else reader.close())]
        for text in said if data else [*said, END]:
            if self._capture.is_open:
                self._capture.hear(SocketMessage(True, "t", text))
        return data

    def _say(self, message: JsonObject) -> Iterator[Callable[[], None]]:
        self._capture.hear(SocketMessage(False, "t", jsonio.dump_bytes(message)))
        return iter(())

    def end(self, trailers: Headers | None) -> Iterator[Callable[[], None]]:
        for message in filter(None, [*self._reader.close(), failure_in(trailers or self._headers)]):
            self._say(message)
        self._capture.hear(SocketMessage(False, "c", b"1000"))
        self._capture.trail(_less(trailers or [], *OF_THE_STATUS[1:]))
        return self._keep(b"")
