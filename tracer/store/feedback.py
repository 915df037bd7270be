"""People's verdicts on runs and steps each hang on an exchange, so that a reindex keeps them."""

import time

from tracer.errors import StoreError, TracerError
from tracer.model.exchange import timestamp
from tracer.store.read.refs import Ref
from tracer.store.sqlite.database import Database

RATINGS = ("up", "down", "none")


class UnseenNoteError(TracerError):
    """Taking a rating back would erase a note that the page did not show."""


def _merged(stored: str, seen: str, note: str) -> str:
    """Return the note to store. One that its writer has not `seen` is added to, never replaced."""
    if note == seen:
        return stored
    return note if stored == seen or stored in note else f"{stored}\n{note}".strip()


def _as_shown(note: str) -> str:
    """Spell a note as a browser shows it, whose forms change the line endings."""
    return "\n".join(note.strip().splitlines())


def give_feedback(db: Database, ref: Ref, rating: str, note: str, seen: str | None = None) -> Ref:
    """Replace any earlier rating, or with `none` only take it back, and return what was rated.

    A thread or a session stands for its last run. A page gives the note that it showed as `seen`.
    """
    about = "step" if ref.kind == "exchange" else "run"
    last_run = f"select max(run_id) from exchanges where {ref.column} = ?"
    where = "id = ?" if about == "step" else f"run_id = ({last_run})"
    with db.transaction():
        row = db.row(f"select id, run_id from exchanges where {where} order by id limit 1", ref.id)
        if row is None:
            raise StoreError(f"{ref} holds no run to give feedback on.")
        column, value = ("exchange_id", row["id"]) if about == "step" else ("run_id", row["run_id"])
        earlier = f"from feedback where about = ? and {column} = ?"
        if seen is not None:
            stored = _as_shown(db.value(f"select note {earlier}", about, value) or "")
            if rating == "none" and stored not in ("", _as_shown(seen)):
                raise UnseenNoteError("A note was saved elsewhere. Reload the page to read it.")
            note = _merged(stored, _as_shown(seen), _as_shown(note))
        db.execute(f"delete {earlier}", about, value)
        if rating != "none":
            given = {"rating": rating, "note": note or None, "created_at": timestamp(time.time())}
            db.insert("feedback", **given, about=about, exchange_id=row["id"], run_id=row["run_id"])
    return ref if about == "step" else Ref("run", row["run_id"])
