"""People's verdicts on runs and steps each hang on an exchange, so that a reindex keeps them."""

import time

from tracer.errors import StoreError
from tracer.model.exchange import timestamp
from tracer.store.read.refs import Ref
from tracer.store.sqlite.database import Database

RATINGS = ("up", "down", "none")


def give_feedback(db: Database, ref: Ref, rating: str, note: str | None) -> Ref:
    """Replace any earlier rating, or with `none` only take it back, and return what was rated.

    A thread or a session stands for its last run.
    """
    about = "step" if ref.kind == "exchange" else "run"
    last_run = f"select max(run_id) from exchanges where {ref.column} = ?"
    where = "id = ?" if about == "step" else f"run_id = ({last_run})"
    with db.transaction():
        row = db.row(f"select id, run_id from exchanges where {where} order by id limit 1", ref.id)
        if row is None:
            raise StoreError(f"{ref} holds no run to give feedback on.")
        column, value = ("exchange_id", row["id"]) if about == "step" else ("run_id", row["run_id"])
        db.execute(f"delete from feedback where about = ? and {column} = ?", about, value)
        if rating != "none":
            given = {"rating": rating, "note": note or None, "created_at": timestamp(time.time())}
            db.insert("feedback", **given, about=about, exchange_id=row["id"], run_id=row["run_id"])
    return ref if about == "step" else Ref("run", row["run_id"])
