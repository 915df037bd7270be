"""Rebuilding what is derived."""

from tracer.store.writer import Writer

_BY_EXCHANGE = ("tool_calls", "messages", "link_states")


def clear_derived(writer: Writer, session_id: int) -> None:
    db = writer.db
    db.execute("pragma defer_foreign_keys = on")
    own = "select id from exchanges where session_id = ?"
    for table in _BY_EXCHANGE:
        db.execute(f"delete from {table} where exchange_id in ({own})", session_id)
    db.execute(
        """update exchanges set thread_id = null, run_id = null, parent_id = null, retry_of = null,
        link_reason = null, relation = null, poll_of = null where session_id = ?""",
        session_id,
    )
    for table in ("link_keys", "runs", "threads"):
        db.execute(f"delete from {table} where session_id = ?", session_id)


def reindex_session(writer: Writer, session_id: int) -> int:
    """Decode and link a session again, keeping its ids. Gives the number of its exchanges."""
    rows = writer.db.rows(
        """select id, session_id, thread_id, run_id, started_at from exchanges
        where session_id = ? order by id""",
        session_id,
    )
    clear_derived(writer, session_id)
    for row in rows:
        writer.rederive(row)
    return len(rows)
