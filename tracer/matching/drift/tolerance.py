"""Drift that means nothing: clock readings, UUIDs, nonces, redacted values and `volatile` text."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

from cachetools import FIFOCache

from tracer.matching.drift.clocks import CLOCK, are_readings
from tracer.matching.keys import Key
from tracer.model import jsonio
from tracer.model.canonical import Item, Placed, digest_of
from tracer.protocols.writing.rewrite import Edit, apply
from tracer.redaction.redactor import PLACEHOLDER
from tracer.redaction.shapes import is_opaque

_HEX = "[0-9a-fA-F]"
_UUID = (
    rf"(?:(?<!{_HEX})|(?<=\\[bf])){_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}(?!{_HEX})"
    # Without dashes, only the version and variant digits tell a UUID from a hash.
    rf"|(?<!{_HEX})[0-9a-f]{{12}}4[0-9a-f]{{3}}[89ab][0-9a-f]{{15}}(?!{_HEX})"
)
_WITH_DIGITS = re.compile(
    f"(?=[0-9A-Za-f])(?:(?P<uuid>{_UUID})|(?=[0-9A-Z])(?P<clock>{CLOCK}))", re.ASCII
)
# That expression is slow, so it is tried only around digits that could be part of a match. They
# are all made 0 first, because a search for one character is many times quicker.
_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_DIGITS = re.compile(
    rb"0(?:000|[:/]0|[0a-fA-F]{3}[-0a-fA-F]{12}|(?:[a-z]{2})? [JFMASOND]|(?<=[a-z.] 0))"
)
_REACH = 72
_NONCES = re.compile(r"cch=[0-9a-f]+")
_NEVER_MASKED = frozenset({"protocol", "model", "header", "media"})
_BOUND = frozenset({"uuid", "redacted"})
_CACHED_ITEMS = 50_000


class Value(NamedTuple):
    kind: str
    text: str


class Masked(NamedTuple):
    digest: bytes
    values: tuple[Value, ...]


def _windows(text: str) -> Iterator[tuple[int, int]]:
    start = end = 0
    for match in _DIGITS.finditer(text.encode("ascii", "replace").translate(_AS_ZEROS)):
        if match.start() - _REACH > end:
            yield start, end
            start = match.start() - _REACH
        end = match.end() + _REACH
    yield start, end


class Tolerance:
    def __init__(self, volatile: Iterable[str]) -> None:
        self._patterns = {"redacted": PLACEHOLDER, "nonce": _NONCES}
        self._patterns |= {f"volatile {pattern}": re.compile(pattern) for pattern in volatile}
        self._items: FIFOCache[bytes, Masked] = FIFOCache(_CACHED_ITEMS)
        self._keys: WeakKeyDictionary[Key, Masked] = WeakKeyDictionary()

    def find(self, text: str) -> list[tuple[int, int, str]]:
        """Where each value that may drift starts and ends, and its kind."""
        found = [
            (match.start(), match.end(), kind)
            for kind, pattern in self._patterns.items()
            for match in pattern.finditer(text)
            if match[0]
        ]
        for window in _windows(text):
            found += [(*m.span(), str(m.lastgroup)) for m in _WITH_DIGITS.finditer(text, *window)]
        spans: list[tuple[int, int, str]] = []
        for start, end, kind in sorted(found, key=lambda span: (span[0], -span[1])):
            if not spans or start >= spans[-1][1]:
                spans.append((start, end, kind))
            elif end > spans[-1][1] and kind.startswith("volatile"):
                spans[-1] = spans[-1][0], end, kind
        return spans

    def item(self, item: Item) -> Masked:
        if item.kind in _NEVER_MASKED:
            return Masked(item.digest, ())
        if (masked := self._items.get(item.digest)) is None:
            fixed, values = [item.kind, item.name], []
            for text in (item.text, item.detail):
                position = 0
                for start, end, kind in self.find(text):
                    fixed += text[position:start], kind
                    values.append(Value(kind, text[start:end]))
                    position = end
                fixed += text[position:], ""
            masked = self._items[item.digest] = Masked(digest_of(*fixed), tuple(values))
        return masked

    def mask(self, key: Key) -> Masked:
        if (masked := self._keys.get(key)) is None:
            items = [(self.item(placed.item), jsonio.to_bytes(placed.link)) for placed in key.items]
            digest = hashlib.sha256(b"\n".join(item.digest + link for item, link in items)).digest()
            values = tuple(value for item, _ in items for value in item.values)
            masked = self._keys[key] = Masked(digest, values)
        return masked

    def edits(self, renamed: Mapping[str, str], key: str, text: str) -> Iterator[Edit]:
        """A finder that gives an answer the new values."""
        for start, end, _ in [] if is_opaque(key, text) else self.find(text):
            if (new := renamed.get(text[start:end])) is not None:
                inside_json = (
                    text.lstrip().startswith("{") and jsonio.loads_or_none(f'"{new}"') is None
                )
                yield start, end, jsonio.dumps(new)[1:-1] if inside_json else new

    def aligned(self, old: Placed, recorded_at: float, new: Placed, now: float) -> Placed:
        """`new` with the old values wherever the drift is tolerable, so that a diff omits it."""
        before, after = old.item.text, new.item.text
        edits = [
            (start, end, before[first:last])
            for (first, last, was), (start, end, kind) in zip(
                self.find(before), self.find(after), strict=False
            )
            if was == kind
            and (
                kind != "clock"
                or are_readings(before[first:last], recorded_at, after[start:end], now)
            )
        ]
        return new._replace(item=replace(new.item, text=apply(after, edits)))


class Bindings:
    """Which new UUID or redacted value stands for which old one, for a whole replay."""

    def __init__(self) -> None:
        self.changed = False
        self._new_of: dict[str, str] = {}
        self._old_of: dict[str, str] = {}

    def allow(self, old: Masked, recorded_at: float, new: Masked, now: float) -> bool:
        new_of: dict[str, str] = {}
        old_of: dict[str, str] = {}
        for (kind, was), (_, value) in dict.fromkeys(zip(old.values, new.values, strict=True)):
            if kind in _BOUND:
                if new_of.setdefault(was, self._new_of.get(was, value)) != value:
                    return False
                if old_of.setdefault(value, self._old_of.get(value, was)) != was:
                    return False
            elif (
                kind == "clock" and was != value and not are_readings(was, recorded_at, value, now)
            ):
                return False
        return True

    def bind(self, old: Masked, new: Masked) -> dict[str, str]:
        """Gives what this request's other values have become, where that is not ambiguous."""
        became: dict[str, set[str]] = {}
        for (kind, was), (_, value) in zip(old.values, new.values, strict=True):
            if kind in _BOUND:
                self._new_of[was], self._old_of[value] = value, was
                self.changed |= was != value
            else:
                became.setdefault(was, set()).add(value)
        return {was: values.pop() for was, values in became.items() if len(values) == 1}

    def current(self, old: str) -> str:
        return self._new_of.get(old, old)

    def release(self, old: Masked) -> None:
        for _, was in old.values:
            self._old_of.pop(self._new_of.pop(was, ""), None)
