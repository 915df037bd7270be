"""The latest reading of each recording is kept, so that the next reads only what has changed.

Each test that shares a file reads all of it, and in an update each finds it a little different.
"""

import hashlib
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from cachetools import LRUCache

from tracer.matching.library import Source
from tracer.model.body import Body
from tracer.protocols.steps.step import Step
from tracer.redaction.redactor import Redactor
from tracer.replay.sources import file_source
from tracer.settings import Settings

SMALL = 64 * 1024
"""A file of up to this many bytes is read in a few milliseconds."""
_KEPT_BYTES = 256 * SMALL

type _Clean = dict[tuple[str, float, Body], tuple[dict[str, Any], Step]]


class _Redactor(Redactor):
    """This redactor gives back a step of an `earlier` reading, if that had nothing to mask.

    Such a step has taught no secret, and is decoded already.
    """

    def __init__(self, settings: Settings, earlier: _Clean) -> None:
        super().__init__(settings)
        self._earlier = dict(earlier)
        self.clean_steps: _Clean = {}

    def redact_source(self, step: Step) -> Step:
        exchange, echoes = step.exchange, self.masks.echoes
        key = exchange.test, exchange.started_at, exchange.request
        given = vars(exchange) | {"uid": None, "echoes": echoes}
        # It is taken out, since two equal steps of one file must stay two.
        was_given, masked = self._earlier.pop(key, (None, step))
        if was_given != given:
            masked = super().redact_source(step)
            if masked.exchange != exchange or self.masks.echoes != echoes:
                return masked
        self.clean_steps[key] = given, masked
        return masked


class _Reading(NamedTuple):
    digest: bytes
    source: Source
    clean_steps: _Clean

    def weight(self) -> int:
        """Weigh a reading for the cache, so that small ones are limited in number."""
        exchanges = (step.exchange for step in self.source.steps)
        return max(SMALL, sum(len(each.request) + len(each.response_body) for each in exchanges))


_latest: LRUCache[tuple[Path, str], _Reading] = LRUCache(_KEPT_BYTES, _Reading.weight)
_mutex = threading.Lock()


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def source_of(path: Path, settings: Settings, name: str) -> Source:
    """Return the steps that a file holds just now. Other sessions may be given the same ones."""
    masking = settings.model_dump_json(include={"redact", "redact_kinds", "keep_headers"})
    digest = _digest(path)
    with _mutex:
        earlier = _latest.get((path, masking))
    if earlier and earlier.digest == digest:
        return earlier.source
    redactor = _Redactor(settings, earlier.clean_steps if earlier else {})
    source = file_source(path, redactor, name)
    # The cache refuses what is too large for it, and a file may be gone or changed by now.
    with suppress(ValueError, OSError):
        if _digest(path) == digest:
            with _mutex:
                _latest[path, masking] = _Reading(digest, source, redactor.clean_steps)
    return source
