"""This module writes a reply to an ASGI connection."""

import asyncio
import time
from dataclasses import replace

from tracer.protocols.wire.sockets import SocketMessage
from tracer.replay.reply import MARK, Reply, refusal
from tracer.replay.sockets.peers import Connect
from tracer.server.asgi import Event, Receive, Send, hangs_up_within, response_body, response_start

_SENDABLE_CODES = {*range(1000, 1004), *range(1007, 1015), *range(3000, 5000)}


class _Socket:
    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send

    async def receive(self) -> SocketMessage:
        event = await self._receive()
        if event["type"] != "websocket.receive":
            return SocketMessage(True, "c", b"1000")
        if (text := event.get("text")) is not None:
            return SocketMessage(True, "t", text.encode())
        return SocketMessage(True, "b", event["bytes"])

    async def send(self, message: SocketMessage) -> None:
        event: Event = {"type": "websocket.send", "bytes": message.data}
        if message.kind == "t":
            event = {"type": "websocket.send", "text": message.data.decode(errors="replace")}
        elif message.kind == "c":
            code, _, reason = message.data.decode(errors="replace").partition(" ")
            number = int(code) if code.isdecimal() and int(code[:9]) in _SENDABLE_CODES else 1000
            event = {"type": "websocket.close", "code": number, "reason": reason}
        await self._send(event)


async def respond(
    reply: Reply, scope: Event, receive: Receive, send: Send, connect: Connect | None = None
) -> None:
    if reply.app:
        return await reply.app(receive, send)
    if scope["type"] != "websocket":
        if reply.socket:
            reply = refusal(None, 426, "This was recorded as a WebSocket.", "not_a_socket")
        return await send_reply(reply, receive, send)
    await receive()
    if reply.socket is None:
        return await send_reply(
            reply, receive, lambda event: send({**event, "type": f"websocket.{event['type']}"})
        )
    chosen = reply.socket.subprotocol if reply.socket.subprotocol in scope["subprotocols"] else None
    headers = [(MARK.encode(), b"exact")]
    await send({"type": "websocket.accept", "subprotocol": chosen, "headers": headers})
    return await reply.socket.play(_Socket(receive, send), connect)


async def send_reply(reply: Reply, receive: Receive, send: Send) -> None:
    if reply.turn:
        await reply.turn()
        reply = replace(reply, turn=None)
    if reply.is_instant:
        body, headers = reply.body, reply.headers
        if "content-length" not in dict(headers):
            headers = [*headers, ("content-length", str(len(body)))]
        await send(response_start(reply.status, headers))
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
    elif reply.lingers:
        await hangs_up_within(reply.lingers, receive)
