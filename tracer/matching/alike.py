"""This module finds a request's step among many that have its key, without trying each of them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from heapq import merge
from itertools import groupby

from tracer.matching.drift.tolerance import Masked, Tolerance
from tracer.matching.entries import ORDER, Entry, Queue, Which

type Wanted = Callable[[int], set[Hashable] | None]
"""This gives the labels that a step's value at a position may have, or None if any will do."""


class Alike:
    """These entries are equal once `masked`. Each is filed by the values in which they differ."""

    def __init__(self, tolerance: Tolerance, masked: Callable[[Entry], Masked]) -> None:
        self._tolerance, self._masked, self._all = tolerance, masked, Queue()

    def __len__(self) -> int:
        return len(self._all.entries)

    def add(self, entry: Entry) -> None:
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

    def those(self, which: Which, wanted: Wanted) -> Iterable[Entry]:
        """Return the entries, less some that one of a request's values rules out."""
        fewest, least = [self._all], len(self)
        for position, by_label in self._filed.items():
            if (labels := wanted(position)) is not None:
                queues = [by_label[label] for label in labels if label in by_label]
                if (size := sum(len(queue.entries) for queue in queues)) < least:
                    fewest, least = queues, size
        merged = merge(*(q.those(which) for q in fewest), key=ORDER, reverse=which == "last used")
        return (entry for entry, _ in groupby(merged))
