"""The gateway runs as a bare ASGI application for a replay that never goes upstream."""

from tracer.errors import FormatError
from tracer.model.body import Body
from tracer.model.exchange import decoded_headers
from tracer.replay.player import Paused
from tracer.replay.reply import refusal
from tracer.server.asgi import App, Event, Receive, Send, adding_headers, read_body
from tracer.server.gateway import Gateway
from tracer.server.request import Incoming
from tracer.server.responses import respond
from tracer.sessions.recorder import Onward


def offline_app(gateway: Gateway) -> App:
    async def app(scope: Event, receive: Receive, send: Send) -> None:
        headers, query = decoded_headers(scope["headers"]), scope["query_string"].decode("latin-1")
        target = scope["raw_path"].decode("latin-1") + (f"?{query}" if query else "")
        request = Incoming(scope.get("method", "GET"), target, headers, Body(), scope["server"])
        try:
            if scope["type"] == "http":
                request.body = Body.of(await read_body(receive, headers))
        except FormatError as error:
            request.problem = error
        except ConnectionAbortedError:
            return
        outcome = await gateway.decide(request)
        if isinstance(outcome, Onward | Paused):
            outcome = refusal(None, 400, "Only the proxy can take this upstream.", "no_upstream")
        await respond(outcome, scope, receive, adding_headers(send, gateway.cors(request)))

    return app
