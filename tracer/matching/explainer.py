"""This module finds out why a request matched no recorded step."""

from collections.abc import Iterable
from functools import partial
from itertools import islice

from tracer.matching import reorders
from tracer.matching.differences import Change, Difference, change_of, differences, distance
from tracer.matching.drift.variations import looks_made_up
from tracer.matching.entries import Entry
from tracer.matching.keys import Key
from tracer.matching.matcher import Asked, Hit, Matcher, is_foreign
from tracer.matching.misses import Miss
from tracer.matching.nearest import Nearest
from tracer.matching.routes import call_name
from tracer.model.hosts import is_loopback

_TEXTS = ("system", "user", "assistant", "result", "call", "body", "message", "operation", "query")
_APART = "The dates of a request must move together, and a range must not turn round or collapse"


class Explainer:
    """An explainer names the nearest step and what differs. It never changes what is served."""

    def __init__(self, matcher: Matcher) -> None:
        self._library = library = matcher.library
        self._matcher = matcher
        calls = [entry for entry in library.entries if not entry.step.is_tool]
        self._nearest = Nearest(calls, lambda entry: entry.key)
        self._nearest_portable = Nearest(calls, lambda e: e.portable_key)

    def explain(self, asked: Asked, after: int) -> Miss:
        """Say why a request missed. `after` is the order of the last step that was served."""
        nearest = self.nearest(asked, after)
        return nearest if isinstance(nearest, Miss) else self.contrast(nearest, asked)

    def nearest(self, asked: Asked, after: int) -> Entry | Miss:
        """Return the step that a missed request is most like, or else say why there is none."""
        for hit in reversed(self._matcher.used_up(asked)):
            if self._matcher.allows(hit, asked, self._matcher.bindings):
                return Miss("used_up", str(hit.entry), hit.entry.source, hit.entry.number)
        source = ", ".join(self._library.names[:3]) or "the source"
        if tool := asked.step.tool:
            tools = ((entry, own) for entry in self._library.tools if (own := entry.step.tool))
            alike = [e for e, own in tools if (own.method, own.name) == (tool.method, tool.name)]
            if not alike:
                return Miss("unrecorded", str(tool), source)
            finalists = Nearest(alike, lambda entry: entry.key).finalists(asked.key, -1)
        elif asked.step.is_outside and asked.address.by_proxy:
            if not (alike := [*filter(partial(_is_like, asked), self._library.entries)]):
                return Miss("unrecorded", call_name(asked.step), source)
            finalists = Nearest(alike, lambda entry: entry.key).finalists(asked.key, after)
        else:
            finalists = self._nearest.finalists(asked.key, after)
            if self._matcher.options.portable:
                finalists |= self._nearest_portable.finalists(asked.portable_key, after)
        if not finalists:
            return Miss("empty", source=source)
        if not asked.request and all(entry.request for entry in finalists):
            call = asked.step.call
            why = (f"its body is {call.problem}",) if call.problem and call.raw[:1] == b"{" else ()
            return Miss("unrecorded", f"{call.method} {call.path[:200]}", source, causes=why)
        return min(finalists, key=lambda entry: (self._distance(entry, asked), entry.order))

    def _distance(self, entry: Entry, asked: Asked) -> float:
        choices = len(self._matcher.other_choices(entry, asked))
        return distance(self.counting(entry, asked)) + choices * 0.5 + entry.used * 0.25

    def _keys(self, entry: Entry, asked: Asked) -> tuple[Key, Key]:
        if self._matcher.options.portable and is_foreign(entry, asked):
            return entry.portable_key, asked.portable_key
        return entry.key, asked.key

    def counting(self, entry: Entry, asked: Asked) -> list[Difference]:
        """Return the differences that count, leaving out drift that would be tolerated."""
        old_key, new_key = self._keys(entry, asked)
        found, lacks_headers = [], entry.step.exchange.lacks == "headers"
        for old, new in differences(old_key.items, new_key.items):
            if lacks_headers and not old and new and new.item.kind == "header":
                continue
            if old and new and not self._matcher.options.exact:
                then = entry.step.exchange.moment
                new = self._library.tolerance.aligned(old, then, new, asked.moment)
            if not (old and new and (old.item.digest, old.link) == (new.item.digest, new.link)):
                found.append((old, new))
        return found

    def _as_sent(self, entry: Entry, asked: Asked, found: list[Difference]) -> list[Difference]:
        """Return the differences with each path that differs as the program has sent it."""
        if self._matcher.options.exact:
            return found
        old_key, new_key = self._keys(entry, asked)
        sent = {id(old): new for old, new in differences(old_key.items, new_key.items)}
        then, aligned = entry.step.exchange.moment, self._library.tolerance.aligned
        return [
            (old, aligned(old, then, real, asked.moment, real_paths=True))
            if old and (real := sent[id(old)])
            else (old, new)
            for old, new in found
        ]

    def contrast(self, entry: Entry, asked: Asked) -> Miss:
        """Return a miss that says how a request differs from one given step."""
        found = self.counting(entry, asked)
        miss = Miss("changed", str(entry), entry.source, entry.number)
        old_key, new_key = self._keys(entry, asked)
        if entry.request and asked.request and old_key is entry.key:
            old, new = entry.step.protocol, asked.step.protocol
            if old != new:
                return miss._replace(kind="protocol", places=(Change("protocol", old, new),))
        shown = self._as_sent(entry, asked, found)
        moved, others = reorders.of_items(old_key.items, new_key.items, shown)
        if places := (*self._matcher.other_choices(entry, asked), *_changes(others), *moved):
            near = () if self._matcher.options.exact else self._near_misses(entry, asked, found)
            may_vary = len(found) == len(places) and all(map(_may_vary, found))
            return miss._replace(
                places=places, near=near, may_vary=may_vary and not self._matcher.options.exact
            )
        drift = _changes(differences(old_key.items, new_key.items))
        mask = self._library.tolerance.mask
        if mask(old_key).digest != mask(new_key).digest:
            return miss._replace(places=drift)
        why = self._matcher.objection(Hit(entry, old_key, new_key), asked, self._matcher.bindings)
        if why in ("rebound", "password"):
            return miss._replace(kind=why, places=drift)
        return miss._replace(places=drift, causes=(_APART,) if why == "apart" else ())

    def _near_misses(self, entry: Entry, asked: Asked, found: list[Difference]) -> tuple[str, ...]:
        tolerance = self._library.tolerance
        clock = tolerance.clock(entry.step.exchange.moment, asked.moment)
        said = (
            clock.near_miss(was, value)
            for old, new in found
            if old and new
            for was, (start, end, kind) in tolerance.paired(new.item, old.item.text, new.item.text)
            if kind == "clock" and was != (value := new.item.text[start:end])
        )
        return tuple(islice(filter(None, said), 1))


def _may_vary(difference: Difference) -> bool:
    old, new = difference
    if not (old and new and old.item.kind in _TEXTS and old.item.detail == new.item.detail):
        return False
    return looks_made_up(old.item.text, new.item.text)


def _is_like(asked: Asked, entry: Entry) -> bool:
    """Say whether an outside call may be a changed form of a recorded one."""
    old, new = entry.address, asked.address
    same_host = old.host == new.host or (is_loopback(old.host) and is_loopback(new.host))
    same_method = entry.step.call.method == asked.step.call.method and not entry.request
    same_start = old.path.split("/")[:2] == new.path.split("/")[:2]
    return same_method and (old.path == new.path or (same_host and same_start))


def _changes(found: Iterable[Difference]) -> tuple[Change, ...]:
    return tuple(reorders.within(*pair) or change_of(*pair) for pair in found)
