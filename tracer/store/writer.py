"""All exchanges are stored by the writer, which works inside the caller's transaction."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from pydantic import Field

from tracer.model.exchange import timestamp
from tracer.model.messages import Model
from tracer.protocols.steps.step import Step
from tracer.protocols.steps.turns import turns_of
from tracer.settings import Settings
from tracer.store.derived import answers, tool_calls
from tracer.store.derived.deriver import Deriver
from tracer.store.sqlite.database import Database, Row
from tracer.store.wire import Wire


class SessionRow(Model):
    """A session's row is made with its first exchange, so that there are no empty ones."""

    name: str
    kind: str = "record"
    source: str | None = None
    uid: str = Field(default_factory=lambda: uuid.uuid4().hex)
    started_at: str = Field(default_factory=lambda: timestamp(time.time()))


class Writer:
    def __init__(self, db: Database, settings: Settings) -> None:
        self.db, self.settings = db, settings
        self.wire = Wire(db)
        self.deriver = Deriver(db, self.wire, settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        try:
            with self.db.transaction():
                yield
                self.deriver.arrears.settle()
        except BaseException:
            self.deriver.arrears.forget()
            self.wire.forget()
            raise

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """Run a part of the transaction, so that an error in it undoes only that part."""
        self.db.execute("savepoint part")
        try:
            yield
        except Exception:
            self.wire.forget()
            if self.db.connection.in_transaction:
                self.db.execute("rollback to part")
            raise
        self.db.execute("release part")

    def session_number(self, uid: str) -> int | None:
        number: int | None = self.db.value("select id from sessions where uid = ?", uid)
        return number

    def session_id(self, session: SessionRow) -> int:
        return self.session_number(session.uid) or self.db.insert("sessions", **dict(session))

    def save(self, session: SessionRow, step: Step) -> None:
        """Store a redacted exchange, or more of the response of one that is already stored."""
        if not self.update(step):
            self._add(step, session_id=self.session_id(session))

    def update(self, step: Step) -> bool:
        """Replace the response of an exchange, if it is stored."""
        row = self.db.row("select * from exchanges where uid = ?", step.exchange.uid)
        if row:
            self.wire.update(row["id"], step.exchange)
            self.deriver.derive(row, step, placed=True)
            self._add_turns(row, step)
        return row is not None

    def rederive(self, old: Row) -> None:
        """Derive an exchange's rows again, after they were cleared. `old` is its former row."""
        self.deriver.derive(old, step := Step(self.wire.read(old["id"])), placed=False)
        has_turns = "select 1 from exchanges where socket_id = ?"
        if not (step.codec or self.db.value(has_turns, old["id"])):
            self._add_turns(old, step)

    def _add(self, step: Step, **row: Any) -> None:
        exchange = step.exchange
        latest = self.db.value(
            "select max(id) from exchanges where session_id = ?", row["session_id"]
        )
        row["started_at"] = timestamp(exchange.started_at)
        row["id"] = self.db.insert("exchanges", **row, uid=exchange.uid)
        row = self.deriver.derive(row, step, placed=False)
        self.wire.add(row["id"], exchange, row.get("retry_of") or row.get("parent_id"), latest)
        self._add_turns(row, step)

    def _add_turns(self, row: Row, step: Step) -> None:
        if step.codec or step.is_tool:
            return
        query = "select uid, duration_ms from exchanges where socket_id = ?"
        stored = dict(self.db.execute(query, row["id"]).fetchall())
        for turn in turns_of(step, stored if step.exchange.ending == "open" else ()):
            if turn.exchange.uid not in stored:
                self._add(turn, session_id=row["session_id"], socket_id=row["id"])
            elif turn.exchange.duration_ms != stored[turn.exchange.uid]:
                self.update(turn)  # Its count of tokens came after its end.

    def list_old_answers(self) -> None:
        """List for reuse what was stored before there was such a list."""
        query = """select e.* from answers join exchanges e on id = exchange_id
            where likeness = ? order by age, exchange_id limit 200"""
        while rows := self.db.rows(query, answers.UNLISTED):
            with self.transaction():
                for row in rows:
                    step = Step(self.wire.read(row["id"]))
                    answers.note(self.db, self.deriver.likenesses, row, step)

    def end_session(self, uid: str) -> None:
        if session_id := self.session_number(uid):
            self.deriver.arrears.settle()
            self.db.update("sessions", session_id, ended=True)
            tool_calls.note_unanswered(self.db, session_id)
