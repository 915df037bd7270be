"""The replay server, as a bare ASGI application."""

import time
import uuid
from functools import partial

from tracer.errors import FormatError
from tracer.model.compression import Decompressor
from tracer.model.exchange import Exchange, Headers, header
from tracer.protocols.step import Step
from tracer.replay.access import Access
from tracer.replay.asgi import App, Event, Receive, Send
from tracer.replay.control import PREFIX, Control
from tracer.replay.deck import Deck
from tracer.replay.reply import Reply, refusal, unreadable
from tracer.replay.routes import Routes
from tracer.replay.sending import send_reply
from tracer.settings import Settings

TICKET = "x-tracer-ticket"


class ReplayApp:
    def __init__(self, deck: Deck, routes: Routes) -> None:
        self.deck = deck
        self.control = Control(deck)
        self._routes = routes
        self._tickets: dict[str, Reply] = {}

    def ticket_for(self, reply: Reply) -> str:
        """The proxy cannot pace or break a reply of its own, so it sends the client here for it."""
        ticket = uuid.uuid4().hex
        self._tickets[ticket] = reply
        return ticket

    async def __call__(self, scope: Event, receive: Receive, send: Send) -> None:
        headers = headers_in(scope)
        is_socket = scope["type"] == "websocket"
        try:
            reply = self._tickets.pop(header(headers, TICKET) or "", None)
            if reply is None:
                reply = self._answer(
                    scope, headers, b"" if is_socket else await read_body(receive, headers)
                )
        except FormatError as error:
            reply = self.deck.player.refuse(error) if self.deck.player else unreadable(error)
        except ConnectionAbortedError:
            return
        await respond(reply, scope, receive, send)

    def _answer(self, scope: Event, headers: Headers, body: bytes) -> Reply:
        if scope["path"].startswith(PREFIX):
            return self.control.handle(scope.get("method", "GET"), scope["path"], body)
        query = scope["query_string"].decode("latin-1")
        target = scope["raw_path"].decode("latin-1") + (f"?{query}" if query else "")
        exchange = Exchange(
            started_at=time.time(),
            method=scope.get("method", "GET"),
            url=self._routes.upstream(target) or f"http://gateway/{target.lstrip('/')}",
            request_headers=headers,
            request_body=body,
        )
        player = self.deck.player
        reply = player.answer(Step(exchange), by_proxy=False) if player else None
        if isinstance(reply, Reply):
            return reply
        return refusal(None, 400, "Only the proxy can take this request upstream.", "no_upstream")


def headers_in(scope: Event) -> Headers:
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in scope["headers"]]


def guarded(app: App, settings: Settings) -> App:
    """`app` behind the checks of Host and Origin."""
    access = Access(settings.allow_hosts, settings.allow_origins)

    async def checked(scope: Event, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await app(scope, receive, send)
        headers, own_address = headers_in(scope), (scope.get("server") or [""])[0]
        cors = [(name.encode(), value.encode("latin-1")) for name, value in access.cors(headers)]

        async def with_cors(event: Event) -> None:
            starts = event["type"] == "http.response.start"
            await send({**event, "headers": [*event["headers"], *cors]} if starts else event)

        reply = access.reply(scope.get("method", "GET"), headers, own_address)
        return await (partial(respond, reply) if reply else app)(
            scope, receive, with_cors if cors else send
        )

    return checked


async def respond(reply: Reply, scope: Event, receive: Receive, send: Send) -> None:
    is_socket = scope["type"] == "websocket"
    if is_socket:
        await receive()
    if reply.takeover:
        await reply.takeover(scope, receive, send)
    elif is_socket:
        await send_reply(reply, receive, lambda e: send({**e, "type": f"websocket.{e['type']}"}))
    else:
        await send_reply(reply, receive, send)


async def read_body(receive: Receive, headers: Headers) -> bytes:
    decompressor, pieces = Decompressor(header(headers, "content-encoding")), []
    while True:
        event = await receive()
        if event["type"] != "http.request":
            raise ConnectionAbortedError
        pieces.append(decompressor.feed(event["body"]))
        if not event.get("more_body"):
            return b"".join(pieces)
