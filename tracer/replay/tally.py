"""Counting what happens in a replay."""

from collections import Counter
from dataclasses import dataclass, field

from tracer.matching.misses import Miss
from tracer.matching.text_diff import and_more

_MOST_TALLIED = 1000


def tally[T](counted: Counter[T], thing: T) -> None:
    """Count `thing`, unless so many different ones have come that memory would only grow."""
    if thing in counted or len(counted) < _MOST_TALLIED:
        counted[thing] += 1


@dataclass
class Tally:
    served: int = 0
    live: int = 0
    miss_count: int = 0
    misses: Counter[Miss] = field(default_factory=Counter)
    notes: Counter[str] = field(default_factory=Counter)
    """What was tolerated, converted or injected."""

    def note(self, text: str) -> None:
        tally(self.notes, text)

    def miss(self, miss: Miss) -> None:
        self.miss_count += 1
        tally(self.misses, miss)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(**{name: own + getattr(other, name) for name, own in vars(self).items()})


def messages(misses: Counter[Miss]) -> Counter[str]:
    counted: Counter[str] = Counter()
    for miss, times in misses.items():
        counted[miss.message] += times
    return counted


def listed(counted: Counter[str], most: int) -> list[str]:
    """The first few, each once."""
    lines = [f"{text} ({times} times)" if times > 1 else text for text, times in counted.items()]
    return and_more(lines[:most], len(lines) - most)
