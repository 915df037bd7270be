"""This module puts an exchange into its thread and run."""

from functools import partial

from tracer.analysis import links
from tracer.analysis.links import Earlier, Histories, Link
from tracer.matching.text_diff import shorten
from tracer.model.exchange import Exchange, header
from tracer.model.messages import Message, Request
from tracer.protocols.clients import asked_text
from tracer.protocols.codec import NamedRequest
from tracer.store.sqlite.database import Database, Row

_TITLE_LENGTH = 300
_CANDIDATES = 32


def leave_keys(db: Database, row: Row, keys: list[int]) -> None:
    rows = [(row["session_id"], key, row["id"]) for key in keys]
    db.connection.executemany("insert or ignore into link_keys values (?, ?, ?)", rows)


def first_to_leave(db: Database, session_id: int, key: int) -> Row | None:
    found = "select min(exchange_id) from link_keys where session_id = ? and key = ?"
    return db.row(f"select * from exchanges where id = ({found})", session_id, key)


def _lookup(db: Database, session_id: int, began: float, named: Row, key: int) -> list[Earlier]:
    # Imported entries whose times tie count as one after another.
    query = """
        select e.id, e.thread_id, e.run_id, e.status, s.history,
            exists (select 1 from exchanges where parent_id = e.id and relation is not 'retry'),
            exists (select 1 from exchanges where retry_of = e.id)
        from link_keys k join link_states s using (exchange_id)
            join exchanges e on e.id = k.exchange_id
        where k.session_id = ?1 and k.key = ?2 and (s.answered <= ?3 or s.began = ?3)
            and e.thread_id = coalesce(?4, e.thread_id)
        order by k.exchange_id desc limit ?5"""
    rows = db.execute(query, session_id, key, began, named.get("thread"), _CANDIDATES)
    return [Earlier(*row) for row in rows]


def _named(db: Database, row: Row, exchange: Exchange, request: Request) -> Row:
    """Return the thread and run that headers or the protocol name, with 0 for one not yet made."""
    own = dict(request) if isinstance(request, NamedRequest) else {}
    named, scope = {}, ""
    for kind in ("thread", "run"):
        if name := header(exchange.request_headers, f"x-tracer-{kind}") or own.get(kind):
            key = links.key(kind, scope := f"{scope}\n{name}")
            first = first_to_leave(db, row["session_id"], key)
            named[kind] = first[f"{kind}_id"] if first else 0
            if first:
                named["thread"] = first["thread_id"]
            else:
                leave_keys(db, row, [key])
    return named


def place(
    db: Database, row: Row, exchange: Exchange, request: Request, histories: Histories
) -> tuple[Link, int, int]:
    """Return the exchange's link, thread and run, and make any thread or run that it starts."""
    named = _named(db, row, exchange, request)
    lookup = partial(_lookup, db, row["session_id"], exchange.started_at, named)
    link = links.find_link(request, lookup, histories)
    new = request.messages[link.first_new :]
    resent = exchange.origin and not exchange.replayed
    if resent and (original := db.row("select * from exchanges where uid = ?", exchange.origin)):
        link.relation, link.repeats = "variant", None
        title = db.value("select input from runs where id = ?", original["run_id"])
        if thread_id := original["thread_id"]:
            return link, thread_id, _start(db, "run", row, input=title, thread_id=thread_id)
    before = link.repeats if link.relation == "retry" else link.parent
    goes_on = before and (link.relation == "retry" or not links.starts_run(new))
    run_id = named.get("run", before.run_id if before and goes_on else 0)
    thread_id = named.get("thread") or (before.thread_id if before else 0)
    title = None if thread_id and run_id else title_of(new)
    thread_id = thread_id or _start(db, "thread", row, title=title)
    return link, thread_id, run_id or _start(db, "run", row, input=title, thread_id=thread_id)


def _start(db: Database, kind: str, row: Row, **columns: object) -> int:
    """Make a thread or run. In a reindex it takes the id of the one the exchange was in before."""
    former = row.get(f"{kind}_id")
    taken = former and db.value(f"select 1 from {kind}s where id = ?", former)
    start = {"session_id": row["session_id"], "started_at": row["started_at"]}
    return db.insert(f"{kind}s", id=None if taken else former, **start, **columns)


def title_of(messages: list[Message]) -> str | None:
    said = (asked_text(m.text) for m in reversed(messages) if m.role == "user")
    return shorten(next(filter(None, said), ""), _TITLE_LENGTH) or None
