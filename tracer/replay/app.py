"""The replay server, as a bare ASGI application."""

import asyncio
import time
import uuid
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from tracer.errors import FormatError, LimitError
from tracer.model.compression import Decompressor
from tracer.model.exchange import Exchange, Headers, header
from tracer.protocols.step import Step
from tracer.replay.player import Player
from tracer.replay.reply import Reply, refusal
from tracer.replay.routes import Routes

type Event = MutableMapping[str, Any]
type Receive = Callable[[], Awaitable[Event]]
type Send = Callable[[Event], Awaitable[None]]

TICKET = "x-tracer-ticket"


class ReplayApp:
    def __init__(self, player: Player | None, routes: Routes) -> None:
        self.player = player
        self._routes = routes
        self._tickets: dict[str, Reply] = {}

    def ticket_for(self, reply: Reply) -> str:
        """The proxy cannot pace or break a reply of its own, so it sends the client here for it."""
        ticket = uuid.uuid4().hex
        self._tickets[ticket] = reply
        return ticket

    async def __call__(self, scope: Event, receive: Receive, send: Send) -> None:
        headers = [
            (name.decode("latin-1"), value.decode("latin-1")) for name, value in scope["headers"]
        ]
        try:
            reply = self._tickets.pop(header(headers, TICKET) or "", None)
            if reply is None:
                reply = self._answer(scope, headers, await read_body(receive, headers))
        except FormatError as error:
            status = 413 if isinstance(error, LimitError) else 400
            reply = refusal(None, status, f"Tracer refuses this request: {error}.", "bad_request")
        except ConnectionAbortedError:
            return
        await send_reply(reply, send)

    def _answer(self, scope: Event, headers: Headers, body: bytes) -> Reply:
        query = scope["query_string"].decode("latin-1")
        target = scope["raw_path"].decode("latin-1") + (f"?{query}" if query else "")
        exchange = Exchange(
            started_at=time.time(),
            method=scope["method"],
            url=self._routes.upstream(target) or f"http://gateway/{target.lstrip('/')}",
            request_headers=headers,
            request_body=body,
        )
        if self.player is None:
            return refusal(None, 400, "No recording is loaded.", "no_recording")
        return self.player.answer(Step(exchange), by_proxy=False)


async def read_body(receive: Receive, headers: Headers) -> bytes:
    decompressor, pieces = Decompressor(header(headers, "content-encoding")), []
    while True:
        event = await receive()
        if event["type"] != "http.request":
            raise ConnectionAbortedError
        pieces.append(decompressor.feed(event["body"]))
        if not event.get("more_body"):
            return b"".join(pieces)


async def send_reply(reply: Reply, send: Send) -> None:
    began = time.monotonic()
    headers = [(name.encode(), value.encode()) for name, value in reply.headers]
    if reply.is_instant:
        body = reply.body
        headers.append((b"content-length", b"%d" % len(body)))
        await send({"type": "http.response.start", "status": reply.status, "headers": headers})
        await send({"type": "http.response.body", "body": body})
        return
    await asyncio.sleep(reply.delay)
    await send({"type": "http.response.start", "status": reply.status, "headers": headers})
    for at, piece in reply.pieces:
        await asyncio.sleep(began + at - time.monotonic())
        await send({"type": "http.response.body", "body": piece, "more_body": True})
    # The server drops the connection of a response that is left unfinished.
    if not reply.broken:
        await send({"type": "http.response.body", "body": b""})
