"""This module finds the differences that are only an order, and names them as such."""

from collections import Counter
from collections.abc import Iterator

from tracer.matching.differences import REORDERED, Change, Difference, label
from tracer.matching.text_diff import brief
from tracer.model import jsonio
from tracer.model.canonical import Placed
from tracer.model.jsonio import Json

_SETTINGS = ("model", "header", "query", "parameter", "tool")


def _said(placed: Placed) -> tuple[str, str, str]:
    return placed.item.kind, placed.item.name, placed.item.text


def _listed(texts: list[str]) -> str:
    return ", ".join(brief(text, 40) for text in texts)


def of_items(
    old: list[Placed], new: list[Placed], found: list[Difference]
) -> tuple[list[Change], list[Difference]]:
    """Return one change for the messages if only their order differs, and what else differs."""
    settings = [pair for pair in found if any(p and p.item.kind in _SETTINGS for p in pair)]
    said = ([each for each in side if each.item.kind not in _SETTINGS] for side in (old, new))
    moved = _of_messages(next(said), next(said), [pair for pair in found if pair not in settings])
    return ([moved], settings) if moved else ([], found)


def _of_messages(old: list[Placed], new: list[Placed], found: list[Difference]) -> Change | None:
    gone, come = ([each for pair in found if (each := pair[n])] for n in (0, 1))
    if not gone or Counter(map(_said, gone)) != Counter(map(_said, come)):
        return None
    apart = [n for n, (a, b) in enumerate(zip(old, new, strict=False)) if _said(a) != _said(b)]
    if not apart:
        return None
    sides = [side[apart[0] : apart[-1] + 1] for side in (old, new)]
    kinds = {label(placed).split(" of ")[0] for placed in sides[0]}
    what = f"{kinds.pop()}s" if len(kinds) == 1 else "messages"
    was, now = (_listed([each.item.text or label(each) for each in side]) for side in sides)
    return Change(f"{REORDERED} the {what}", was, now)


def _moved(path: str, old: Json, new: Json) -> Iterator[tuple[str, list[str], list[str]] | None]:
    """Yield each list whose elements are only in another order, and None for any other change."""
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
        for key in old:
            yield from _moved(f"{path}.{key}".lstrip("."), old[key], new[key])
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new) and old != new:
        was, now = (
            [e if isinstance(e, str) else jsonio.canonical(e) for e in s] for s in (old, new)
        )
        if sorted(was) == sorted(now):
            yield path or "the list", was, now
        else:
            for n, pair in enumerate(zip(old, new, strict=True)):
                yield from _moved(f"{path}[{n}]", *pair)
    elif old != new:
        yield None


def within(old: Placed | None, new: Placed | None) -> Change | None:
    """Return the change, if two forms of an item differ only in the order of a list or of lines."""
    if not (old and new) or old.item.detail != new.item.detail:
        return None
    texts = old.item.text, new.item.text
    values = [*map(jsonio.loads_or_none, texts)]
    if None in values:
        values = [{"the lines": text.splitlines()} for text in texts]
    moved = [*_moved("", *values)]
    if not moved or None in moved or moved[0] is None:
        return None
    path, was, now = moved[0]
    return Change(f"{REORDERED} {path} in the {label(old)}", _listed(was), _listed(now))
