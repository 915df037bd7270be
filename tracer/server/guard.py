"""The checks of Host and Origin, in front of an ASGI application."""

from tracer.model.exchange import decoded_headers
from tracer.server.access import Access
from tracer.server.asgi import App, Event, Receive, Send, adding_headers
from tracer.server.sending import respond
from tracer.settings import Settings


def guarded(app: App, settings: Settings) -> App:
    access = Access(settings)

    async def checked(scope: Event, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await app(scope, receive, send)
        headers, own_address = decoded_headers(scope["headers"]), (scope.get("server") or [""])[0]
        onward = adding_headers(send, access.cors(headers))
        if reply := access.reply(scope.get("method", "GET"), headers, own_address):
            return await respond(reply, scope, receive, onward)
        return await app(scope, receive, onward)

    return checked
