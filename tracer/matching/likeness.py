"""Likenesses are the numbers under which a database finds the calls that a request may match."""

from cachetools import LRUCache

from tracer.matching.history import History
from tracer.matching.library import Library
from tracer.model.canonical import Conversations
from tracer.protocols.steps.step import Step
from tracer.settings import Settings

_CALLS_REMEMBERED = 256


class Likenesses:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._libraries: LRUCache[str, Library] = LRUCache(4)
        self._place, self._calls = Conversations(), 0

    def of(self, step: Step) -> tuple[int, int]:
        """Return a number for a redacted request, and another that drift leaves the same."""
        here = step.exchange.surroundings
        if (library := self._libraries.get(place := str(here and here.folders))) is None:
            library = self._libraries[place] = Library([], self._settings, here)
        _, key = library.read(step, History(), self._place)
        exact, loose = key.digest, library.tolerance.mask(key).digest
        self._calls += 1
        if self._calls % _CALLS_REMEMBERED == 0:  # Both hold on to what they have seen.
            self._place = Conversations()
            self._libraries.clear()
        return int.from_bytes(exact[:8], signed=True), int.from_bytes(loose[:8], signed=True)
