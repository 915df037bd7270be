"""Saying why a request is a miss. Similarity only ever picks the difference to show."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from difflib import SequenceMatcher
from functools import cached_property
from itertools import islice, zip_longest

from tracer.analysis.text_diff import changed_lines, common_ends, shorten
from tracer.model import jsonio
from tracer.model.canonical import Item, Placed
from tracer.replay.keys import Key
from tracer.replay.library import Entry

type Difference = tuple[Placed | None, Placed | None]

_MOST_SHOWN = 3
_MOST_VOTERS = 24
_FINALISTS = 6
_EDGE = 48
_LABELS = {
    "system": "system prompt",
    "user": "user message",
    "assistant": "assistant message",
    "call": "call of",
    "tool": "definition of the tool",
    "media": "attached",
    "opaque": "content of type",
    "query": "query parameter",
}


def call_text(call: Item) -> str:
    args = jsonio.loads_or_none(call.text)
    if not isinstance(args, dict):
        return shorten(f"{call.name}({call.text})", 100)
    listed = ", ".join(f"{name}={jsonio.dumps(value)}" for name, value in args.items())
    return f"{shorten(call.name, 60)}({shorten(listed, 60)})"


def label(placed: Placed) -> str:
    item = placed.item
    if item.kind == "result":
        return f"result of {call_text(placed.call)}" if placed.call else "tool result"
    return f"{_LABELS.get(item.kind, item.kind)} {shorten(item.name, 60)}".strip()


def differences(old: list[Placed], new: list[Placed]) -> Iterator[Difference]:
    """The items that differ, paired where one became the other."""
    before, after = ([(placed.item.digest, placed.link) for placed in side] for side in (old, new))
    for tag, i, j, k, m in SequenceMatcher(None, before, after).get_opcodes():
        if tag == "equal":
            continue
        come = new[k:m]
        for gone in old[i:j]:
            named = gone.item.kind in ("parameter", "header", "query")
            alike = (
                position
                for position, other in enumerate(come[:50])
                if other.item.kind == gone.item.kind
                and (other.item.name == gone.item.name or not named)
            )
            position = next(alike, None)
            yield gone, None if position is None else come.pop(position)
        yield from zip_longest([], come)


def describe(old: Placed | None, new: Placed | None) -> list[str]:
    if old and new:
        pairs = [(getattr(old.item, f), getattr(new.item, f)) for f in ("name", "text", "detail")]
        lines = [line for pair in pairs for line in changed_lines(*pair, most=2)]
        return [label(old), *(lines[:5] or [f"- {label(old)}", f"+ {label(new)}"])]
    if old:
        return [f"{label(old)} is missing", *changed_lines(old.item.text, "")]
    return [f"{label(new)} is new", *changed_lines("", new.item.text)] if new else []


def explain(found: list[Difference]) -> list[str]:
    lines = [line for pair in found[:_MOST_SHOWN] for line in describe(*pair)]
    more = len(found) - _MOST_SHOWN
    return lines + [f"… and {more} more differences"] * (more > 0)


def _features(key: Key) -> set[Hashable]:
    """The items at both ends, and their edges, which survive a change in the middle of a text."""
    features: set[Hashable] = {len(key.items)}
    for item, _, _ in key.items[:12] + key.items[-6:]:
        features.update((item.digest, item.text[:_EDGE], item.text[-_EDGE:]))
    return features


def distance(found: list[Difference]) -> float:
    total = 0.0
    for old, new in found:
        if old and new:
            texts = old.item.text, new.item.text
            shared = sum(common_ends(*texts)) / max(*map(len, texts), 1)
            total += 5 if old.item.kind in ("protocol", "operation") else 1 - shared / 2
        else:
            total += 1
    return total


class Nearest:
    """Narrows the recorded steps down to a few, at a cost that does not grow with their number."""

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
        """`after` is the order of the last step served: the next ones are always worth a look."""
        votes: Counter[Entry] = Counter()
        for feature in _features(key):
            holders = self._index.get(feature, [])
            if 0 < len(holders) <= _MOST_VOTERS:
                votes.update(dict.fromkeys(holders, _MOST_VOTERS // len(holders)))
        best = sorted(votes, key=lambda entry: (-votes[entry], entry.order))[:_FINALISTS]
        following = islice((e for e in self._entries[after + 1 : after + 50] if not e.used), 2)
        return {*best, *following, *self._entries[-1:]}
