"""This module finds the values that stand at a recording's learnt places."""

import re
from collections.abc import Iterator
from functools import lru_cache

from tracer.model import json_text, jsonio
from tracer.model.canonical import Item, Placed
from tracer.model.places import Form, Place

LEARNT = "learnt "
ORDER = "order"
_ELEMENT = r"""(?:'[^'\n]*+'|\\"[^"\\\n]*+\\"|[A-Za-z0-9_/-]++(?:\.\w++)*+)"""
_PHRASE = r"[^\s,:.\[\]{}()][^,:.\n\[\]{}()]*+"
FORMS: dict[Form, str] = {
    "number": r"-?\d{1,200}+(?:\.\d++)?+",
    "word": r"[A-Za-z0-9_-]{1,200}",
    "list": r"\[(?s:.*)\]",
    "words": rf"(?<![\w./-]){_ELEMENT}(?:(?:, ?|; | \| ){_ELEMENT})++",
    "phrases": rf"(?:(?m:^)|(?<=[\[{{(])|(?<=: )){_PHRASE}(?:, {_PHRASE})++",
    "lines": r"(?m:^[-*•] .*+(?:\n[-*•] .*+)++)|\A(?:(?![-*•] ).++(?:\n|\Z)){2,}+\Z",
}
VALUES: tuple[Form, ...] = ("number", "word")
"""A value of these forms may be another. The other forms are sets, which may change their order."""

nodes = lru_cache(maxsize=64)(lambda text: tuple(json_text.nodes(text)))


def elements(text: str) -> list[str]:
    """Return the elements of a set, sorted."""
    if isinstance(listed := jsonio.loads_or_none(text), list):
        return sorted(map(jsonio.canonical, listed))
    return sorted(text.splitlines() if "\n" in text else re.split(r"\s*[,;|]\s*", text))


def named(placed: Placed) -> Item:
    """Return the item. A result gets its tool's name, which not every protocol gives it."""
    item, _, call = placed
    return Item(item.kind, call.name, item.text, item.detail, item.call_id) if call else item


def scope_of(item: Item) -> tuple[str, str]:
    """Return the `within` and the `tool` of a place in this item."""
    if item.kind in ("call", "result", "tool"):
        return item.kind, item.name
    return f"{item.kind} {item.name}".strip(), ""


@lru_cache(maxsize=1024)
def _spellings(words: str) -> list[str]:
    """Return the words beside a place as each system has them, with its lines and its paths."""
    bare = words.replace("\r\n", "\n").replace("\\r\\n", "\\n")
    ended = {words, bare, bare.replace("\n", "\r\n"), bare.replace("\\n", "\\r\\n")}
    parted = {slash.join(re.split(r"/|\\+", words)) for slash in ("/", "\\", "\\\\")}
    return sorted(ended | parted)


@lru_cache(maxsize=1024)
def _patterns(place: Place) -> tuple[re.Pattern[str], re.Pattern[str]]:
    leads = "|".join(f"(?<={re.escape(each)})" for each in _spellings(place.before))
    before = f"(?:{leads})" if place.before else r"\A"
    after = f"(?={'|'.join(map(re.escape, _spellings(place.after)))})" if place.after else r"\Z"
    keys = (r"\d+" if key == "*" else re.escape(key) for key in (place.path or "").split("."))
    return re.compile(r"\.".join(keys)), re.compile(f"{before}(?:{FORMS[place.form]}){after}")


def spans_at(place: Place, item: Item) -> Iterator[tuple[int, int]]:
    text = item.text
    if scope_of(item) != (place.within, place.tool):
        return
    if not any(each in text for each in _spellings(place.before)):
        return
    path, value = _patterns(place)
    scopes = [(0, len(text))]
    if place.path is not None:
        scopes = [(start, end) for own, start, end in nodes(text) if path.fullmatch(own)]
    for start, end in scopes:
        for found in value.finditer(text[start:end]):
            yield start + found.start(), start + found.end()


def kind_of(place: Place) -> str:
    return LEARNT + place.name if place.form in VALUES else ORDER
