"""This module tells a name that is fresh in each run, such as a UUID, from another thing's name."""

from collections.abc import Iterator

from tracer.matching.drift.tolerance import Tolerance
from tracer.matching.library import Library
from tracer.model.canonical import PORTABLE, Item, Placed, items_of
from tracer.model.exchange import Moment
from tracer.model.messages import Message
from tracer.protocols.edits.rewrite import apply
from tracer.redaction.masks import BARE


def _is_name(kind: str, text: str) -> bool:
    return kind in ("uuid", "redacted") and text != BARE


def _items(library: Library) -> Iterator[Item]:
    messages: dict[int, Message] = {}
    for entry in library.entries:
        yield from (placed.item for placed in entry.key.items)
        if tool := entry.step.tool:
            yield Item("result", text=tool.error or tool.text or "")
        if response := entry.step.response:
            yield from items_of(response.message, PORTABLE)
        if request := entry.request:
            messages.update(zip(map(id, request.messages), request.messages, strict=True))
    for message in messages.values():
        yield from items_of(message, PORTABLE)


class Renamings:
    """Renamings say what one source's names may become in another.

    As in a replay, a name that both hold stands only for itself, and the others pair one to one.
    """

    def __init__(self, old: Library, new: Library) -> None:
        self.tolerance: Tolerance = old.tolerance
        before, after = ({n for i in _items(side) for n in self._names(i)} for side in (old, new))
        self._shared, self._gone = before & after, before - after
        self._new_of: dict[str, str] = {}
        self._old_of: dict[str, str] = {}

    def _names(self, item: Item) -> list[str]:
        return [v.text for v in self.tolerance.item(item).values if _is_name(v.kind, v.text)]

    @property
    def bound(self) -> int:
        """Return how many names have been paired so far."""
        return len(self._new_of)

    def shared_in(self, item: Item) -> tuple[str, ...]:
        return tuple(name for name in self._names(item) if name in self._shared)

    def are_all_in(self, old: Item) -> bool:
        """Say whether this one item holds every name that the second source lacks."""
        return self._gone <= {*self._names(old)}

    def shape(self, item: Item) -> str:
        """Return an item's text less its fresh names, by which both sources sort alike."""
        if not (fresh := {*self._names(item)} - self._shared):
            return item.text
        spans = self.tolerance.spans(item, item.text)
        return apply(item.text, [(a, b, "") for a, b, _ in spans if item.text[a:b] in fresh])

    def aligned(
        self, old: Placed, then: Moment, new: Placed, now: Moment, in_order: bool = False
    ) -> Placed:
        """Return `new` with the old values wherever they only drifted.

        Names are paired only `in_order`, where the two items are known to stand at one place.
        """

        def agrees(kind: str, was: str, value: str) -> bool:
            if was == value or not (_is_name(kind, was) and _is_name(kind, value)):
                return True
            if was in self._shared or value in self._shared:
                return False
            if not in_order:
                return True
            if (self._new_of.get(was, value), self._old_of.get(value, was)) != (value, was):
                return False
            if self.tolerance.item(old.item).digest == self.tolerance.item(new.item).digest:
                self._new_of[was], self._old_of[value] = value, was
            return True

        return self.tolerance.aligned(old, then, new, now, agrees)
