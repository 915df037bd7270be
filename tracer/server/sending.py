"""Writing a reply to an ASGI connection."""

import asyncio
import time

from tracer.replay.reply import Reply
from tracer.server.asgi import Event, Receive, Send, hangs_up_within, response_body, response_start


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


async def send_reply(reply: Reply, receive: Receive, send: Send) -> None:
    if reply.is_instant:
        body = reply.body
        await send(
            response_start(reply.status, [*reply.headers, ("content-length", str(len(body)))])
        )
        await send(response_body(body))
        return
    began = time.monotonic()
    if reply.delay and await hangs_up_within(reply.delay, receive):
        return
    if reply.on_sent:
        reply.on_sent()
    await send(response_start(reply.status, reply.headers))
    for at, piece in reply.pieces:
        while (wait := began + at - time.monotonic()) > 0:
            await asyncio.sleep(wait)
        await send(response_body(piece, more=True))
    # The server drops the connection of a response that is left unfinished.
    if not reply.broken:
        await send(response_body(b""))
