"""This module writes a reply to a client of HTTP/2, which also has trailers and resets."""

from tracer.replay.reply import Reply
from tracer.server.asgi import Event, Receive, Send, response_body, response_trailers
from tracer.server.responses import respond


async def respond_in_http2(reply: Reply, scope: Event, receive: Receive, send: Send) -> None:
    async def onward(event: Event) -> None:
        if event["type"] != "http.response.body" or event["more_body"] or not reply.trailers:
            return await send(event)
        await send(response_body(event["body"], more=True))
        return await send(response_trailers(reply.trailers))

    await respond(reply, scope, receive, onward)
    if reply.broken and reply.cancels:
        await send({"type": "http.response.cancel"})
