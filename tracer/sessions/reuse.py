"""This module answers a model call from the database, for `record --reuse`."""

import asyncio
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from tracer.matching.history import History
from tracer.matching.library import Library, Source
from tracer.matching.likeness import Likenesses
from tracer.matching.matcher import Matcher
from tracer.matching.misses import Miss
from tracer.model.exchange import timestamp
from tracer.options import Options
from tracer.protocols.steps.step import Step
from tracer.redaction.redactor import Redaction, Redactor
from tracer.replay.adapter import Adapter
from tracer.replay.live import GoLive, go_live
from tracer.replay.served import Served
from tracer.settings import Settings
from tracer.store.derived import answers
from tracer.store.store import open_writer

log = logging.getLogger(__name__)


class Terms(NamedTuple):
    db: Path
    live_from: int | None = None
    max_age: float | None = None
    """An answer that was paid for more than so many seconds ago is not given."""


class Reuse:
    """Each answer is given once. `own` is the uid of the session that is being recorded."""

    def __init__(self, terms: Terms, settings: Settings, redactor: Redactor, own: str) -> None:
        self._terms, self._settings, self._redactor, self._own = terms, settings, redactor, own
        self._writer = open_writer(terms.db, settings, create=True)
        self._writer.list_old_answers()
        self._likenesses = Likenesses(settings)
        self._history, self._masked = History(), History()
        self._given: set[str] = set()
        self._steps = 0
        # One thread keeps the requests in their order, and SQLite off the event loop.
        self._thread = ThreadPoolExecutor(1)

    def close(self) -> None:
        self._thread.shutdown()
        self._writer.db.close()

    async def look_for(self, incoming: Step, by_proxy: bool) -> Served | GoLive | None:
        """Return a stored answer, or else what the request needs to go live."""
        try:
            return await asyncio.wrap_future(self._thread.submit(self._find, incoming, by_proxy))
        except Exception as error:  # The call can still be made.
            log.warning("No answer could be reused, because of %s.", type(error).__name__)
            return None

    def _find(self, incoming: Step, by_proxy: bool) -> Served | GoLive | None:
        self._steps += incoming.is_numbered
        live_from, max_age = self._terms.live_from, self._terms.max_age
        if not answers.may_be_reused(incoming):
            return None
        if live_from is None or max(self._steps, 1) < live_from:
            likeness = self._likenesses.of(Redaction(self._redactor).request(incoming))
            since = "" if max_age is None else timestamp(max(0, time.time() - max_age))
            own = self._writer.session_number(self._own)
            for found, _ in groupby(
                answers.find(self._writer.db, likeness, own, since, self._given)
            ):
                if served := self._try(found, incoming, by_proxy):
                    return served
        # The provider may have forgotten a reused answer that the request refers to.
        return None if isinstance(how := go_live(incoming, self._history, None), Miss) else how

    def _with_what_it_refers_to(self, exchange_id: int | None) -> list[Step]:
        steps: list[Step] = []
        while exchange_id:
            steps.insert(0, step := Step(self._writer.wire.read(exchange_id)))
            refers = step.request and step.request.previous_response_id
            parent = "select parent_id from exchanges where id = ?"
            exchange_id = self._writer.db.value(parent, exchange_id) if refers else None
        return [*map(self._redactor.redact_source, steps)]

    def _try(self, found: answers.Found, incoming: Step, by_proxy: bool) -> Served | None:
        *earlier, step = self._with_what_it_refers_to(found.exchange_id)
        step = step.replace(uid=found.paid_uid, replayed=None, origin=None)
        source = Source("the database", [*earlier, step])
        library = Library([source], self._settings, incoming.exchange.surroundings)
        for entry in library.entries[:-1]:
            entry.used = True
        matcher = Matcher(library, self._redactor, Options())
        if earlier:
            matcher.history = History(self._masked)
        asked, hit = matcher.match(incoming, by_proxy)
        if hit is None or (adapted := Adapter(matcher).adapt(asked, hit)).is_masked:
            return None
        self._given.add(found.paid_uid)
        if incoming.codec and incoming.request:
            self._history.add(self._history.expand(incoming.codec, incoming.request), adapted.step)
            self._masked.add(asked.request, self._redactor.redact(adapted.step))
        return Served(incoming, adapted.step, adapted.step, hit.entry, adapted.how)
