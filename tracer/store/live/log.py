"""A session's log is a folder beside the database, where redacted exchanges wait to be stored.

Each record is a file, which appears whole or not at all. Its name sorts by the order of writing,
and ends in its exchange's uid. Any process may fold records into the database, and then removes
them. A recorder holds a lock in its folder, so the others can tell when it has died.

A record's path is plain text, since a `Path` interns each name, which Python 3.12 never frees.
"""

import logging
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import batched, count
from pathlib import Path
from typing import TYPE_CHECKING

from tracer.errors import LockedError
from tracer.formats import age_files
from tracer.model.exchange import STOPPED, Exchange
from tracer.protocols.steps.step import Step
from tracer.settings import Settings
from tracer.store.live import records
from tracer.store.sqlite.cipher import errors
from tracer.store.writer import SessionRow, Writer

if TYPE_CHECKING:
    from filelock import BaseFileLock

log = logging.getLogger(__name__)

_BATCH = 64
_BATCH_BYTES = 8 * 1024 * 1024
_BACKLOG = 512
_SUFFIX = ".exchange"
_TAKEN = (FileNotFoundError, PermissionError) if sys.platform == "win32" else (FileNotFoundError,)
"""These say that another process has removed a record, or on Windows is reading it and will."""
_STATUS = "select status from exchanges where uid = ?"
_LEFT_OPEN = """select e.id from exchanges e join sessions s on s.id = session_id
    where status = 'streaming' and s.uid = ?"""


def spool_of(database: Path) -> Path:
    """Return the folder that holds the logs of a database."""
    return database.resolve().with_name(f"{database.resolve().name}.spool")


class Log:
    def __init__(self, database: Path, session_uid: str) -> None:
        self.session_uid = session_uid
        self._database, self._folder = database, spool_of(database) / session_uid
        self._lock: BaseFileLock | None = None
        self._numbers, self._ended_since_fold = count(), count()
        self._decoded: dict[str, tuple[SessionRow, Step]] = {}
        """The newest records are kept here, so the next fold need not read and decode them."""
        self._bytes_since_fold = 0

    def claim(self, patience: float = 0) -> bool:
        """Take the folder, unless its recorder is alive."""
        import filelock

        self.release()
        self._folder.parent.mkdir(mode=0o700, exist_ok=True)
        self._lock = filelock.FileLock(self._folder / "lock", patience, thread_local=False)
        with suppress(filelock.Timeout):
            for _ in range(5):  # Another opener may remove a new folder, taking it for a dead one.
                with suppress(FileNotFoundError, FileExistsError):
                    self._folder.mkdir(mode=0o700, exist_ok=True)
                    self._lock.acquire()
                    break
        return self._lock.is_locked

    def release(self, done: bool = False) -> None:
        if done:
            shutil.rmtree(self._folder, ignore_errors=True)
        if self._lock:
            self._lock.release()
        if done:
            with suppress(OSError):  # Windows has kept it so far, for the lock that was open.
                self._folder.rmdir()

    @property
    def exists(self) -> bool:
        return self._folder.exists()

    @property
    def has_a_batch(self) -> bool:
        """Say whether so much waits that the next fold should not be put off."""
        return len(self._decoded) >= _BATCH // 2 or self._bytes_since_fold >= _BATCH_BYTES

    def append(self, session: SessionRow, step: Step, sealed: bool) -> None:
        name = f"{next(self._numbers):012}-{step.exchange.uid}{_SUFFIX}"
        draft, parts = f"{self._folder}/{name}.draft", records.packed(step.exchange, session)
        try:
            with open(draft, "wb", opener=partial(os.open, mode=0o600)) as file:
                file.writelines(
                    [age_files.encrypted(b"".join(parts), Settings())] if sealed else parts
                )
        except OSError:
            _remove(draft)
            raise
        if len(self._decoded) < _BATCH:
            self._decoded[name] = session, step
        self._bytes_since_fold += sum(map(len, parts))
        os.replace(draft, f"{self._folder}/{name}")
        if step.status != "streaming" and next(self._ended_since_fold) > _BACKLOG:
            time.sleep(0.01)  # Threads share the interpreter, and the worker has fallen behind.

    def waiting(self) -> list[list[str]]:
        """Return the names of the waiting records, grouped by exchange, with the fullest last."""
        by_uid: dict[str, list[str]] = {}
        with suppress(FileNotFoundError):
            for name in sorted(os.listdir(self._folder)):
                if name.endswith(_SUFFIX):
                    by_uid.setdefault(name.rpartition("-")[2], []).append(name)
        return [*by_uid.values()]

    def fold(self, writer: Writer) -> None:
        """Store what waits. Records are read under the write lock, so several may fold at once."""
        waiting, self._ended_since_fold = self.waiting(), count()
        decoded, self._decoded, self._bytes_since_fold = self._decoded, {}, 0
        for batch in batched(waiting, _BATCH):
            with writer.transaction():
                for *_, name in batch:
                    self._store(writer, name, decoded.pop(name, None))
            for name in (name for names in batch for name in names):
                _remove(f"{self._folder}/{name}")

    def _store(self, writer: Writer, name: str, known: tuple[SessionRow, Step] | None) -> None:
        try:
            with open(f"{self._folder}/{name}", "rb") as file, writer.savepoint():
                if known is None:
                    session, raw = records.unpacked(age_files.opened(file.read(), self._folder))
                    known = session, Step(raw)
                if known[1].exchange.ending != "open" or _is_open(writer, known[1].exchange):
                    writer.save(*known)
        except FileNotFoundError:
            return  # Another process has stored it, and perhaps a later one too.
        except errors(OSError, LockedError, name="DatabaseError"):
            raise
        except Exception as error:
            # A power cut can leave a record empty. It must not keep the later ones waiting.
            os.replace(f"{self._folder}/{name}", aside := f"{self._database}.{name}")
            log.warning("%s cannot be stored, because of %s.", aside, type(error).__name__)

    def end(self, writer: Writer) -> None:
        """Fold the rest, and mark what is still open as interrupted. The caller has the claim."""
        self.fold(writer)
        with writer.transaction():
            for session, exchange in records.open_streams(self._folder / "open"):
                number = writer.db.value("select id from exchanges where uid = ?", exchange.uid)
                stored = len(writer.wire.read(number).response_body) if number else -1
                if _is_open(writer, exchange) and stored < len(exchange.response_body):
                    writer.save(session, Step(exchange))
            for number in writer.db.column(_LEFT_OPEN, self.session_uid):
                writer.update(Step(writer.wire.read(number)).replace(ending="broken", note=STOPPED))
            writer.end_session(self.session_uid)
        self.release(done=True)


def _remove(path: str) -> None:
    with suppress(*_TAKEN):
        os.unlink(path)


def _is_open(writer: Writer, exchange: Exchange) -> bool:
    return writer.db.value(_STATUS, exchange.uid) in (None, "streaming")


def _logs(writer: Writer, database: Path) -> Iterator[Log]:
    streaming = "select session_id from exchanges where status = 'streaming'"
    uids = {folder.name for folder in spool_of(database).glob("*")}
    uids.update(writer.db.column(f"select uid from sessions where id in ({streaming})"))
    return (Log(database, uid) for uid in sorted(uids) if uid.isalnum())


def catch_up(writer: Writer, *, living: bool) -> None:
    """End the logs of dead recorders, and fold those of running ones too if `living` is set."""
    if writer.db.path is None or writer.db.refusal:
        return
    for each in _logs(writer, writer.db.path):
        try:
            if each.claim():
                each.end(writer)
            elif living:
                each.fold(writer)
        except errors(OSError, LockedError, name="OperationalError") as error:
            log.warning("What a recorder has logged is not stored yet: %s.", error)
        finally:
            each.release()
