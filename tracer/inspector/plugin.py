"""These are Tracer's hooks into Datasette. They do nothing if no Tracer database is attached."""

import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from datasette import hookimpl
from markupsafe import Markup

from tracer.errors import StoreError
from tracer.inspector.wrappers import row_links
from tracer.server.asgi import App
from tracer.settings import load_settings
from tracer.store.sqlite.schema import APPLICATION_ID, PLUMBING, descriptions

if TYPE_CHECKING:
    from datasette.app import Datasette


def tracer_database(datasette: "Datasette") -> str | None:
    """Return the name of the first attached database that is Tracer's."""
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
    return tables | {table: {**tables.get(table, {}), "hidden": True} for table in PLUMBING}


@hookimpl  # type: ignore[untyped-decorator]
def startup(datasette: "Datasette") -> None:
    if (name := tracer_database(datasette)) is None:
        return
    datasette.tracer_name = name
    # With rich, each error, even a 404, prints local variables, and they hold recorded text.
    vars(import_module("datasette.handle_exception"))["rich"] = None
    database = datasette.get_database(name)
    if database.is_mutable and not hasattr(database, "tracer"):
        from tracer.store.sqlite.connection import connect

        # The pages need today's tables, which opening it adds.
        with suppress(StoreError):
            connect(Path(database.path), load_settings()).close()
    if hasattr(datasette, "_metadata_local"):
        own = datasette._metadata_local.setdefault("databases", {}).setdefault(name, {})
        own["tables"] = table_metadata() | own.get("tables", {})


@hookimpl  # type: ignore[untyped-decorator]
def register_routes(datasette: "Datasette") -> list[tuple[str, Any]]:
    if (name := tracer_database(datasette)) is None:
        return []
    from tracer.inspector.site import Site
    from tracer.inspector.views.routes import routes

    return routes(Site(datasette, name))


@hookimpl  # type: ignore[untyped-decorator]
def menu_links(datasette: "Datasette") -> list[dict[str, str]]:
    link = {"href": datasette.urls.path("/-/tracer"), "label": "Tracer runs"}
    return [link] if tracer_database(datasette) else []


@hookimpl  # type: ignore[untyped-decorator]
def render_cell(
    row: Any, value: Any, column: str, table: str | None, database: str, datasette: "Datasette"
) -> Markup | None:
    number, label = (value["value"], value["label"]) if isinstance(value, dict) else (value, None)
    if database != getattr(datasette, "tracer_name", None) or type(number) is not int:
        return None
    letter = row_links.letter_of(column, table)
    if not letter or (column in ("id", "parent_id") and list(row.keys()).count(column) > 1):
        return None
    address = datasette.urls.path(f"/-/tracer/{letter}{number}")
    named = "" if label in (None, str(number)) else f" {label}"
    return Markup('<a href="{}">{}</a>{}').format(address, number, named)


@hookimpl  # type: ignore[untyped-decorator]
def asgi_wrapper(datasette: "Datasette") -> Callable[[App], App]:
    """Guard Datasette, which answers to any Host and so would let any web page read the data."""
    if (name := tracer_database(datasette)) is None:
        return lambda app: app
    from tracer.inspector.wrappers.dead_recorders import noticing_dead_recorders
    from tracer.inspector.wrappers.spreadsheets import without_formulas
    from tracer.server.guard import guarded

    def wrap(app: App) -> App:
        settings = load_settings()
        app = noticing_dead_recorders(app, datasette.get_database(name), settings)
        return guarded(without_formulas(row_links.remembering_queries(app)), settings)

    return wrap
