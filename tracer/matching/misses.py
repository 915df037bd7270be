"""The message of a miss."""

from tracer.matching import volatile
from tracer.matching.differences import Difference, differences, distance, explain
from tracer.matching.keys import Key
from tracer.matching.library import Entry, host_of
from tracer.matching.matcher import Asked, Matcher, is_foreign
from tracer.matching.nearest import Nearest
from tracer.matching.text_diff import changed_lines

_TEXTS = ("system", "user", "assistant", "result", "call", "body")


class Explainer:
    def __init__(self, matcher: Matcher) -> None:
        self._library = library = matcher.library
        self._matcher = matcher
        self._nearest = Nearest(library.entries, lambda entry: entry.key)
        self._nearest_portable = Nearest(library.entries, lambda e: e.portable_key)

    def explain(self, asked: Asked, after: int) -> list[str]:
        """`after` is the order of the last step that was served."""
        for hit in reversed(self._matcher.used_up(asked)):
            if self._matcher.allows(hit, asked, self._matcher.bindings):
                return [
                    f"{hit.entry} of {hit.entry.source} is used up: it was served already",
                    "  To serve it again, use the `repeat` option",
                ]
        finalists = self._nearest.finalists(asked.key, after)
        if self._matcher.options.portable:
            finalists |= self._nearest_portable.finalists(asked.portable_key, after)
        source = ", ".join(self._library.names[:3]) or "the source"
        if not finalists:
            return [f"nothing is recorded in {source}"]
        if not asked.request and all(entry.request for entry in finalists):
            call = asked.step.call
            why = [f"  its body is {call.problem}"] if call.problem and call.raw[:1] == b"{" else []
            return [f"{call.method} {call.path[:200]} is not recorded in {source}", *why]
        found = {entry: self._differences(entry, asked) for entry in finalists}
        entry = min(found, key=lambda e: (distance(found[e]) + e.used * 0.25, e.order))
        lines = self._lines(entry, asked, found[entry])
        return [f"{entry} differs from {entry.source}", *(f"  {line}" for line in lines)]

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

    def _lines(self, entry: Entry, asked: Asked, found: list[Difference]) -> list[str]:
        if entry.request and asked.request and self._keys(entry, asked)[0] is entry.key:
            old, new = entry.step.protocol, asked.step.protocol
            if old != new:
                return [
                    f"it was recorded in {old} and is asked for in {new}",
                    "To convert it, use the `portable` option",
                ]
        if not found:
            old_key, new_key = self._keys(entry, asked)
            if found := list(differences(old_key.items, new_key.items)):
                why = "A UUID or redacted value must stand for the same old one in the whole replay"
                return [*explain(found), why]
            was, now = (host_of(step) + step.call.path for step in (entry.step, asked.step))
            return ["address", *changed_lines(was, now)]
        return explain(found) + self._volatile(found)

    def _volatile(self, found: list[Difference]) -> list[str]:
        patterns: dict[str, None] = {}
        for old, new in found:
            if not (old and new and old.item.kind in _TEXTS and old.item.detail == new.item.detail):
                return []
            if not (own := volatile.suggest(old.item.text, new.item.text)):
                return []
            patterns |= dict.fromkeys(own)
        if self._matcher.options.exact or len(patterns) > 3:
            return []
        listed = ", ".join(f"'{pattern}'" for pattern in patterns)
        return [
            f"If this varies from run to run, allow it under [tool.tracer]: volatile = [{listed}]"
        ]
