"""The replay server, as a bare ASGI application."""

import time
import uuid

from tracer.errors import FormatError
from tracer.model.exchange import Exchange, Headers, decoded_headers, header
from tracer.protocols.decoding.step import Step
from tracer.replay.deck import Deck
from tracer.replay.reply import Reply, refusal, unreadable
from tracer.server.asgi import Event, Receive, Send, read_body
from tracer.server.control import PREFIX, Control
from tracer.server.sending import respond
from tracer.upstreams import Routes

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
        headers = decoded_headers(scope["headers"])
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
