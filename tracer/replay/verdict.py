"""How a replay went."""

from collections import Counter
from dataclasses import dataclass, field

_MOST_NOTES = 1000


@dataclass
class Verdict:
    served: int = 0
    live: int = 0
    miss_count: int = 0
    misses: Counter[str] = field(default_factory=Counter)
    notes: Counter[str] = field(default_factory=Counter)
    """What was tolerated, converted or injected."""

    def note(self, text: str) -> None:
        if text in self.notes or len(self.notes) < _MOST_NOTES:
            self.notes[text] += 1

    def miss(self, message: str) -> None:
        self.miss_count += 1
        if message in self.misses or len(self.misses) < _MOST_NOTES:
            self.misses[message] += 1

    def add(self, other: "Verdict") -> None:
        self.served += other.served
        self.live += other.live
        self.miss_count += other.miss_count
        self.misses += other.misses
        self.notes += other.notes


def listed(counted: Counter[str], most: int) -> list[str]:
    """The first few, each once."""
    lines = [text + f" ({times} times)" * (times > 1) for text, times in counted.items()]
    return lines[:most] + [f"… and {len(lines) - most} more"] * (len(lines) > most)
