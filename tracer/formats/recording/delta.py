"""A request's JSON is written without what an earlier request already holds."""

import re
from collections.abc import Callable
from difflib import SequenceMatcher

from tracer.errors import FormatError
from tracer.formats.recording.media import is_media
from tracer.model.canonical import digest_of
from tracer.model.identity import ByIdentity
from tracer.model.jsonio import Json, JsonObject, dumps
from tracer.model.prefixes import common_ends, common_prefix

_MARKER = re.compile(r"\$+(?:items|text|file)")
_SHORTEST_SHARED_TEXT = 200


def escape(value: Json) -> Json:
    """Add another dollar sign to each key of the user's that reads like one of Tracer's markers."""
    if isinstance(value, dict):
        return {f"${k}" if _MARKER.fullmatch(k) else k: escape(v) for k, v in value.items()}
    return [escape(item) for item in value] if isinstance(value, list) else value


def unescape(value: Json) -> Json:
    if isinstance(value, dict):
        return {k[1:] if _MARKER.fullmatch(k) else k: unescape(v) for k, v in value.items()}
    return [unescape(item) for item in value] if isinstance(value, list) else value


def by_items(
    convert: Callable[[Json], Json], items: ByIdentity[Json, Json], body: JsonObject
) -> JsonObject:
    """Return `convert(body)`, but take the items of its lists from those `items` has converted."""
    bare = convert({key: [] if isinstance(value, list) else value for key, value in body.items()})
    return {
        key: items.each(given) if isinstance(given, list) else value
        for (key, value), given in zip(bare.items(), body.values(), strict=True)
    }


def mark(value: Json) -> bytes:
    """Return a digest that is equal for values that are written alike."""
    return digest_of(dumps(value))


def changes(
    base: JsonObject, body: JsonObject, marks: ByIdentity[Json, bytes] | None = None
) -> JsonObject:
    """Return the keys of `body` that are new or changed, in the order that `restore` gives them."""
    marks = marks or ByIdentity(mark)
    changed: JsonObject = {}
    for key, new in in_order(base, body).items():
        if isinstance(old := base.get(key), list) and isinstance(new, list):
            if (before := marks.each(old)) != (after := marks.each(new)):
                changed[key] = _shrink_list(old, new, before, after)
        elif key not in base or dumps(old) != dumps(new):
            changed[key] = _shrink(old, new)
    return changed


def in_order(base: JsonObject, body: JsonObject) -> JsonObject:
    """Return `body` with its keys in the order in which `restore` gives them back."""
    return {key: body[key] for key in {**base, **body} if key in body}


def _shrink(old: Json, new: Json) -> Json:
    if isinstance(old, list) and isinstance(new, list):
        return _shrink_list(old, new, [*map(mark, old)], [*map(mark, new)])
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: _shrink(old.get(key), value) for key, value in new.items()}
    if isinstance(old, str) and isinstance(new, str) and not is_media(new):
        head, tail = common_ends(old, new)
        if head + tail >= _SHORTEST_SHARED_TEXT:
            return {"$text": [head, new[head : len(new) - tail], tail]}
    return new


def _shrink_list(
    old: list[Json], new: list[Json], before: list[bytes], after: list[bytes]
) -> list[Json]:
    # Where no item stands twice, the matcher would find the common start too, only slowly.
    distinct = len({*before}) == len(before) and len({*after}) == len(after)
    start = common_prefix(before, after) if distinct else 0
    shrunk: list[Json] = [{"$items": [0, start]}] if start else []
    for tag, *places in SequenceMatcher(None, before[start:], after[start:]).get_opcodes():
        i, j, k, m = (start + place for place in places)
        if tag == "equal":
            shrunk.append({"$items": [i, j]})
        else:
            shrunk += [_shrink(old[n] if n < len(old) else None, new[n]) for n in range(k, m)]
    return shrunk


def restore(base: JsonObject, changed: JsonObject, without: list[str]) -> JsonObject:
    body = base | {key: _expand(base.get(key), value) for key, value in changed.items()}
    return {key: value for key, value in body.items() if key not in without}


def _expand(old: Json, value: Json) -> Json:
    match value:
        case {"$text": [int(head), str(middle), int(tail)]} if isinstance(old, str):
            if min(head, tail) >= 0 and head + tail <= len(old):
                return old[:head] + middle + old[len(old) - tail :]
        case {"$text": _} | {"$items": _}:
            pass
        case dict():
            known = old if isinstance(old, dict) else {}
            return {key: _expand(known.get(key), child) for key, child in value.items()}
        case list():
            return _expand_list(old if isinstance(old, list) else [], value)
        case _:
            return value
    raise FormatError(f"{dumps(value)[:60]} does not fit the body of its base")


def _expand_list(old: list[Json], items: list[Json]) -> list[Json]:
    expanded: list[Json] = []
    taken = 0
    for item in items:
        match item:
            # Ranges go forwards, so a small file cannot expand into a huge request.
            case {"$items": [int(start), int(end)]} if taken <= start <= end <= len(old):
                expanded += old[start:end]
                taken = end
            case _:
                before = old[len(expanded)] if len(expanded) < len(old) else None
                expanded.append(_expand(before, item))
    return expanded
