"""This module links the ids in Datasette's tables and query results to Tracer's pages."""

import re
from contextvars import ContextVar
from functools import lru_cache
from urllib.parse import parse_qs

from tracer.server.asgi import App, Event, Receive, Send

_RELATIONS = ("retry_of", "poll_of", "socket_id", "origin_id")
_OF_EXCHANGES = dict.fromkeys(("exchange_id", "result_exchange_id", *_RELATIONS), "e")
_COLUMNS = {"run_id": "r", "thread_id": "t", "session_id": "s"} | _OF_EXCHANGES
_TABLES = {"runs": "r", "threads": "t", "sessions": "s", "exchanges": "e", "model_calls": "e"}
_QUOTED = re.compile(r"""--.*|/\*[\s\S]*?(?:\*/|\Z)|'[^']*'|"[^"]*"|`[^`]*`|\[[^]]*]""")
_INNERMOST = re.compile(r"\([^()]*\)")
_SELECT = re.compile(
    r"select\b(?: distinct\b| all\b)?(.*?)\bfrom (.*?)(?: (?:where|group|window|order|limit)\b.*)?"
)
_SOURCE = re.compile(r" ?(?:main\.)?(\w+|\?)(?: as)?(?: (\w+))?")
_JOIN = re.compile(r",|(?: (?:natural|left|right|full|outer|inner|cross))* join\b")

_query: ContextVar[bytes] = ContextVar("query", default=b"")


def remembering_queries(app: App) -> App:
    """Wrap `app` to note each query, as Datasette does not tell a cell which SQL it came from."""

    async def remembering(scope: Event, receive: Receive, send: Send) -> None:
        _query.set(scope.get("query_string", b""))
        await app(scope, receive, send)

    return remembering


def _outermost(sql: str) -> str:
    """Return a query with no comments or quotes, and with `?` for all that is in parentheses."""

    def plain(quoted: re.Match[str]) -> str:
        if quoted[0][0] in "-/":
            return " "
        return f" {name} " if (name := quoted[0][1:-1]).isidentifier() else " ? "

    sql, nested = _QUOTED.sub(plain, sql.lower()), 1
    while nested:
        sql, nested = _INNERMOST.subn(" ? ", sql)
    return re.sub(r" ?\. ?", ".", " ".join(sql.replace(";", " ").split()))


@lru_cache(maxsize=8)
def table_in(sql: str, column: str) -> str | None:
    """Return the table that a query's only column of this name is from, if that is plain to see."""
    sql = _outermost(sql)
    # A second `select` or `from` belongs to a union or the like, whose rows have several sources.
    if len(re.findall(r"\b(?:select|from|values)\b", sql)) != 2:
        return None
    if not (query := _SELECT.fullmatch(sql)):
        return None
    items = [item.strip() for item in query[1].split(",")]
    named = [item for item in items if re.search(rf"\b{column}$", item)]
    givers = named or [item for item in items if item.endswith("*")]
    given = re.fullmatch(rf"(?:(\w+)\.)?(?:\*|{column}(?: as {column})?)", ",".join(givers))
    sources = [*map(_SOURCE.match, _JOIN.split(query[2]))]
    if not given or not (given[1] or len(sources) == 1):
        return None
    for table, alias in (source.groups() for source in sources if source):
        if given[1] in (None, table if alias in (None, "on", "using") else alias):
            return table
    return None


def letter_of(column: str, table: str | None) -> str | None:
    """Return the letter with which a reference to what the column holds would start."""
    if column not in ("id", "parent_id"):
        return _COLUMNS.get(column)
    sql = parse_qs(_query.get().decode(errors="replace")).get("sql", [""])[0]
    letter = _TABLES.get(table or table_in(sql, column) or "")
    return letter if column == "id" or letter == "e" else None
