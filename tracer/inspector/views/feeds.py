"""Server-sent events keep a page up to date.

An event carries the whole present state of what changed, and its id is the database's revision.
So a client that reconnects with its last id misses nothing, and applying one twice does no harm.
"""

import time
from collections.abc import Awaitable, Callable

from tracer.model.jsonio import JsonObject
from tracer.protocols.wire.frames import sse
from tracer.server.asgi import Receive, Send, hangs_up_within, response_body, response_start

type Changes = Callable[[int], Awaitable[tuple[int, JsonObject] | None]]
"""This maps a revision to a newer one and what has changed since, or to None if nothing has."""

_POLL_SECONDS = 0.15


async def feed(changes: Changes, revision: int, receive: Receive, send: Send) -> None:
    async def write(data: bytes) -> None:
        await send(response_body(data, more=True))

    headers = [("content-type", "text/event-stream"), ("cache-control", "no-store")]
    await send(response_start(200, headers))
    await write(b"retry: 500\n\n")
    while True:
        began = time.monotonic()
        if changed := await changes(revision):
            revision = changed[0]
            await write(b"id: %d\n" % revision + sse(changed[1]))
        # A long run takes long to read, and must not keep the server busy.
        if await hangs_up_within(max(_POLL_SECONDS, time.monotonic() - began), receive):
            return
