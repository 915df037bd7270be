"""These helpers do a piece of work once for an object, however many lists hold it."""

from collections.abc import Callable, Sequence
from itertools import compress, count
from operator import is_not

_UNSTEADY = 4
"""The first items of a history, such as a system prompt, may change while the rest stays."""


def same_start[T](old: Sequence[T], new: Sequence[T]) -> int:
    """Return how many of the first items of two sequences are the very same objects."""
    return next(compress(count(), map(is_not, old, new)), min(len(old), len(new)))


class ByIdentity[K, V]:
    """This cache calls `make` once for each object. It keeps the objects, so no id is reused."""

    def __init__(self, make: Callable[[K], V]) -> None:
        self._make = make
        self._made: dict[int, V] = {}
        self._kept: list[K] = []
        self._latest: dict[int, tuple[Sequence[K], list[V]]] = {}

    def _one(self, item: K) -> V:
        if id(item) not in self._made:
            self._made[id(item)] = self._make(item)
            self._kept.append(item)
        return self._made[id(item)]

    def each(self, items: Sequence[K]) -> list[V]:
        if len(items) <= 4 * _UNSTEADY:
            return [*map(self._one, items)]
        rest = items[_UNSTEADY:]
        before, made = self._latest.get(id(rest[0]), ([], []))
        del made[same_start(before, rest) :]
        made += map(self._one, rest[len(made) :])
        self._latest[id(rest[0])] = rest, made
        return [*map(self._one, items[:_UNSTEADY]), *made]
