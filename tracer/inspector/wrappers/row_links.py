"""This module links the ids in Datasette's tables and query results to Tracer's pages."""

import re
from contextvars import ContextVar
from urllib.parse import parse_qs

from tracer.server.asgi import App, Event, Receive, Send

_RELATIONS = ("retry_of", "poll_of", "socket_id", "origin_id")
_OF_EXCHANGES = dict.fromkeys(("exchange_id", "result_exchange_id", *_RELATIONS), "e")
_COLUMNS = {"run_id": "r", "thread_id": "t", "session_id": "s"} | _OF_EXCHANGES
_TABLES = {"runs": "r", "threads": "t", "sessions": "s", "exchanges": "e", "model_calls": "e"}
_SOURCE = re.compile(r"\b(?:from|join) (\w+)(?=(?: as)? (\w+)|)")
# With any of these, a column's name no longer says where it came from.
_UNCLEAR = re.compile(r"^ ?with |\b(?:union|from ?\(|join ?\()")

_query: ContextVar[bytes] = ContextVar("query", default=b"")


def remembering_queries(app: App) -> App:
    """Wrap `app` to note each query, as Datasette does not tell a cell which SQL it came from."""

    async def remembering(scope: Event, receive: Receive, send: Send) -> None:
        _query.set(scope.get("query_string", b""))
        await app(scope, receive, send)

    return remembering


def table_in(sql: str, column: str) -> str | None:
    """Return the table that a query's column is from, where that is plain to see."""
    sql = " ".join(re.sub(r'["`\[\]]', "", sql.lower()).split())
    selected, sources = sql.partition(" from ")[0], _SOURCE.findall(sql)
    renamed = re.search(rf"(?<!select)(?<!distinct)(?<!,) {column}\b", selected)
    if renamed or _UNCLEAR.search(sql):
        return None
    if owner := re.search(rf"(\w+)\.{column}\b", selected) or re.search(r"(\w+)\.\*", selected):
        return next((source[0] for source in sources if owner[1] in source), None)
    return sources[0][0] if sources and " join " not in sql else None


def letter_of(column: str, table: str | None) -> str | None:
    """Return the letter with which a reference to what the column holds would start."""
    if column not in ("id", "parent_id"):
        return _COLUMNS.get(column)
    sql = parse_qs(_query.get().decode(errors="replace")).get("sql", [""])[0]
    letter = _TABLES.get(table or table_in(sql, column) or "")
    return letter if column == "id" or letter == "e" else None
