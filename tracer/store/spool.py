"""Files beside the database, for exchanges that could not be committed at once.

Each recorder has a folder there and holds a lock in it while it lives. So whoever opens the
database can tell which recorders have died, and finish what they left.
"""

import logging
import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING

from tracer.errors import FormatError
from tracer.formats import sealing
from tracer.model.exchange import STOPPED, Exchange
from tracer.protocols.decoding.step import Step
from tracer.settings import Settings
from tracer.store import backups
from tracer.store.cipher import errors
from tracer.store.writer import SessionRow, Writer

if TYPE_CHECKING:
    from filelock import BaseFileLock

log = logging.getLogger(__name__)


def spool_of(database: Path) -> Path:
    return database.resolve().with_name(f"{database.resolve().name}.spool")


class Spool:
    def __init__(self, database: Path, session_uid: str, sealed: bool = False) -> None:
        self._sealed = sealed
        self._folder = spool_of(database) / session_uid
        self._lock: BaseFileLock | None = None

    def claim(self) -> bool:
        """Take the folder, unless its recorder is alive."""
        import filelock

        for folder in (self._folder.parent, self._folder):
            folder.mkdir(mode=0o700, exist_ok=True)
        self._lock = filelock.FileLock(self._folder / "lock", timeout=0, thread_local=False)
        with suppress(filelock.Timeout):
            self._lock.acquire()
        return self._lock.is_locked

    def release(self, done: bool) -> None:
        if self._lock:
            self._lock.release()
        if done:
            shutil.rmtree(self._folder, ignore_errors=True)

    def files(self) -> list[Path]:
        return sorted(self._folder.glob("*.exchange"))

    def put(self, session: SessionRow, exchange: Exchange) -> None:
        """A later state replaces an earlier one."""
        self._folder.mkdir(parents=True, exist_ok=True)
        draft = self._folder / "draft"
        draft.touch(mode=0o600)
        content = backups.packed(exchange, session=dict(session))
        draft.write_bytes(sealing.encrypted(content, Settings()) if self._sealed else content)
        draft.replace(self._folder / f"{exchange.started_at:.6f}-{exchange.uid}.exchange")

    def back_up(self, session: SessionRow, pieces: list[backups.Backup], anew: bool) -> None:
        """With `anew` they replace the log."""
        log, draft = self._folder / "open", self._folder / "open.draft"
        if not pieces:
            log.unlink(missing_ok=True)
            return
        private = partial(os.open, mode=0o600)
        with open(draft if anew else log, "wb" if anew else "ab", opener=private) as file:
            for some in batched(pieces, backups.PER_RECORD):
                file.write(backups.record(some, self._sealed, session=dict(session)))
        if anew:
            draft.replace(log)

    def restore_open(self, writer: Writer) -> None:
        log = self._folder / "open"
        for exchange, head in backups.read(log) if log.exists() else ():
            row = writer.db.row("select id, status from exchanges where uid = ?", exchange.uid)
            stored = len(writer.wire.read(row["id"]).response_body) if row else -1
            if (not row or row["status"] == "streaming") and stored < len(exchange.response_body):
                with writer.transaction():
                    writer.save(SessionRow(**head["session"]), Step(exchange))

    def store(self, writer: Writer, file: Path) -> None:
        exchange, head = backups.unpacked(sealing.read(file))
        with writer.transaction():
            writer.save(SessionRow(**head["session"]), Step(exchange))
        file.unlink()


def recover(writer: Writer, only: Collection[str] | None = None) -> None:
    """Store what dead recorders spooled, and mark what they left open as interrupted."""
    db = writer.db
    if db.path is None or db.refusal:
        return
    open_in = """select e.id from exchanges e join sessions s on s.id = session_id
        where status = 'streaming' and s.uid = ?"""
    streaming = "select session_id from exchanges where status = 'streaming'"
    uids = {folder.name for folder in spool_of(db.path).glob("*")}
    uids.update(db.column(f"select uid from sessions where id in ({streaming})"))
    for uid in sorted(uid for uid in uids if uid.isalnum() and (only is None or uid in only)):
        spool = Spool(db.path, uid)
        try:
            if not spool.claim():
                continue
            done = False
            try:
                for file in spool.files():
                    spool.store(writer, file)
                spool.restore_open(writer)
                for exchange_id in db.column(open_in, uid):
                    _interrupt(writer, exchange_id)
                with writer.transaction():
                    writer.end_session(uid)
                done = True
            finally:
                spool.release(done)
        except errors(OSError, FormatError, name="OperationalError") as error:
            log.warning("What an earlier recorder left is not stored yet: %s.", error)


def _interrupt(writer: Writer, exchange_id: int) -> None:
    step = Step(writer.wire.read(exchange_id)).replace(ending="broken", note=STOPPED)
    with writer.transaction():
        writer.update(step)
