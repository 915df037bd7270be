"""Programs use the database through this module."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self

from tracer.model.runs import Run
from tracer.protocols.steps.step import Step
from tracer.settings import Settings, database_path, load_settings
from tracer.store.live.log import catch_up
from tracer.store.read import queries, refs
from tracer.store.sqlite.cipher import PATIENCE_SECONDS
from tracer.store.sqlite.connection import connect
from tracer.store.sqlite.database import Database
from tracer.store.wire import Wire
from tracer.store.writer import SessionRow, Writer

_CATCH_UP_SECONDS = 10


class Store:
    """A store is a database that is open for reading. `open_store` makes one."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._wire = Wire(db)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._db.close()

    def steps(self, ref: str | None = None) -> Iterator[Step]:
        """Yield the exchanges that `ref` covers, or all of them, oldest first."""
        chosen = [refs.resolve(self._db, ref)] if ref else []
        return (Step(self._wire.read(n)) for n in refs.exchange_ids(self._db, chosen))

    def runs(self, ref: str = "last") -> list[Run]:
        """Return the runs that `ref` covers or belongs to, oldest first."""
        return queries.runs_of(self._db, refs.resolve(self._db, ref))


def open_store(path: str | Path | None = None) -> Store:
    """Open the database at `path`, else at `TRACER_DB`, else `recordings/tracer.db`."""
    return Store(open_writer(database_path(path), load_settings()).db)


def open_writer(path: Path | None, settings: Settings, *, create: bool = False) -> Writer:
    """Open the database, and store each call that has ended, even those of a running recorder."""
    writer = Writer(connect(path, settings, create=create), settings)
    writer.db.wait_for_lock(_CATCH_UP_SECONDS)
    catch_up(writer, living=True)
    writer.db.wait_for_lock(PATIENCE_SECONDS)
    return writer


def add_session(writer: Writer, session: SessionRow, steps: Iterable[Step]) -> int:
    """Store redacted steps as one session: all of them, or none."""
    with writer.transaction():
        for step in steps:
            writer.save(session, step)
        session_id = writer.session_id(session)
        writer.end_session(session.uid)
        return session_id


def runs_in(steps: list[Step], name: str, settings: Settings) -> list[Run]:
    """Return the runs that redacted steps make, worked out in a database in memory."""
    with open_writer(None, settings) as writer:
        session_id = add_session(writer, SessionRow(name=name), steps)
        return queries.runs_of(writer.db, refs.Ref("session", session_id))


def wire_steps(db: Database, chosen: list[refs.Ref]) -> list[Step]:
    """Return what the application itself sent, or resent variants if only those are chosen."""
    numbers = sorted({*refs.wire_ids(db, chosen), *refs.handshake_ids(db, chosen)})
    steps = sorted(map(Step, map(Wire(db).read, numbers)), key=lambda s: s.exchange.started_at)
    own = [step for step in steps if step.exchange.replayed or not step.exchange.origin]
    return own or steps
