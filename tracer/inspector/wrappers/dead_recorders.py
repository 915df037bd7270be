"""For as long as a page is open, this wrapper notices recorders that were killed."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from tracer.server.asgi import App, Event, Receive, Send
from tracer.settings import Settings
from tracer.store.live.log import catch_up, spool_of
from tracer.store.sqlite.cipher import errors
from tracer.store.sqlite.database import Database
from tracer.store.writer import Writer

_EVERY_SECONDS = 1


def noticing_dead_recorders(app: App, database: Any, settings: Settings) -> App:
    """Wrap `app` to end the logs of dead recorders in `database`, which is Datasette's object."""
    opened = getattr(database, "tracer", None)
    if not database.is_mutable or (opened and opened.refusal):
        return app
    path, due = Path(database.path), 0.0
    finishing: asyncio.Task[None] | None = None

    def finish(connection: Any) -> None:
        with suppress(*errors()):
            catch_up(Writer(Database(connection, path), settings), living=False)

    async def look() -> None:
        """End dead logs. Wait briefly, so the first page is true, but not for a busy database."""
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
