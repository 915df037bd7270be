"""Finding the recorded step that a request means."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tracer.matching.drift.tolerance import Bindings
from tracer.matching.history import History
from tracer.matching.keys import Key, behaviour_headers, plain_key
from tracer.matching.library import Entry, Keyed, Library, host_of
from tracer.options import Options
from tracer.protocols.decoding.step import Step
from tracer.redaction.redactor import Redaction, Redactor


@dataclass(eq=False)
class Asked(Keyed):
    """A live request."""

    originals: dict[str, str]
    """What its placeholders stand for."""
    by_proxy: bool
    at: float


class Hit(NamedTuple):
    entry: Entry
    old: Key
    new: Key


class Matcher:
    """Finds only steps that mean what a request means, up to the drift that is tolerated."""

    def __init__(self, library: Library, redactor: Redactor, options: Options) -> None:
        self.history = History(library.history)
        self.bindings = Bindings()
        self.options = options
        self.library = library
        self._redactor = redactor

    def read(self, incoming: Step, by_proxy: bool, history: History | None = None) -> Asked:
        now, known = time.time(), self.library.by_body.get(incoming.exchange.request_body)
        if known and _same_but_for_the_body(known.step, incoming):
            # The very bytes of a recorded request need neither redacting nor decoding.
            return Asked(known.step, known.request, known.key, {}, by_proxy, now)
        mask = Redaction(self._redactor)
        step = mask.request(incoming)
        request, key = self.library.read(step, history or self.history)
        if request is None and not by_proxy and key.digest not in self.library.by_key:
            # The first segment may be the name of an upstream that this replay was not told of.
            shorter = plain_key(step, "/" + step.call.path.lstrip("/").partition("/")[2])
            key = shorter if shorter.digest in self.library.by_key else key
        return Asked(step, request, key, mask.originals, by_proxy, now)

    def candidates(self, asked: Asked) -> Iterator[Hit]:
        """The steps that equal the request, or may once masked. The closest kind comes first."""
        library, mask = self.library, self.library.tolerance.mask

        def hits(entries: list[Entry]) -> Iterator[Hit]:
            for entry in entries:
                if (
                    asked.request
                    or not (asked.by_proxy and library.is_a_tools_own(entry))
                    or _address(entry.step) == _address(asked.step)
                ):
                    yield Hit(entry, entry.key, asked.key)

        yield from hits(library.by_key.get(asked.key.digest, []))
        if not self.options.exact:
            yield from hits(library.by_masked_key.get(mask(asked.key).digest, []))
        if (
            self.options.portable
            and asked.request
            and (codec := asked.step.codec)
            and codec.encodes
        ):
            new = asked.portable_key
            alike = library.by_portable_key.get(mask(new).digest, [])
            others = [Hit(e, e.portable_key, new) for e in alike if is_foreign(e, asked)]
            yield from (hit for hit in others if hit.old.digest == new.digest)
            yield from [] if self.options.exact else others

    def allows(self, hit: Hit, asked: Asked, bindings: Bindings) -> bool:
        if self.options.exact:
            return True
        mask = self.library.tolerance.mask
        return bindings.allow(
            mask(hit.old), hit.entry.step.exchange.started_at, mask(hit.new), asked.at
        )

    def find(self, asked: Asked) -> Hit | None:
        unused = (hit for hit in self.candidates(asked) if not hit.entry.used)
        found = next((hit for hit in unused if self.allows(hit, asked, self.bindings)), None)
        return found or (self._start_over(asked) if self.options.repeat else None)

    def used_up(self, asked: Asked) -> list[Hit]:
        """The steps that would match, had they not been served already."""
        used = (hit for hit in self.candidates(asked) if hit.entry.used)
        return [hit for hit in used if self.allows(hit, asked, Bindings())]

    def _start_over(self, asked: Asked) -> Hit | None:
        if not (used := self.used_up(asked)):
            return None
        # A new round may bring new UUIDs. Steps that only fit under such a change come second.
        fitting = [hit for hit in used if self.allows(hit, asked, self.bindings)]
        for hit in fitting or used:
            hit.entry.used = False
        if fitting:
            return fitting[0]
        for hit in used:
            self.bindings.release(self.library.tolerance.mask(hit.old))
        return next((hit for hit in used if self.allows(hit, asked, self.bindings)), None)


def _address(step: Step) -> tuple[str, str]:
    return host_of(step), step.call.path


def is_foreign(entry: Entry, asked: Asked) -> bool:
    """Whether a recorded conversation is in another protocol than the request."""
    old, new = entry.step.codec, asked.step.codec
    return bool(old and new and old.conversational and old.dialect != new.dialect)


def _same_but_for_the_body(recorded: Step, live: Step) -> bool:
    request = recorded.request
    return (
        request is not None
        and not (request.previous_response_id or request.conversation_id)
        and recorded.call.path == live.call.path
        and (recorded.call.method, recorded.call.query) == (live.call.method, live.call.query)
        and behaviour_headers(recorded) == behaviour_headers(live)
    )
