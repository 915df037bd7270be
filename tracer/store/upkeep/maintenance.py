"""This module rebuilds what is derived, and removes exchanges for good.

A reindex does not split anew a WebSocket that has turns.
"""

from collections.abc import Callable

from tracer.model.exchange import Exchange, timestamp
from tracer.store import search
from tracer.store.derived import tool_calls
from tracer.store.derived.deriver import Deriver
from tracer.store.read.refs import Ref, exchange_ids, wire_ids
from tracer.store.sqlite.database import EACH, Database, Row
from tracer.store.wire import Wire
from tracer.store.writer import Writer

OF_SESSION = "exchange_id in (select id from exchanges where session_id = ?)"


def _clear_derived(db: Database, session_id: int) -> list[Row]:
    """Clear a session's derived rows, and return its exchanges as they were, for their ids."""
    query = "select id, session_id, thread_id, run_id, started_at from exchanges"
    former = db.rows(f"{query} where session_id = ? order by id", session_id)
    db.execute("pragma defer_foreign_keys = on")
    for message_id in db.column(f"select id from messages where {OF_SESSION}", session_id):
        search.unindex(db, db.rows("select * from messages where id = ?", message_id)[0])
    for table in (
        "answers",
        "findings",
        "tool_exchanges",
        "tool_call_rows",
        "messages",
        "link_states",
    ):
        db.execute(f"delete from {table} where {OF_SESSION}", session_id)
    db.execute(
        """update exchanges set thread_id = null, run_id = null, parent_id = null, retry_of = null,
        link_reason = null, relation = null, poll_of = null, toolset_id = null
        where session_id = ?""",
        session_id,
    )
    for table in ("link_keys", "models_used", "runs", "threads", "toolsets"):
        db.execute(f"delete from {table} where session_id = ?", session_id)
    return former


def _rebuild(writer: Writer, session_id: int, former: list[Row]) -> None:
    db = writer.db
    for row in former:
        writer.rederive(row)
    writer.deriver.arrears.settle()
    if db.value("select ended from sessions where id = ?", session_id):
        tool_calls.note_unanswered(db, session_id)
    db.execute(
        """update feedback set run_id = e.run_id from exchanges e
        where e.id = exchange_id and e.session_id = ?""",
        session_id,
    )


def reindex_session(writer: Writer, session_id: int) -> int:
    """Decode and link a session again, keeping its ids, and return the number of its exchanges."""
    former = _clear_derived(writer.db, session_id)
    _rebuild(writer, session_id, former)
    return len(former)


def rewrite_session(writer: Writer, session_id: int, edit: Callable[[Exchange], Exchange]) -> None:
    """Replace each raw exchange of a session by its edit, oldest first. Ids and ratings stay."""
    db = writer.db
    former = _clear_derived(db, session_id)
    # Requests are compressed against one another, so the old ones are read from a copy.
    db.execute("create temp table old (exchange_id integer primary key, base_id, body)")
    copy = (
        f"insert into old select exchange_id, base_id, body from wire_requests where {OF_SESSION}"
    )
    db.execute(copy, session_id)
    db.execute(f"delete from wire_requests where {OF_SESSION}", session_id)
    old = Wire(db, "temp.old")
    writer.wire.forget()
    for number, base in db.execute("select exchange_id, base_id from old order by 1").fetchall():
        writer.wire.add(number, edit(old.read(number)), base, None)
    db.execute("drop table temp.old")
    writer.deriver = Deriver(db, writer.wire, writer.settings)
    _rebuild(writer, session_id, former)
    db.execute("insert into search (search) values ('optimize')")


def threads_that_resend(db: Database, refs: list[Ref]) -> list[Ref]:
    """Return the threads whose other requests hold the history that `refs` cover."""
    query = f"""select distinct thread_id from exchanges
        where (parent_id in ({EACH}) or retry_of in ({EACH})) and id not in ({EACH})"""
    listed = str(exchange_ids(db, refs))
    return [Ref("thread", number) for number in db.column(query, listed, listed, listed)]


def old_sessions(db: Database, idle_since: float | None, keep: int) -> list[Ref]:
    """Return the sessions with no call after `idle_since`, other than the newest `keep`."""
    query = """select id from sessions s
        where id not in (select id from sessions order by id desc limit ?)
            and (select max(started_at) from exchanges where session_id = s.id) <= ?"""
    cutoff = "9999" if idle_since is None else timestamp(idle_since)
    return [Ref("session", number) for number in db.column(query, keep, cutoff)]


def _keep_feedback_on_runs(db: Database, doomed: str) -> None:
    """Move a run's rating from its first step, if that is doomed, to the first one that stays."""
    staying = f"from exchanges e where e.run_id = feedback.run_id and e.id not in ({EACH})"
    db.execute(
        f"""update feedback set exchange_id = (select min(e.id) {staying})
        where about = 'run' and exchange_id in ({EACH}) and exists (select 1 {staying})""",
        *[doomed] * 3,
    )


def delete(writer: Writer, refs: list[Ref]) -> int:
    """Remove the exchanges that `refs` cover, with their polls and turns, and return how many."""
    db = writer.db
    with writer.transaction():
        whole = str([number for ref in refs for number in wire_ids(db, [ref])])
        belonging = f"id in ({EACH}) or poll_of in ({EACH}) or socket_id in ({EACH})"
        doomed = set(db.column(f"select id from exchanges where {belonging}", whole, whole, whole))
        listed = str(sorted(doomed))
        query = f"select distinct session_id from exchanges where id in ({EACH})"
        sessions = db.column(query, listed)
        _keep_feedback_on_runs(db, listed)
        formers = {session_id: _clear_derived(db, session_id) for session_id in sessions}
        kept = {n: [row for row in rows if row["id"] not in doomed] for n, rows in formers.items()}
        for rows in kept.values():
            for row in rows:
                writer.wire.detach(row["id"], doomed)
        db.execute(f"update exchanges set origin_id = null where origin_id in ({EACH})", listed)
        for table in ("feedback", "wire_requests", "wire_responses"):
            db.execute(f"delete from {table} where exchange_id in ({EACH})", listed)
        db.execute(f"delete from exchanges where id in ({EACH})", listed)
        for session_id, rows in kept.items():
            _rebuild(writer, session_id, rows)
            if not rows:
                db.execute("delete from sessions where id = ?", session_id)
        # Until its segments are merged, the index still holds the words that were removed.
        db.execute("insert into search (search) values ('optimize')")
    return len(doomed)


def scrub(db: Database) -> bool:
    """Rewrite the file and empty its log. Return False if a reader kept the log from emptying."""
    if not db.key:
        db.execute("pragma temp_store = file")
    db.execute("vacuum")
    db.wait_for_lock(5)
    return not db.value("pragma wal_checkpoint(truncate)")
