"""Noticing that a recorder was killed, for as long as a page is open."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from tracer.model import jsonio
from tracer.server.asgi import App, Event, Receive, Send
from tracer.store.cipher import errors
from tracer.store.database import EACH, Database
from tracer.store.spool import recover, spool_of
from tracer.store.writer import Writer

_EVERY_SECONDS = 1


def noticing_dead_recorders(app: App, database: Any) -> App:
    """`database` is Datasette's."""
    opened = getattr(database, "tracer", None)
    if not database.is_mutable or (opened and opened.refusal):
        return app
    path, due = Path(database.path), 0.0
    finishing: asyncio.Task[None] | None = None

    def finish(connection: Any) -> None:
        db = Database(connection, path)
        folders = jsonio.dumps([folder.name for folder in spool_of(path).glob("*")])
        # A recorder that has stored nothing may be about to take its lock, so it is left alone.
        with suppress(*errors()):
            stored = db.column(f"select uid from sessions where uid in ({EACH})", folders)
            recover(Writer(db), only=stored)

    async def look() -> None:
        """Waits briefly, so that even the first page is true, but not for a busy database."""
        nonlocal due, finishing
        is_idle = finishing is None or finishing.done()
        if is_idle and time.monotonic() >= due and any(spool_of(path).glob("*")):
            due = time.monotonic() + _EVERY_SECONDS
            finishing = asyncio.create_task(database.execute_write_fn(finish))
            await asyncio.wait([finishing], timeout=0.3)

    async def keep_looking() -> None:
        while True:
            await asyncio.sleep(_EVERY_SECONDS)
            await look()

    async def watched(scope: Event, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await app(scope, receive, send)
        await look()
        looking = asyncio.create_task(keep_looking())
        try:
            await app(scope, receive, send)
        finally:
            looking.cancel()

    return watched
