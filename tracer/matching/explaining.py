"""Finding out why a request missed."""

from collections.abc import Iterable

from tracer.matching.differences import Change, Difference, change_of, differences, distance
from tracer.matching.drift import volatile
from tracer.matching.keys import Key
from tracer.matching.library import Entry, host_of
from tracer.matching.matcher import Asked, Matcher, is_foreign
from tracer.matching.misses import Miss
from tracer.matching.nearest import Nearest

_TEXTS = ("system", "user", "assistant", "result", "call", "body")


class Explainer:
    """Names the nearest recorded step and what differs. It never changes what is served."""

    def __init__(self, matcher: Matcher) -> None:
        self._library = library = matcher.library
        self._matcher = matcher
        self._nearest = Nearest(library.entries, lambda entry: entry.key)
        self._nearest_portable = Nearest(library.entries, lambda e: e.portable_key)

    def explain(self, asked: Asked, after: int) -> Miss:
        """`after` is the order of the last step that was served."""
        for hit in reversed(self._matcher.used_up(asked)):
            if self._matcher.allows(hit, asked, self._matcher.bindings):
                return Miss("used_up", str(hit.entry), hit.entry.source, hit.entry.number)
        finalists = self._nearest.finalists(asked.key, after)
        if self._matcher.options.portable:
            finalists |= self._nearest_portable.finalists(asked.portable_key, after)
        source = ", ".join(self._library.names[:3]) or "the source"
        if not finalists:
            return Miss("empty", source=source)
        if not asked.request and all(entry.request for entry in finalists):
            call = asked.step.call
            why = (f"its body is {call.problem}",) if call.problem and call.raw[:1] == b"{" else ()
            return Miss("unrecorded", f"{call.method} {call.path[:200]}", source, causes=why)
        found = {entry: self._differences(entry, asked) for entry in finalists}
        entry = min(found, key=lambda e: (distance(found[e]) + e.used * 0.25, e.order))
        return self._miss(entry, asked, found[entry])

    def _keys(self, entry: Entry, asked: Asked) -> tuple[Key, Key]:
        if self._matcher.options.portable and is_foreign(entry, asked):
            return entry.portable_key, asked.portable_key
        return entry.key, asked.key

    def _differences(self, entry: Entry, asked: Asked) -> list[Difference]:
        """Those that count: drift that would be tolerated is left out."""
        old_key, new_key = self._keys(entry, asked)
        tolerance, recorded_at = self._library.tolerance, entry.step.exchange.started_at
        found = []
        for old, new in differences(old_key.items, new_key.items):
            if old and new and not self._matcher.options.exact and tolerance.item(new.item).values:
                new = tolerance.aligned(old, recorded_at, new, asked.at)
            if not (old and new and (old.item.digest, old.link) == (new.item.digest, new.link)):
                found.append((old, new))
        return found

    def _miss(self, entry: Entry, asked: Asked, found: list[Difference]) -> Miss:
        miss = Miss("changed", str(entry), entry.source, entry.number)
        old_key, new_key = self._keys(entry, asked)
        if entry.request and asked.request and old_key is entry.key:
            old, new = entry.step.protocol, asked.step.protocol
            if old != new:
                return miss._replace(kind="protocol", places=(Change("protocol", old, new),))
        if found:
            return miss._replace(places=_changes(found), volatile=self._volatile(found))
        if drift := _changes(differences(old_key.items, new_key.items)):
            return miss._replace(kind="rebound", places=drift)
        was, now = (host_of(step) + step.call.path for step in (entry.step, asked.step))
        return miss._replace(places=(Change("address", was, now),))

    def _volatile(self, found: list[Difference]) -> tuple[str, ...]:
        patterns: dict[str, None] = {}
        for old, new in found:
            if not (old and new and old.item.kind in _TEXTS and old.item.detail == new.item.detail):
                return ()
            if not (own := volatile.suggest(old.item.text, new.item.text)):
                return ()
            patterns |= dict.fromkeys(own)
        return () if self._matcher.options.exact or len(patterns) > 3 else tuple(patterns)


def _changes(found: Iterable[Difference]) -> tuple[Change, ...]:
    return tuple(change_of(*pair) for pair in found)
