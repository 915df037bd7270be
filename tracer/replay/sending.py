"""Writing a reply to an ASGI connection."""

import asyncio
import time
from contextlib import suppress

from tracer.replay.asgi import Receive, Send
from tracer.replay.reply import Reply


async def send_reply(reply: Reply, receive: Receive, send: Send) -> None:
    headers = [(name.encode(), value.encode()) for name, value in reply.headers]
    start = {"type": "http.response.start", "status": reply.status, "headers": headers}
    if reply.is_instant:
        body = reply.body
        headers.append((b"content-length", b"%d" % len(body)))
        await send(start)
        await send({"type": "http.response.body", "body": body})
        return
    began = time.monotonic()
    if reply.delay and await hangs_up_within(reply.delay, receive):
        return
    if reply.on_sent:
        reply.on_sent()
    await send(start)
    for at, piece in reply.pieces:
        while (wait := began + at - time.monotonic()) > 0:
            await asyncio.sleep(wait)
        await send({"type": "http.response.body", "body": piece, "more_body": True})
    # The server drops the connection of a response that is left unfinished.
    if not reply.broken:
        await send({"type": "http.response.body", "body": b""})


async def hangs_up_within(seconds: float, receive: Receive) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while (await receive())["type"] != "http.disconnect":
                pass
            return True
    return False
