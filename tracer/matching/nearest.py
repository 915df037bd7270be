"""This module finds the steps that are like a missed request. Similarity only ever picks a diff."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from functools import cached_property
from itertools import islice

from tracer.matching.entries import Entry
from tracer.matching.keys import Key

_MOST_VOTERS = 24
_FINALISTS = 6
_EDGE = 48


def _features(key: Key) -> set[Hashable]:
    """Return the items at a key's ends, and their edges, which survive a change in mid-text."""
    features: set[Hashable] = {len(key.items)}
    for item, _, _ in key.items[:12] + key.items[-6:]:
        features.update((item.digest, item.text[:_EDGE], item.text[-_EDGE:]))
    return features


class Nearest:
    """This index narrows the steps to a few, at a cost that does not grow with their number."""

    def __init__(self, entries: list[Entry], key_of: Callable[[Entry], Key]) -> None:
        self._entries = entries
        self._key_of = key_of

    @cached_property
    def _index(self) -> dict[Hashable, list[Entry]]:
        index = defaultdict(list)
        for entry in self._entries:
            for feature in _features(self._key_of(entry)):
                index[feature].append(entry)
        return index

    def finalists(self, key: Key, after: int) -> set[Entry]:
        """Return the likeliest steps, always with the next after `after`, the last order served."""
        votes: Counter[Entry] = Counter()
        for feature in _features(key):
            holders = self._index.get(feature, [])
            if 0 < len(holders) <= _MOST_VOTERS:
                votes.update(dict.fromkeys(holders, _MOST_VOTERS // len(holders)))
        best = sorted(votes, key=lambda entry: (-votes[entry], entry.order))[:_FINALISTS]
        start = bisect_right(self._entries, after, key=lambda entry: entry.order)
        following = islice((e for e in self._entries[start : start + 50] if not e.used), 2)
        return {*best, *following, *self._entries[-1:]}
