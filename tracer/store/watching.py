"""Saving exchanges while they are open, so that they can be watched and outlive a crash.

A save in the database costs milliseconds, and more as a stream grows. So those get a small share
of the time, and whatever they leave goes into the log of backups, which costs next to nothing.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from tracer.model.exchange import STOPPED
from tracer.store.backups import Backup
from tracer.store.capture import Capture

_TICK_SECONDS = 0.05
_PAUSE_SECONDS = 0.2
_BACKUPS_PER_SECOND = 700
"""More would keep the streams themselves waiting."""
_QUIET_SECONDS = 2
_FEW, _CROWD = 4, 100
_SHARE_FOR_FEW, _SHARE_FOR_MANY = 0.05, 0.01
"""A person can watch a few streams, but not many."""
_MOST_SAVED_UP = 0.05
_LONGEST_LOG = 32 * 1024 * 1024

type BackUp = Callable[[list[Backup], bool], bool]


@dataclass(eq=False)
class _Watched:
    capture: Capture
    due: float
    safe: object = None
    """Its progress when it was last saved or backed up."""
    shown: object = None
    shown_at: float = 0
    in_log: bool = False


class Captures:
    """The open exchanges of a session, and the thread that saves them as they grow."""

    def __init__(self, back_up: BackUp | None = None) -> None:
        self._open: dict[Capture, _Watched] = {}
        self._back_up = back_up
        self._mutex = threading.Lock()
        self._watching = False
        self._credit, self._logged = _MOST_SAVED_UP, 0

    def __bool__(self) -> bool:
        return bool(self._open)

    @property
    def is_crowded(self) -> bool:
        """So many are open that the commit of each which ends would hold up the rest."""
        return len(self._open) > _CROWD

    def add(self, capture: Capture) -> None:
        with self._mutex:
            self._open[capture] = _Watched(capture, time.monotonic() + _TICK_SECONDS)
            if not self._watching:
                self._watching = True
                threading.Thread(target=self._watch, daemon=True).start()

    def discard(self, capture: Capture) -> None:
        self._open.pop(capture, None)

    def close_all(self) -> None:
        for capture in list(self._open):
            capture.finish("broken", STOPPED)
            self.discard(capture)

    def wait_until_idle(self) -> None:
        """From another thread: give the flows of a client that has just gone a moment to end."""
        for _ in range(100):
            if self._open:
                time.sleep(0.003)

    def _watch(self) -> None:
        busy_at = last = time.monotonic()
        while True:
            time.sleep(_TICK_SECONDS)
            now, watched = time.monotonic(), list(self._open.values())
            share = _SHARE_FOR_FEW if len(watched) <= _FEW else _SHARE_FOR_MANY
            self._credit, last = min(self._credit + (now - last) * share, _MOST_SAVED_UP), now
            due = [each for each in watched if each.due <= now and each.capture.progress]
            stale = (each for each in due if each.shown != each.capture.progress)
            for each in sorted(stale, key=lambda each: each.shown_at)[:_FEW]:
                if self._credit > 0:
                    self._show(each)
            self._log([each for each in due if each.safe != each.capture.progress], watched)
            busy_at = now if watched else busy_at
            with self._mutex:
                if not self._open and now > busy_at + _QUIET_SECONDS:
                    self._watching = False
                    return

    def _show(self, each: _Watched) -> None:
        began, each.shown = time.thread_time(), each.capture.progress
        each.capture.save_so_far()
        # A first save is mostly work that the last one then need not do.
        took = time.thread_time() - began
        self._credit -= took if each.shown_at else min(took, _MOST_SAVED_UP / _FEW)
        each.safe, each.shown_at = each.shown, time.monotonic()
        each.due = each.shown_at + _PAUSE_SECONDS

    def _log(self, unsafe: list[_Watched], watched: list[_Watched]) -> None:
        if self._back_up is None:
            return
        anew = self._logged > _LONGEST_LOG or (self._logged > 0 and not watched)
        backups, pause = [], max(_PAUSE_SECONDS, len(watched) / _BACKUPS_PER_SECOND)
        for each in watched if anew else unsafe:
            began, each.safe = time.thread_time(), each.capture.progress
            if backup := each.capture.back_up(anew or not each.in_log):
                backups.append(backup)
            # One that may hold a secret is redacted whole each time, and so gets fewer turns.
            took = (time.thread_time() - began) * each.in_log
            each.in_log, each.due = True, time.monotonic() + max(pause, 20 * took)
        if not (backups or anew):
            return
        wholes = (b.exchange for b in backups if b.exchange)
        size = sum(len(b.more) for b in backups)
        size += sum(len(whole.request_body) + len(whole.response_body) for whole in wholes)
        self._logged = int(bool(backups)) if anew else self._logged + size + 1
        if not self._back_up(backups, anew):
            for each in unsafe:
                each.in_log = False
                self._show(each)
