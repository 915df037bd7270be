"""This module says whether two texts differ only in values, or in the order of a set, and where."""

import re
from typing import NamedTuple

from tracer.matching.drift.places import FORMS, VALUES, elements, nodes
from tracer.model.places import Form

_TOKEN = re.compile(r"(?s)\\u[0-9a-fA-F]{4}|\\[nrt]|-?\d+\.\d++(?![\w-])|[A-Za-z0-9_-]+|.")
_NAMED = re.compile(r"((?:[A-Za-z]{2,}[-_])*)(.+?)((?:[-_][A-Za-z]{2,})*)")
_SETS: tuple[Form, ...] = ("words", "phrases", "lines")
_LONGEST = 500_000


class Variation(NamedTuple):
    start: int
    end: int
    """The start and the end are those of the old value, in the old text."""
    new: str
    form: Form
    path: str | None = None


def variations(old: str, new: str) -> list[Variation] | None:
    """Return the values that make one text of the other, or None if more than values differ."""
    if max(len(old), len(new)) > _LONGEST:
        return None
    found = _in_json(old, new) if nodes(old) and nodes(new) else None
    return _in_text(old, new) if found is None else found


def _in_json(old: str, new: str) -> list[Variation] | None:
    now, found = {path: (start, end) for path, start, end in nodes(new)}, []
    patched, limit = old, len(old)
    for path, start, end in reversed(nodes(old)):
        if end > limit:
            continue
        if path not in now:
            return None
        was, value = old[start:end], new[slice(*now[path])]
        own: list[Variation] | None = []
        if was == value:
            limit = start
        elif old[start - 1] == '"' or was[0] not in "[{":
            own = _in_text(was, value)
        elif was[0] == "[" and elements(was) == elements(value):
            own, limit = [Variation(0, len(was), value, "list")], start
        if own is None:
            return None
        for each in reversed(own):
            found.append(each._replace(start=start + each.start, end=start + each.end, path=path))
            patched = patched[: found[-1].start] + each.new + patched[found[-1].end :]
    return found[::-1] if patched == new else None


def _in_text(old: str, new: str) -> list[Variation] | None:
    found = []
    for form in _SETS:
        sets = [[*re.finditer(FORMS[form], text)] for text in (old, new)]
        for was, now in reversed([*zip(*sets, strict=False)]):
            if was[0] != now[0] and elements(was[0]) == elements(now[0]):
                found.append(Variation(was.start(), was.end(), now[0], form))
                new = new[: now.start()] + was[0] + new[now.end() :]
    before, after = [*_TOKEN.finditer(old)], _TOKEN.findall(new)
    if len(before) != len(after):
        return None
    last_word = -2
    for was, value in zip(before, after, strict=True):
        if was[0] == value:
            continue
        if not (variation := _of_tokens(was, value)):
            return None
        if was[0].isalpha() and value.isalpha():
            if old[last_word : was.start()] == " ":  # Two words in a row are a change of wording.
                return None
            last_word = was.end()
        found.append(variation)
    return sorted(found)


def _of_tokens(was: re.Match[str], value: str) -> Variation | None:
    if not all(re.fullmatch(f"{FORMS['number']}|{FORMS['word']}", it) for it in (was[0], value)):
        return None
    # In `order-17`, only the number varies.
    parts = [_NAMED.fullmatch(token) for token in (was[0], value)]
    head, tail = (
        a[n] if (a := parts[0]) and (b := parts[1]) and a[n] == b[n] else "" for n in (1, 3)
    )
    old, new = (token[len(head) : len(token) - len(tail)] for token in (was[0], value))
    for form in VALUES:
        if all(re.fullmatch(FORMS[form], text) for text in (old, new)):
            return Variation(was.start() + len(head), was.end() - len(tail), new, form)
    return None


def looks_made_up(old: str, new: str) -> bool:
    """Say whether a difference is worth a try of `tracer learn`. It decides nothing."""
    found = variations(old, new)
    return bool(found) and all(
        each.form not in VALUES
        or re.search(r"[\d_]|[a-z][A-Z]", old[each.start : each.end] + each.new)
        for each in found or ()
    )
