"""This module finds how two requests differ, item by item, and puts that into words."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import NamedTuple

from tracer.matching.text_diff import Piece, and_more, changed_lines, shorten, word_diff
from tracer.model import jsonio
from tracer.model.canonical import Item, Placed
from tracer.model.prefixes import common_ends

type Difference = tuple[Placed | None, Placed | None]


class Change(NamedTuple):
    """A change is one place in a request. It lacks `old` if it is new, and `new` if it is gone."""

    place: str
    old: str | None
    new: str | None


OUTSIDE = "outside call"
REORDERED = "only the order of"
_MOST_SHOWN = 3
_LABELS = {
    "system": "system prompt",
    "user": "user message",
    "assistant": "assistant message",
    "call": "call of",
    "tool": "definition of the tool",
    "media": "attached",
    "opaque": "content of type",
    "query": "query parameter",
    "outside": OUTSIDE,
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


def _same_place(old: Placed, new: Placed) -> bool:
    goes_by_name = old.item.kind in ("parameter", "header", "query")
    return old.item.kind == new.item.kind and (old.item.name == new.item.name or not goes_by_name)


def differences(old: list[Placed], new: list[Placed]) -> Iterator[Difference]:
    """Yield the items that differ, paired where one became the other."""
    before, after = ([(placed.item.digest, placed.link) for placed in side] for side in (old, new))
    for tag, i, j, k, m in SequenceMatcher(None, before, after).get_opcodes():
        if tag == "equal":
            continue
        come = new[k:m]
        for gone in old[i:j]:
            position = next(
                (n for n, other in enumerate(come[:50]) if _same_place(gone, other)), None
            )
            yield gone, None if position is None else come.pop(position)
        yield from zip_longest([], come)


def _fields(detail: str) -> list[str]:
    """Return an item's detail in words, since its JSON is Tracer's own and nobody sent it."""
    fields = jsonio.loads_or_none(detail)
    if not isinstance(fields, dict):
        return [detail] if detail else []
    for part in ("message", "extra"):
        fields |= fields.pop(part) if isinstance(fields.get(part), dict) else {}
    opening = [f"it starts a message of the {fields.pop('role')}"] if "role" in fields else []
    return opening + [f"{k}: {jsonio.canonical(v)}" for k, v in fields.items() if v is not None]


def change_of(old: Placed | None, new: Placed | None) -> Change:
    if not (old and new):
        [there] = filter(None, (old, new))
        return Change(label(there), *(side.item.text if side else None for side in (old, new)))
    details = _fields(old.item.detail), _fields(new.item.detail)
    was, now = (", ".join(each for each in a if each not in b) for a, b in (details, details[::-1]))
    fields = [(old.item.name, new.item.name), (old.item.text, new.item.text), (was, now)]
    changed = [pair for pair in fields if pair[0] != pair[1]] or [(label(old), label(new))]
    return Change(label(old), *map("\n".join, zip(*changed, strict=True)))


def _lines(change: Change) -> list[str]:
    place, old, new = change
    if old is None or new is None:
        what = "new" if old is None else "missing"
        return [f"{place} is {what}", *changed_lines(old or "", new or "")]
    if place.startswith(REORDERED) and max(len(old), len(new)) <= 160:
        return [place, f"- {old}", f"+ {new}"]
    return [place, *(changed_lines(old, new, most=2) or [f"- {old}", f"+ {new}"])]


def describe(old: Placed | None, new: Placed | None) -> list[str]:
    return _lines(change_of(old, new))


def explain(changes: Sequence[Change]) -> list[str]:
    lines = [line for change in changes[:_MOST_SHOWN] for line in _lines(change)]
    return and_more(lines, len(changes) - _MOST_SHOWN)


def distance(found: list[Difference]) -> float:
    total = 0.0
    for old, new in found:
        if old and new:
            texts = old.item.text, new.item.text
            shared = sum(common_ends(*texts)) / max(*map(len, texts), 1)
            total += 5 if old.item.kind in ("protocol", "operation", "server") else 1 - shared / 2
        else:
            total += 1
    return total


def shown_change(old: Placed | None, new: Placed | None) -> tuple[str, list[Piece]]:
    """Return the label of the item that changed, and a diff of what changed, word by word."""
    place, before, after = change_of(old, new)
    return place, word_diff(before or "", after or "")
