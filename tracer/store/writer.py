"""The one writer of exchanges. Everything here runs inside the caller's transaction."""

import logging
import sqlite3
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from pydantic import Field

from tracer.analysis import links
from tracer.analysis.links import Earlier, Link
from tracer.analysis.text_diff import shorten
from tracer.model.exchange import timestamp
from tracer.model.messages import Message, Model, Request, Usage
from tracer.protocols.step import Step
from tracer.protocols.turns import turns_of
from tracer.store.database import Database, Row
from tracer.store.transcript import Place, Transcript
from tracer.store.wire import Wire

log = logging.getLogger(__name__)

_TITLE_LENGTH = 300
_CANDIDATES = 32
_COUNTS = (
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "reasoning_tokens",
)


class Session(Model):
    """A session's row is made with its first exchange, so that there are no empty ones."""

    name: str
    kind: str = "record"
    source: str | None = None
    uid: str = Field(default_factory=lambda: uuid.uuid4().hex)
    started_at: str = Field(default_factory=lambda: timestamp(time.time()))


class Writer:
    def __init__(self, db: Database) -> None:
        self.db = db
        self.wire = Wire(db)
        self._transcript = Transcript(db, self.wire)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        try:
            with self.db.transaction():
                yield
        except BaseException:
            self.wire.forget()
            raise

    def session_id(self, session: Session) -> int:
        known: int | None = self.db.value("select id from sessions where uid = ?", session.uid)
        return known or self.db.insert("sessions", **dict(session))

    def save(self, session: Session, step: Step) -> None:
        """Store a redacted exchange, or more of the response of one that is already stored."""
        if not self.update(step):
            self._add(step, session_id=self.session_id(session))

    def update(self, step: Step) -> bool:
        """Replace the response of an exchange, if it is stored."""
        row = self.db.row("select * from exchanges where uid = ?", step.exchange.uid)
        if row:
            self.wire.update(row["id"], step.exchange)
            self._derive(row, step, placed=True)
            self._add_turns(row, step)
        return row is not None

    def _add(self, step: Step, **row: Any) -> None:
        exchange = step.exchange
        latest = self.db.value(
            "select max(id) from exchanges where session_id = ?", row["session_id"]
        )
        row["started_at"] = timestamp(exchange.started_at)
        row["id"] = self.db.insert("exchanges", **row, uid=exchange.uid)
        row = self._derive(row, step, placed=False)
        self.wire.add(row["id"], exchange, row.get("retry_of") or row.get("parent_id"), latest)
        self._add_turns(row, step)

    def _add_turns(self, row: Row, step: Step) -> None:
        if step.is_socket:
            stored = self.db.value("select count(*) from exchanges where socket_id = ?", row["id"])
            for turn in turns_of(step)[stored:]:
                self._add(turn, session_id=row["session_id"], socket_id=row["id"])

    def rederive(self, old: Row) -> None:
        """Derive an exchange's rows again, after they were cleared. `old` is its former row."""
        self._derive(old, Step(self.wire.read(old["id"])), placed=False)

    def _derive(self, row: Row, step: Step, placed: bool) -> Row:
        self.db.execute("savepoint derive")
        try:
            derived = row if placed else self._place(row, step)
            self._answer(derived, step)
        except sqlite3.OperationalError:
            raise
        except Exception as error:
            # A fault in the analysis must not cost the raw exchange.
            self.db.execute("rollback to derive")
            problem = f"indexing failed with {type(error).__name__}"
            log.warning("Exchange e%d is stored raw: %s.", row["id"], problem)
            known = {"status": step.status, "url": step.exchange.url, "problem": problem}
            self.db.update("exchanges", row["id"], method=step.exchange.method, **known)
            derived = row
        self.db.execute("release derive")
        return derived

    def _lookup(self, session_id: int, began: float, key: int) -> list[Earlier]:
        # Imported entries whose times tie count as one after another.
        query = """
            select e.id, e.thread_id, e.run_id, e.status, s.history,
                exists (select 1 from exchanges where parent_id = e.id and relation is not 'retry'),
                exists (select 1 from exchanges where retry_of = e.id)
            from link_keys k join link_states s using (exchange_id)
                join exchanges e on e.id = k.exchange_id
            where k.session_id = ?1 and k.key = ?2 and (s.answered <= ?3 or s.began = ?3)
            order by k.exchange_id desc limit ?4"""
        return [
            Earlier(*row) for row in self.db.execute(query, session_id, key, began, _CANDIDATES)
        ]

    def _place(self, row: Row, step: Step) -> Row:
        """Put an exchange in its thread and run, and store what its request adds."""
        request, began = step.request, step.exchange.started_at
        if request is None or step.is_poll or not (step.codec and step.codec.conversational):
            return {**row, "thread_id": None, "run_id": None}
        link = links.find_link(request, partial(self._lookup, row["session_id"], began))
        thread_id, run_id = self._thread_and_run(row, request, link)
        placed = {
            "thread_id": thread_id,
            "run_id": run_id,
            "parent_id": link.parent and link.parent.id,
            "link_reason": link.reason,
            "relation": link.relation,
            "retry_of": link.repeats.id if link.repeats and link.relation == "retry" else None,
        }
        self.db.update("exchanges", row["id"], **placed)
        place = Place(row["id"], run_id, thread_id)
        self.db.insert(
            "link_states",
            exchange_id=row["id"],
            began=began,
            request_history=link.history,
            attempt=link.attempt,
            last_message_id=self._transcript.add_request(place, request, link, began),
        )
        return row | placed

    def _thread_and_run(self, row: Row, request: Request, link: Link) -> tuple[int, int]:
        if link.relation == "retry" and link.repeats:
            return link.repeats.thread_id, link.repeats.run_id
        new = request.messages[link.first_new :]
        if link.parent and not links.starts_run(new):
            return link.parent.thread_id, link.parent.run_id
        title = _title(new)
        thread_id = (
            link.parent.thread_id if link.parent else self._start("thread", row, title=title)
        )
        return thread_id, self._start("run", row, input=title, thread_id=thread_id)

    def _start(self, kind: str, row: Row, **columns: object) -> int:
        """A new thread or run. In a reindex it takes the id that this exchange's had before."""
        former = row.get(f"{kind}_id")
        taken = former and self.db.value(f"select 1 from {kind}s where id = ?", former)
        return self.db.insert(
            f"{kind}s",
            id=None if taken else former,
            session_id=row["session_id"],
            started_at=row["started_at"],
            **columns,
        )

    def _answer(self, row: Row, step: Step) -> None:
        exchange = step.exchange
        origin = exchange.origin and self.db.value(
            "select id from exchanges where uid = ?", exchange.origin
        )
        self.db.update(
            "exchanges",
            row["id"],
            **_outcome(step),
            provider=step.provider,
            protocol=step.protocol,
            method=exchange.method,
            url=exchange.url,
            http_status=exchange.http_status,
            streamed=step.streamed,
            first_token_ms=step.first_token_ms,
            duration_ms=exchange.duration_ms,
            problem=step.problem,
            replayed=exchange.replayed,
            origin_id=origin,
        )
        if step.is_poll:
            self._count_with_its_job(row, step)
        elif row["run_id"] is not None:
            self._tell(row, step, step.request)

    def _count_with_its_job(self, row: Row, poll: Step) -> None:
        """A background job is one step, however often it is polled. It takes the polls' answer."""
        key = links.key("response", poll.call.path.rpartition("/")[2])
        found = "select min(exchange_id) from link_keys where session_id = ? and key = ?"
        job = self.db.row(f"select * from exchanges where id = ({found})", row["session_id"], key)
        if job is None or job["id"] == row["id"]:
            self._leave(row, [key])
            return
        place = {"poll_of": job["id"], "thread_id": job["thread_id"], "run_id": job["run_id"]}
        self.db.update("exchanges", row["id"], **place, **dict.fromkeys(_COUNTS))
        unfinished = job["finish_reason"] in (None, "other")
        if unfinished and poll.status != "streaming" and poll.response and poll.response.choices:
            asked = Step(self.wire.read(job["id"]))
            waited = (poll.exchange.started_at - asked.exchange.started_at) * 1000
            duration = round(waited + (poll.exchange.duration_ms or 0), 1) or None
            self.db.update("exchanges", job["id"], **_outcome(poll), duration_ms=duration)
            if job["run_id"] is not None:
                self._tell(job, poll.replace(duration_ms=duration, chunks=[]), asked.request)

    def _tell(self, row: Row, step: Step, request: Request | None) -> None:
        """Put the answer into its conversation."""
        state = self.db.rows("select * from link_states where exchange_id = ?", row["id"])[0]
        if step.response:
            place = Place(row["id"], row["run_id"], row["thread_id"])
            self._transcript.set_answer(place, step.response, state["last_message_id"])
        if step.status != "streaming":
            self._leave_keys(row, state, step, request)
        self.total(row["run_id"])

    def _leave_keys(self, row: Row, state: Row, step: Step, request: Request | None) -> None:
        keys, history = [state["attempt"]], state["request_history"]
        if request and step.response and step.status != "failed":
            keys += links.answer_keys(request, step.response, history)
            history = links.extend(history, step.response.message)
        # A client can act on an answer before the stream has ended, or before we see it hang up.
        duration = step.exchange.duration_ms or 0
        answered = duration if step.first_token_ms is None else step.first_token_ms
        self.db.update(
            "link_states",
            row["id"],
            history=history,
            answered=state["began"] + answered / 1000,
            ended=state["began"] + duration / 1000,
        )
        self._leave(row, keys)

    def _leave(self, row: Row, keys: list[int]) -> None:
        self.db.connection.executemany(
            "insert or ignore into link_keys values (?, ?, ?)",
            [(row["session_id"], key, row["id"]) for key in keys],
        )

    def total(self, run_id: int) -> None:
        self.db.execute(
            """
            update runs set
                (status, model) = (
                    select status, model from exchanges where run_id = ?1 and poll_of is null
                    order by id desc limit 1),
                (steps, input_tokens, output_tokens, duration_ms) = (
                    select count(*), sum(input_tokens * (replayed is null)),
                        sum(output_tokens * (replayed is null)),
                        nullif(round((max(ended) - min(began)) * 1000, 1), 0)
                    from exchanges join link_states on exchange_id = id where run_id = ?1)
            where id = ?1""",
            run_id,
        )


def _outcome(step: Step) -> Row:
    response, error = step.response, step.error
    usage = (response.usage if response else None) or Usage()
    return {
        "status": step.status,
        "model": step.model,
        "finish_reason": response.finish_reason if response else None,
        "error": error.message if error else None,
        **{name: getattr(usage, name) for name in _COUNTS},
    }


def _title(messages: list[Message]) -> str | None:
    said = (m.text.strip() for m in reversed(messages) if m.role == "user")
    return shorten(next(filter(None, said), ""), _TITLE_LENGTH) or None
