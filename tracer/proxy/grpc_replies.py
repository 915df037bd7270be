"""This module writes Tracer's replies, which are JSON, to a client of gRPC."""

from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from tracer.errors import FormatError, TracerError
from tracer.model import jsonio
from tracer.model.exchange import Headers, decoded_headers, header
from tracer.model.jsonio import Json
from tracer.protocols.grpc.calls import Reader, framed, status_of
from tracer.protocols.grpc.schemas import Method
from tracer.protocols.headers import apart
from tracer.protocols.steps.step import Step
from tracer.protocols.wire.sockets import SocketMessage
from tracer.proxy.grpc_taps import END
from tracer.redaction.masks import is_mask
from tracer.replay.reply import Reply
from tracer.replay.sockets.peers import Peer
from tracer.replay.sockets.player import SocketReplay
from tracer.server.asgi import (
    Event,
    Receive,
    Send,
    response_body,
    response_start,
    response_trailers,
)

GRPC = ("content-type", "application/grpc")


class Writer:
    """A writer takes the ASGI events of a reply, and sends those of a gRPC call."""

    def __init__(self, method: Method, send: Send, reply: Reply | None = None) -> None:
        self._method, self._send = method, send
        self._trailers = reply.trailers if reply else []
        self._status, self._is_in_lines, self._has_begun = 200, False, False
        self._headers: Headers = []
        self._buffer = b""
        self._failure: Json = None

    def start(self, status: int, headers: Headers) -> None:
        self._status, kind = status, header(headers, "content-type") or ""
        self._is_in_lines = status < 400 and "ndjson" in kind
        unfit = ("content-", "retry-after", "x-should-retry")
        self._headers = [GRPC, *(pair for pair in headers if not pair[0].startswith(unfit))]

    async def __call__(self, event: Event) -> None:
        if event["type"] == "http.response.start":
            return self.start(event["status"], decoded_headers(event["headers"]))
        if event["type"] == "http.response.cancel":
            return await self._send(event)
        self._buffer += event.get("body", b"")
        if self._is_in_lines:
            *lines, self._buffer = self._buffer.split(b"\n")
            for line in filter(bytes.strip, lines):
                await self.say(line)
        if not event.get("more_body"):
            if self._buffer.strip() or not self._is_in_lines:
                await self.say(self._buffer.strip() or b"{}")
            await self.end()
        return None

    async def say(self, text: bytes) -> None:
        message = jsonio.loads_or_none(text)
        try:
            if self._status >= 400 or message is None or jsonio.dig(message, "error"):
                self._failure = message or text.decode(errors="replace")
            elif self._failure is None:
                data = framed(message, self._method.answer)
                await self._begin()
                await self._send(response_body(data, more=True))
        except FormatError as error:
            self._failure = f"Tracer cannot write this answer: {error}."

    async def _begin(self) -> None:
        if not self._has_begun:
            self._has_begun = True
            await self._send(response_start(200, self._headers))

    async def end(self, trailers: Headers | None = None) -> None:
        trailers = trailers or self._trailers
        # A client retries only a call that failed before its headers, so these go as they went.
        if trailers or self._failure is None:
            await self._begin()
        status = status_of(self._failure, self._status if self._status >= 400 else 500)
        more = [pair for pair in trailers if pair[0] != "grpc-status"]
        await self._send(
            response_trailers([*(() if self._has_begun else self._headers), *status, *more])
        )


class _Client:
    """This is the client of a conversation, as the player of a socket sees it."""

    def __init__(self, reader: Reader, receive: Receive, writer: Writer, trailers: Headers) -> None:
        self._reader, self._receive = reader, receive
        self._writer, self._trailers = writer, trailers
        self._heard: deque[bytes] = deque()

    async def receive(self) -> SocketMessage:
        while not self._heard:
            if (event := await self._receive())["type"] != "http.request":
                return SocketMessage(True, "c", b"1000")
            self._heard += map(jsonio.dump_bytes, self._reader.feed(event["body"]))
            if not event["more_body"]:
                self._heard += [*map(jsonio.dump_bytes, self._reader.close()), END]
        return SocketMessage(True, "t", self._heard.popleft())

    async def send(self, message: SocketMessage) -> None:
        if message.kind == "c":
            await self._writer.end(self._trailers)
        else:
            await self._writer.say(message.data)


@asynccontextmanager
async def _cannot_connect(handshake: Step) -> AsyncIterator[Peer]:
    raise TracerError("a gRPC call that streams its requests has been answered in part")
    yield


async def converse(
    player: SocketReplay, method: Method, asked: Headers, receive: Receive, send: Send
) -> None:
    headers, trailers = apart([pair for pair in player.headers if not is_mask(pair[1])])
    (writer := Writer(method, send)).start(200, headers)
    await player.play(
        _Client(Reader(method.request, asked), receive, writer, trailers), _cannot_connect
    )
