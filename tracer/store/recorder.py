"""Writing live traffic. Nothing that goes wrong here may fail or hold up a call."""

import logging
import os
import threading
import time
from contextlib import suppress
from pathlib import Path

from tracer.analysis import cost, findings
from tracer.errors import TracerError
from tracer.protocols.decoding.step import Step
from tracer.redaction.redactor import Redactor
from tracer.store.backups import Backup
from tracer.store.cipher import errors
from tracer.store.opening import cannot_use
from tracer.store.redacting import mask_late_secrets
from tracer.store.spool import Spool
from tracer.store.store import open_writer
from tracer.store.writer import SessionRow

log = logging.getLogger(__name__)

_LOCK_WAIT_SECONDS = 0.05
_RETRY_SECONDS = 0.2
_NUMBER = "select id from sessions where uid = ?"
_CALM_SECONDS, _LONGEST_HURRY_SECONDS = 2, 15


def _is_busy(error: Exception) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")


class Recorder:
    """Saves the steps of one session. When `save` returns, the step is committed or spooled."""

    def __init__(self, path: Path, session: SessionRow) -> None:
        self.session = session
        self.session_id: int | None = None
        """Known once an exchange has been committed."""
        self.lost: set[str] = set()
        """The exchanges that could be written nowhere."""
        self._path = path
        self._mutex = threading.Lock()
        self._closing = threading.Event()
        self._drainer: threading.Thread | None = None
        self._hurried_until = 0.0
        self._open()
        cost.warm_up()
        findings.warm_up()

    def _open(self) -> None:
        self._writer = open_writer(self._path, create=True)
        self.session_id = None
        self._writer.db.wait_for_lock(_LOCK_WAIT_SECONDS)
        self._spool = Spool(self._path, self.session.uid, sealed=bool(self._writer.db.key))
        try:
            self._file = self._path.stat()
            self._spool.claim()
            with self._writer.transaction():
                self._writer.db.execute("update sessions set name = name where id = 0")
        except errors(OSError) as error:
            if not _is_busy(error):
                raise cannot_use(self._path, error) from None

    def _follow_the_path(self) -> None:
        """SQLite would go on writing to a file that was deleted, as by `git clean`."""
        with suppress(FileNotFoundError):
            if os.path.samestat(self._file, self._path.stat()):
                return
        self._writer.db.close()
        self._spool.release(done=False)
        self._open()
        log.warning(
            "%s was removed, with what it held. Recording goes on in a new one.", self._path
        )

    def save(self, step: Step, hurried: bool = False) -> None:
        """A `hurried` step is spooled, which is as safe and far quicker, and committed later."""
        with self._mutex:
            if hurried or time.monotonic() < self._hurried_until:
                self._hurried_until = time.monotonic() + _CALM_SECONDS
            # While some wait in the spool, the rest queue behind them: a parent must come first.
            if not hurried and self._drainer is None and self._commit(step):
                return
            try:
                self._spool.put(self.session, step.exchange)
            except OSError as error:
                if not self.lost:
                    log.error("Traffic still flows, but is NOT being recorded: %s.", error.strerror)
                self.lost.add(step.exchange.uid)
                return
            if self._drainer is None:
                with suppress(*errors()):
                    self._writer.db.wait_for_lock(0)
                self._drainer = threading.Thread(target=self._drain, daemon=True)
                self._drainer.start()

    def back_up(self, backups: list[Backup], anew: bool) -> bool:
        try:
            self._spool.back_up(self.session, backups, anew)
        except OSError:
            return False
        return True

    def _commit(self, step: Step) -> bool:
        try:
            self._follow_the_path()
            with self._writer.transaction():
                self._writer.save(self.session, step)
                self.session_id = self.session_id or self._writer.session_id(self.session)
        except errors(OSError, TracerError) as error:
            if not (_is_busy(error) or self.lost):
                log.error("The database cannot be written: %s.", error)
            return False
        self.lost.discard(step.exchange.uid)
        return True

    def _drain(self) -> None:
        latest = time.monotonic() + _LONGEST_HURRY_SECONDS
        while (left := min(self._hurried_until, latest) - time.monotonic()) > 0:
            if self._closing.wait(left):
                break
        queue: list[Path] = []
        while True:
            try:
                with self._mutex:
                    if not (queue := queue or self._spool.files()):
                        self._writer.db.wait_for_lock(_LOCK_WAIT_SECONDS)
                        self._drainer = None
                        return
                    self._spool.store(self._writer, queue[0])
                    queue.pop(0)
                time.sleep(0.001)  # Lets a call that is waiting for the mutex have it.
            except errors(OSError):
                if self._closing.wait(_RETRY_SECONDS):
                    return

    def close(self, late: Redactor | None = None) -> int:
        """Gives the number of exchanges that stay in the spool, for the next opener to store.

        What is stored is masked once more by `late`.
        """
        with self._mutex:
            drainer = self._drainer
            with suppress(*errors()):
                self._writer.db.wait_for_lock(2)
        self._closing.set()
        if drainer:
            drainer.join()
        waiting = len(self._spool.files())
        # What cannot be written now is left to the next opener, which finds the folder.
        ended = False
        with suppress(*errors()):
            if not waiting:
                with self._writer.transaction():
                    self._writer.end_session(self.session.uid)
                ended = True
                if late and (number := self._writer.db.value(_NUMBER, self.session.uid)):
                    mask_late_secrets(self._writer, number, late)
        self._writer.db.close()
        self._spool.release(done=ended)
        return waiting
