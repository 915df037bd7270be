"""A session's traffic in the database."""

import logging
import threading
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from cachetools import LRUCache

from tracer.errors import TracerError
from tracer.protocols.decoding.step import Step
from tracer.redaction.redactor import Redactor
from tracer.store.backups import Backup
from tracer.store.recorder import Recorder
from tracer.store.writer import SessionRow

log = logging.getLogger(__name__)

_RECENT = 1000


class Journal:
    """Once `save` has returned, a step outlives a crash. No failure of the database is raised.

    With `only_if_live` nothing is written until a call goes live or is edited, and then all is.
    """

    def __init__(
        self,
        db: Path,
        row: SessionRow,
        *,
        only_if_live: bool = False,
        watch: Callable[[Step], None] | None = None,
    ) -> None:
        self.db, self.row = db, row
        self.statuses: Counter[str] = Counter()
        self.waiting = 0
        """After `close`: how many exchanges stay in the spool."""
        self._watch = watch
        self._recorder: Recorder | None = None
        self._held: list[Step] | None = [] if only_if_live else None
        self._recent: LRUCache[str, None] = LRUCache(_RECENT)
        self._mutex = threading.RLock()
        self._closed = False

    def open(self) -> "Journal":
        """Raise now if the database cannot be used. Otherwise that shows at the first step."""
        self._recorder = self._recorder or Recorder(self.db, self.row)
        return self

    @property
    def is_wanted(self) -> bool:
        return self._held is None

    @property
    def lost(self) -> int:
        """How many exchanges could be written nowhere."""
        return len(self._recorder.lost) if self._recorder else self.statuses.total()

    @property
    def reference(self) -> str | None:
        """What the commands call this session, once it holds anything."""
        if not (self._recorder and self.statuses.total() > self.lost):
            return None
        return f"s{self._recorder.session_id}" if self._recorder.session_id else self.row.name

    def save(self, step: Step, hurried: bool = False) -> None:
        with self._mutex:
            if self._closed:
                return
            if self._held is None:
                self._write(step, hurried)
                return
            self._held.append(step)
            if step.exchange.replayed in (None, "edited"):
                held, self._held = self._held, None
                try:
                    self.open()
                except TracerError as error:
                    log.error("The live calls are NOT being recorded. %s", error)
                for earlier in held:
                    self._write(earlier)

    def back_up(self, backups: list[Backup], anew: bool) -> bool:
        """Keep open streams against a crash, more cheaply than `save`. Says whether it could."""
        recorder = self._recorder if self._held is None and not self._closed else None
        return bool(recorder and recorder.back_up(backups, anew))

    def _write(self, step: Step, hurried: bool = False) -> None:
        if self._recorder:
            self._recorder.save(step, hurried)
        # An answer is saved a second time when bytes follow its last event.
        if step.status != "streaming" and step.exchange.uid not in self._recent:
            self._recent[step.exchange.uid] = None
            self.statuses[step.status] += 1
            if self._watch:
                self._watch(step)

    def close(self, late: Redactor | None = None) -> None:
        """`late` knows secrets that it did not know when the first steps were stored."""
        with self._mutex:
            if self._recorder and not self._closed:
                self.waiting = self._recorder.close(late)
            self._closed = True
