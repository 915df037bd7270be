"""This module runs a user's own query, which may only read."""

import sqlite3
import time
from itertools import islice
from typing import Any, NamedTuple

from tracer.errors import StoreError
from tracer.store.sqlite.cipher import errors
from tracer.store.sqlite.database import Database
from tracer.store.sqlite.schema import PLUMBING, descriptions

_SECONDS = 30
_HARMLESS_PRAGMAS = ("data_version", "table_info", "table_xinfo", "table_list", "index_list")


class Result(NamedTuple):
    columns: list[str]
    rows: list[tuple[Any, ...]]
    has_more: bool


def _authorize(action: int, name: str | None, *details: object) -> int:
    """Refuse what `query_only` lets by: opening another file, and switching that pragma off."""
    is_a_switch = action == sqlite3.SQLITE_PRAGMA and str(name).lower() not in _HARMLESS_PRAGMAS
    refused = is_a_switch or action == sqlite3.SQLITE_ATTACH
    return sqlite3.SQLITE_DENY if refused else sqlite3.SQLITE_OK


def select(db: Database, query: str, limit: int) -> Result:
    """Return a query's first rows. The connection can never write again."""
    deadline = time.monotonic() + _SECONDS
    db.execute("pragma query_only = on")
    db.connection.set_authorizer(_authorize)
    db.connection.set_progress_handler(lambda: time.monotonic() > deadline, 100_000)
    try:
        cursor = db.connection.execute(query)
        rows = list(islice(cursor, limit + 1))
    except (*errors(UnicodeError), *errors(name="Warning")) as error:
        raise StoreError(_explained(str(error))) from None
    columns: list[str] = []
    for number, (name, *_) in enumerate(cursor.description or (), 1):
        columns.append(f"{name}:{number}" if name in columns else name)
    return Result(columns, rows[:limit], len(rows) > limit)


def _explained(error: str) -> str:
    if error == "interrupted":
        return f"The query was stopped after {_SECONDS} seconds."
    if "readonly" in error or "authoriz" in error or "cannot modify" in error:
        return "A query may only read this database. To remove something, use `tracer delete`."
    return f"The query failed: {error.rstrip('.')}. `tracer sql --schema` lists the tables."


def schema(db: Database) -> dict[str, dict[str, Any]]:
    """Describe each table and view that is meant for people, with what its columns mean."""
    query = "select name from pragma_table_info(?)"
    return {
        table: {
            "about": about,
            "columns": {name: known.get(name) for name in db.column(query, table)},
        }
        for table, (about, known) in descriptions().items()
        if table not in PLUMBING
    }
