"""Running Datasette for `tracer ui`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from datasette.app import Datasette

from tracer.server.serving import serve_app
from tracer.store.store import open_writer


@asynccontextmanager
async def serve_inspector(database: Path, host: str, port: int) -> AsyncIterator[int]:
    # The database is made if need be, so that the inspector can be opened before a recording.
    with open_writer(database, create=True):
        settings = {"default_cache_ttl": 0, "suggest_facets": False, "truncate_cells_html": 300}
        datasette = Datasette([str(database)], settings=settings, metadata={"title": "Tracer"})
        await datasette.invoke_startup()
        async with serve_app(datasette.app(), host, port) as bound:
            yield bound
