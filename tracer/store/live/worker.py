"""A worker thread folds a session's log into SQLite, so that no call waits for the database."""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tracer.analysis import cost, findings
from tracer.errors import TracerError
from tracer.redaction.redactor import Redactor
from tracer.settings import Settings
from tracer.store.live.capture import Capture
from tracer.store.live.log import Log, catch_up
from tracer.store.sqlite.cipher import errors
from tracer.store.sqlite.connection import cannot_use, connect
from tracer.store.upkeep.secrets import mask_late_secrets
from tracer.store.writer import Writer

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.1
_FOLD_SECONDS = 1.0
"""Ended calls wait up to this long after a fold, since each costs less in a batch."""
_SNAPSHOT_SHARE = 0.025
"""Saving open streams again and again gets at most this share of the time."""


def _is_busy(error: Exception) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")


class Worker:
    """The worker has the open captures append what they hold, and folds the log."""

    def __init__(self, path: Path, settings: Settings, session_log: Log) -> None:
        self.session_id: int | None = None
        """The session's id is known once one of its exchanges is in the database."""
        self._path, self._settings, self._log = path, settings, session_log
        self._writer: Writer | None = None
        self._file: os.stat_result
        self._mutex = threading.Lock()
        self._captures: set[Capture] = set()
        self._wanted, self._closing = threading.Event(), threading.Event()
        self._complained = False
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def open(self) -> Writer:
        """Return the writer, a new one if the file was deleted, which SQLite would not notice."""
        if self._writer:
            with suppress(FileNotFoundError):
                if os.path.samestat(self._file, self._path.stat()):
                    return self._writer
            said = "%s was removed, with what it held. Recording goes on in a new one."
            log.warning(said, self._path)
            self._writer.db.close()
        self._writer = self.session_id = None
        writer = Writer(connect(self._path, self._settings, create=True), self._settings)
        self._writer, self._file = writer, self._path.stat()
        writer.db.wait_for_lock(_TICK_SECONDS)
        catch_up(writer, living=False)
        cost.warm_up()
        findings.warm_up()
        try:
            with writer.transaction():
                writer.db.execute("update sessions set name = name where id = 0")
        except errors() as error:
            if not _is_busy(error):
                raise cannot_use(self._path, error) from None
        return writer

    def wake(self, capture: Capture | None = None) -> None:
        """Tell the worker that the log has a new record, or that `capture` has begun."""
        if capture:
            self._drop_ended()  # They would pile up during a long fold.
            self._captures.add(capture)
        self._wanted.set()

    def _drop_ended(self) -> None:
        self._captures.difference_update([c for c in self._captures.copy() if not c.is_open])

    def _work(self) -> None:
        fold_due = snapshot_due = 0.0
        # Clearing may undo the wake-up that `close` gave, so closing is checked before waiting.
        while not self._closing.is_set() and self._wanted.wait():
            if self._closing.wait(_TICK_SECONDS):
                return
            self._wanted.clear()
            self._drop_ended()
            now, captures = time.monotonic(), sorted(self._captures.copy(), key=lambda c: c.began)
            for each in captures:
                if not each.was_saved_open and now - each.began > _TICK_SECONDS / 2:
                    each.save_so_far()
            streams = [each for each in captures if each.was_saved_open]
            # People may be watching an open stream, so it does not wait for a batch.
            folded = (streams or self._log.has_a_batch or now >= fold_due) and self.fold()
            if folded:
                fold_due = now if streams else now + _FOLD_SECONDS
            if folded and streams and now >= snapshot_due:
                began = time.thread_time()
                for each in streams:
                    each.save_so_far()
                self.fold()
                snapshot_due = now + (time.thread_time() - began) / _SNAPSHOT_SHARE
            if self._captures or not folded:
                self._wanted.set()

    @contextmanager
    def _attempt(self) -> Iterator[None]:
        """Try to store. What fails stays in the log, for the next tick or the next opener."""
        try:
            with self._mutex:
                yield
        except errors(OSError, TracerError) as error:
            if not (_is_busy(error) or self._complained):
                self._complained = True
                log.error("The database cannot be written: %s.", str(error).rstrip("."))

    def fold(self) -> bool:
        """Store what the log holds, and say whether that worked."""
        with self._attempt():
            self._log.fold(writer := self.open())
            self.session_id = self.session_id or writer.session_number(self._log.session_uid)
            return True
        return False

    def close(self, late: Redactor | None) -> None:
        """End the session in the database, and mask it once more if a `late` redactor is given."""
        self._closing.set()
        self._wanted.set()
        self._thread.join()
        with self._attempt():
            (writer := self.open()).db.wait_for_lock(2)
            self._log.end(writer)
            self.session_id = writer.session_number(self._log.session_uid)
            if late and self.session_id:
                mask_late_secrets(writer, self.session_id, late)
        if self._writer:
            self._writer.db.close()
        self._log.release()
