"""This module applies the current settings for masking to what the database already holds."""

from tracer.errors import StoreError
from tracer.protocols.steps.step import Step
from tracer.redaction.redactor import Redactor
from tracer.settings import Settings
from tracer.store.upkeep.maintenance import OF_SESSION, rewrite_session
from tracer.store.writer import Writer

_TYPED = {
    ("sessions", "name"): "id = ?",
    ("sessions", "source"): "id = ?",
    ("feedback", "note"): OF_SESSION,
}
"""People type these columns. Each has the condition that finds a session's rows."""


def _unmasked(writer: Writer, session_id: int, redactor: Redactor) -> list[str]:
    query = "select id from exchanges where session_id = ? order by id"
    numbers = writer.db.column(query, session_id)
    steps = ((number, Step(writer.wire.read(number))) for number in numbers)
    return [f"e{n}" for n, step in steps if redactor.redact(step).exchange != step.exchange]


def _mask(writer: Writer, session_id: int, redactor: Redactor) -> None:
    rewrite_session(writer, session_id, lambda old: redactor.redact(Step(old)).exchange)


def mask_late_secrets(writer: Writer, session_id: int, redactor: Redactor) -> None:
    """Mask in a session's early steps what only a later one showed to be a secret."""
    if _unmasked(writer, session_id, redactor):
        # This costs less than `scrub`, which rewrites the other sessions too.
        writer.db.execute("pragma secure_delete = on")
        with writer.transaction():
            _mask(writer, session_id, redactor)
        writer.db.execute("pragma wal_checkpoint(truncate)")


def redact_session(writer: Writer, session_id: int, settings: Settings, check: bool) -> list[str]:
    """Mask a session's secrets and return where they were. If `check` is set, change nothing."""
    db, redactor = writer.db, Redactor(settings)
    known = redactor.masks.echoes
    found = _unmasked(writer, session_id, redactor)
    if redactor.masks.echoes is not known:
        found = _unmasked(writer, session_id, redactor)
    typed = [
        (table, column, rowid, masked)
        for (table, column), where in _TYPED.items()
        for rowid, text in db.execute(f"select id, {column} from {table} where {where}", session_id)
        if text and (masked := redactor.text(text)) != text
    ]
    if (found or typed) and not check:
        # Its recorder would go on compressing against the old bytes.
        if not db.value("select ended from sessions where id = ?", session_id):
            raise StoreError(f"s{session_id} is still being recorded. Redact it when it has ended.")
        with writer.transaction():
            for table, column, rowid, masked in typed:
                db.update(table, rowid, **{column: masked})
            if found:
                _mask(writer, session_id, redactor)
    return [*found, *dict.fromkeys(f"a {column}" for _, column, _, _ in typed)]
