"""A journal carries a session's traffic to the database."""

import logging
import threading
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from cachetools import LRUCache

from tracer import open_files
from tracer.errors import TracerError
from tracer.protocols.steps.step import Step
from tracer.redaction.redactor import Redactor
from tracer.settings import Settings
from tracer.store.live.capture import Capture
from tracer.store.live.log import Log
from tracer.store.live.worker import Worker
from tracer.store.sqlite.connection import cannot_use, reserve
from tracer.store.writer import SessionRow

log = logging.getLogger(__name__)

_RECENT = 1000


class Journal:
    """Once `save` has returned, a step is in the session's log and outlives a crash.

    No failure of the disk or the database is raised after `open`. With `only_if_live` nothing is
    written until a call goes live or is edited, and then all is.
    """

    def __init__(
        self,
        db: Path,
        settings: Settings,
        row: SessionRow,
        *,
        only_if_live: bool = False,
        watch: Callable[[str, Step], None] | None = None,
    ) -> None:
        self.db, self.settings, self.row = db, settings, row
        self.statuses: Counter[str] = Counter()
        self.lost: set[str] = set()
        """These exchanges could be written nowhere."""
        self.why_lost = ""
        self._watch, self._log = watch, Log(db, row.uid)
        self._started: Worker | None = None
        self._held: list[Step] | None = [] if only_if_live else None
        self._recent: LRUCache[str, None] = LRUCache(_RECENT)
        self._mutex = threading.RLock()
        self._sealed: bool | None = None
        self._closed = False

    @property
    def _worker(self) -> Worker:
        with self._mutex:
            self._started = self._started or Worker(self.db, self.settings, self._log)
            return self._started

    def _claim(self) -> bool:
        """Make the log, again if it was removed, and say whether its records are encrypted."""
        with self._mutex:
            if self._sealed is None or not self._log.exists:
                self._sealed = reserve(self.db, self.settings)
                self._log.claim(patience=5)
            return self._sealed

    def open(self) -> "Journal":
        """Raise now if the database cannot be used. Otherwise that shows at the first step."""
        try:
            self._worker.open()
            self._claim()
        except (OSError, TracerError) as error:
            self._closed = True
            raise cannot_use(self.db, error) if isinstance(error, OSError) else error from None
        return self

    @property
    def is_wanted(self) -> bool:
        return self._held is None

    @property
    def waiting(self) -> int:
        """Return how many exchanges are in the log, and not yet in the database."""
        return len(self._log.waiting())

    @property
    def reference(self) -> str | None:
        """Return what the commands call this session, once it holds anything."""
        if not (self._started and self.statuses.total() > len(self.lost)):
            return None
        return f"s{self._started.session_id}" if self._started.session_id else self.row.name

    def follow(self, capture: Capture) -> None:
        """Have a capture saved while it is open, so that people can watch it."""
        if not self._closed:
            self._worker.wake(capture)

    def save(self, step: Step) -> None:
        with self._mutex:
            if self._closed:
                return
            if self._held is not None:
                if step.exchange.replayed not in (None, "edited"):
                    self._held.append(step)
                    return
                held, self._held = self._held, None
                for earlier in held:
                    self._append(earlier)
        self._append(step)

    def _append(self, step: Step) -> None:
        uid = step.exchange.uid
        try:
            self._log.append(self.row, step, self._claim())
            self.lost.discard(uid)
            self._worker.wake()
        except (OSError, TracerError) as error:
            if not self.lost:
                self.why_lost = getattr(error, "strerror", None) or str(error).rstrip(".")
                log.error("Traffic still flows, but is NOT being recorded: %s.", self.why_lost)
            open_files.notice(error)
            self.lost.add(uid)
        with self._mutex:
            # An answer is saved a second time when bytes follow its last event.
            if step.status != "streaming" and uid not in self._recent:
                self._recent[uid] = None
                self.statuses[step.status] += 1
                if self._watch:
                    self._watch(self.row.uid, step)

    def flush(self) -> None:
        """Store what has been saved, so that `reference` is a number. This may block."""
        if self._started and not self._closed:
            self._started.fold()

    def close(self, late: Redactor | None = None) -> None:
        """Close the journal. `late` knows secrets learnt after the first steps were stored."""
        with self._mutex:
            was_closed, self._closed = self._closed, True
        if self._started and not was_closed:
            self._started.close(late)
