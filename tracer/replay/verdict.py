"""How a replay went."""

from collections import Counter
from dataclasses import dataclass, field

from tracer.matching.text_diff import and_more

_MOST_TALLIED = 1000


def tally(counted: Counter[str], text: str) -> None:
    """Count `text`, unless so many different ones have come that memory would only grow."""
    if text in counted or len(counted) < _MOST_TALLIED:
        counted[text] += 1


@dataclass
class Verdict:
    served: int = 0
    live: int = 0
    miss_count: int = 0
    misses: Counter[str] = field(default_factory=Counter)
    notes: Counter[str] = field(default_factory=Counter)
    """What was tolerated, converted or injected."""

    def note(self, text: str) -> None:
        tally(self.notes, text)

    def miss(self, message: str) -> None:
        self.miss_count += 1
        tally(self.misses, message)

    def add(self, other: "Verdict") -> None:
        self.served += other.served
        self.live += other.live
        self.miss_count += other.miss_count
        self.misses += other.misses
        self.notes += other.notes


def listed(counted: Counter[str], most: int) -> list[str]:
    """The first few, each once."""
    lines = [f"{text} ({times} times)" if times > 1 else text for text, times in counted.items()]
    return and_more(lines[:most], len(lines) - most)
