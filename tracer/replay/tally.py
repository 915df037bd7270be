"""A tally counts what happens in a replay."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import islice

from tracer.analysis.figures import count
from tracer.matching.misses import Miss
from tracer.matching.text_diff import first_few
from tracer.protocols.steps.step import Step

_MOST_TALLIED = 1000
_MOST_AT_ONCE = 16


def tally[T](counted: Counter[T], thing: T) -> None:
    """Count `thing`, unless so many different ones have come that memory would only grow."""
    if thing in counted or len(counted) < _MOST_TALLIED:
        counted[thing] += 1


@dataclass
class Tally:
    served: int = 0
    live: int = 0
    accepted: int = 0
    """This counts the served answers whose request the model never saw."""
    reworded: int = 0
    """This counts the accepted answers whose new request the file does not hold yet."""
    masked: int = 0
    """This counts the answers with a placeholder for a secret that no request holds."""
    tools_served: int = 0
    tools_live: int = 0
    miss_count: int = 0
    misses: Counter[Miss] = field(default_factory=Counter)
    retries: Counter[Miss] = field(default_factory=Counter)
    """This counts, for each miss, the later misses that it caused."""
    notes: Counter[str] = field(default_factory=Counter)
    """The notes say what was tolerated, converted or injected."""
    passed: Counter[str] = field(default_factory=Counter)
    """This counts, by host, the calls other than GETs that a replay let pass."""
    stale: Counter[Miss] = field(default_factory=Counter)
    """These requests differ from the cassette that answered them."""
    troubles: Counter[str] = field(default_factory=Counter)
    """These say which real calls got no answer."""

    def note(self, text: str) -> None:
        tally(self.notes, text)

    def miss(self, miss: Miss, of: Step | None = None) -> str:
        """Count a miss of a request, and give what to tell its client."""
        miss = miss._replace(code=of.exchange.code) if of else miss
        self.miss_count += 1
        recent = islice(reversed(self.misses), _MOST_AT_ONCE)
        if first := next((other for other in recent if miss.is_retry_of(other)), None):
            self.retries[first] += 1
            return miss.after(first)
        tally(self.misses, miss)
        return miss.message

    def messages(self, but: Counter[Miss] | None = None) -> Counter[str]:
        counted: Counter[str] = Counter()
        for miss, times in (self.misses - (but or Counter())).items():
            again = self.retries[miss]
            folded = f"\nThe client then tried {count(again, 'more request')} with other changes."
            counted[miss.message + (folded if again else "")] += times
        return counted

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(**{name: own + getattr(other, name) for name, own in vars(self).items()})


def listed(counted: Counter[str], most: int) -> list[str]:
    """Return a line for each of the first few texts, with its count if it came more than once."""
    lines = [f"{text} ({times} times)" if times > 1 else text for text, times in counted.items()]
    return first_few(lines, most)
