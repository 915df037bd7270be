"""This module finds a request's step among many that have its key, without trying each of them."""

from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property
from heapq import merge
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING, Literal

from tracer.matching.drift.tolerance import Masked, Tolerance

if TYPE_CHECKING:
    from tracer.matching.library import Entry

type Which = Literal["all", "unused", "used", "last used"]
"""Entries come in their recorded order, but for `last used`, which goes backwards."""

type Wanted = Callable[[int], set[Hashable] | None]
"""This gives the labels that a step's value at a position may have, or None if any will do."""

_ORDER = attrgetter("order")


class Queue:
    """A queue holds entries in their recorded order, and passes over each used one only once."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self._waiting: list[Entry] = []

    def add(self, entry: "Entry") -> None:
        self.entries.append(entry)
        self._waiting.append(entry)

    def take_back(self, entry: "Entry") -> None:
        insort(self._waiting, entry, key=_ORDER)

    def those(self, which: Which) -> Iterator["Entry"]:
        if which == "unused":
            return self._unused()
        entries = reversed(self.entries) if which == "last used" else iter(self.entries)
        return entries if which == "all" else filter(attrgetter("used"), entries)

    def _unused(self) -> Iterator["Entry"]:
        at = 0
        while at < len(self._waiting):
            if self._waiting[at].used:
                self._waiting.pop(at).dropped_from.append(self)
            else:
                yield self._waiting[at]
                at += 1


class Alike:
    """These entries are equal once `masked`. Each is filed by the values in which they differ."""

    def __init__(self, tolerance: Tolerance, masked: Callable[["Entry"], Masked]) -> None:
        self._tolerance, self._masked, self._all = tolerance, masked, Queue()

    def __len__(self) -> int:
        return len(self._all.entries)

    def add(self, entry: "Entry") -> None:
        self._all.add(entry)
        vars(self).pop("_filed", None)

    @cached_property
    def _filed(self) -> dict[int, dict[Hashable, Queue]]:
        """Return, for each position among the values, the entries by the labels of their value."""
        filed: dict[int, dict[Hashable, Queue]] = {}
        entries = self._all.entries
        rows = (self._masked(entry).values for entry in entries)
        for position, values in enumerate(zip(*rows, strict=True)):
            if len(set(values)) > 1:
                filed[position] = defaultdict(Queue)
                for entry, value in zip(entries, values, strict=True):
                    for label in self._tolerance.labels(value, entry.step.exchange.moment):
                        filed[position][label].add(entry)
        return filed

    def those(self, which: Which, wanted: Wanted) -> Iterable["Entry"]:
        """Return the entries, less some that one of a request's values rules out."""
        fewest, least = [self._all], len(self)
        for position, by_label in self._filed.items():
            if (labels := wanted(position)) is not None:
                queues = [by_label[label] for label in labels if label in by_label]
                if (size := sum(len(queue.entries) for queue in queues)) < least:
                    fewest, least = queues, size
        merged = merge(*(q.those(which) for q in fewest), key=_ORDER, reverse=which == "last used")
        return (entry for entry, _ in groupby(merged))
