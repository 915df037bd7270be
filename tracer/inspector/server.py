"""This module runs Datasette for `tracer ui` and `tracer replay --step --ui`."""

import sqlite3
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from tracer import keys
from tracer.inspector.actions.attempts import Attempts
from tracer.model.hosts import is_loopback
from tracer.replay.stepper import Stepper
from tracer.server.guard import behind_token
from tracer.server.listeners import serve_app
from tracer.settings import load_settings
from tracer.store.sqlite.cipher import connection_to
from tracer.store.sqlite.database import Database
from tracer.store.store import open_writer


def _datasette(db: Database) -> Any:
    if db.key:
        # Datasette takes this module for its driver, if it is there when Datasette is imported.
        sys.modules["pysqlite3"] = keys.library("sqlcipher3")
    from datasette import app, database, utils

    class Opened(database.Database):  # type: ignore[misc]
        """Tracer connects here, as Datasette knows neither a key nor a read-only folder."""

        tracer = db

        def connect(self, write: bool = False) -> sqlite3.Connection:
            query = db.query or ("" if write else "mode=ro")
            connection = connection_to(Path(self.path), db.key, query, utils.sqlite3)
            self._all_file_connections.append(connection)
            return connection

    settings = {"default_cache_ttl": 0, "suggest_facets": False, "truncate_cells_html": 300}
    datasette = app.Datasette([], settings=settings, metadata={"title": "Tracer"})
    datasette.remove_database("_memory")
    datasette.add_database(Opened(datasette, str(db.path)))
    return datasette


@asynccontextmanager
async def serve_inspector(
    database: Path,
    host: str,
    port: int,
    stepper: Stepper | None = None,
    *,
    trying: bool = False,
    token: str | None = None,
) -> AsyncIterator[int]:
    # The database is made if need be, so that the inspector can be opened before a recording.
    with open_writer(database, load_settings(), create=not database.exists()) as writer:
        datasette = _datasette(writer.db)
        datasette.tracer_stepper = stepper
        attempts = Attempts()
        datasette.tracer_attempts = attempts if trying and is_loopback(host) else None
        await datasette.invoke_startup()
        app = behind_token(datasette.app(), token) if token else datasette.app()
        async with serve_app(app, host, port) as bound:
            try:
                yield bound
            finally:
                await attempts.break_off()
