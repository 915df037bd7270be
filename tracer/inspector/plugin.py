"""Datasette's hooks. Where no Tracer database is attached, they do nothing."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from datasette import hookimpl

from tracer.server.asgi import App
from tracer.settings import load_settings
from tracer.store.schema import APPLICATION_ID, descriptions

if TYPE_CHECKING:
    from datasette.app import Datasette

_PLUMBING = (
    "_sqlite_migrations",
    "link_keys",
    "link_states",
    "search",
    "sqlite_sequence",
    "wire_requests",
    "wire_responses",
)


def tracer_database(datasette: "Datasette") -> str | None:
    """The name of the first attached database that is Tracer's."""
    for name, database in datasette.databases.items():
        if hasattr(database, "tracer"):
            return str(name)
        if database.path and Path(database.path).is_file():
            uri = f"{Path(database.path).absolute().as_uri()}?mode=ro"
            with closing(sqlite3.connect(uri, uri=True)) as connection:
                if connection.execute("pragma application_id").fetchone()[0] == APPLICATION_ID:
                    return str(name)
    return None


def table_metadata() -> dict[str, Any]:
    tables: dict[str, Any] = {
        table: {"description": description, "columns": columns}
        for table, (description, columns) in descriptions().items()
    }
    for table in ("sessions", "threads", "runs", "exchanges"):
        tables[table]["sort_desc"] = "id"
    return tables | {table: {**tables.get(table, {}), "hidden": True} for table in _PLUMBING}


@hookimpl  # type: ignore[untyped-decorator]
def startup(datasette: "Datasette") -> None:
    if (name := tracer_database(datasette)) and hasattr(datasette, "_metadata_local"):
        own = datasette._metadata_local.setdefault("databases", {}).setdefault(name, {})
        own["tables"] = table_metadata() | own.get("tables", {})


@hookimpl  # type: ignore[untyped-decorator]
def register_routes(datasette: "Datasette") -> list[tuple[str, Any]]:
    if (name := tracer_database(datasette)) is None:
        return []
    from tracer.inspector.views import Views

    return Views(datasette, name, load_settings()).routes()


@hookimpl  # type: ignore[untyped-decorator]
def menu_links(datasette: "Datasette") -> list[dict[str, str]]:
    link = {"href": datasette.urls.path("/-/tracer"), "label": "Tracer runs"}
    return [link] if tracer_database(datasette) else []


@hookimpl  # type: ignore[untyped-decorator]
def asgi_wrapper(datasette: "Datasette") -> Callable[[App], App]:
    """Datasette by itself answers to any Host, so any web page could read the database."""
    if tracer_database(datasette) is None:
        return lambda app: app
    from tracer.inspector.spreadsheets import without_formulas
    from tracer.server.guard import guarded

    return lambda app: guarded(without_formulas(app), load_settings())
