"""Server-sent events that keep a page up to date.

An event carries the whole present state of what changed, and its id is the database's revision.
So a client that reconnects with its last id misses nothing, and applying one twice does no harm.
"""

from collections.abc import Awaitable, Callable

from tracer.model.jsonio import JsonObject
from tracer.protocols.framing import sse
from tracer.replay.asgi import Receive, Send
from tracer.replay.sending import hangs_up_within

type Changes = Callable[[int], Awaitable[tuple[int, JsonObject] | None]]
"""Given a revision: a newer one and what has changed since, or None if nothing has."""

_POLL_SECONDS = 0.15


async def feed(changes: Changes, revision: int, receive: Receive, send: Send) -> None:
    async def write(data: bytes) -> None:
        await send({"type": "http.response.body", "body": data, "more_body": True})

    headers = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-store")]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await write(b"retry: 500\n\n")
    while True:
        if changed := await changes(revision):
            revision = changed[0]
            await write(b"id: %d\n" % revision + sse(changed[1]))
        if await hangs_up_within(_POLL_SECONDS, receive):
            return
