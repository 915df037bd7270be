"""This module looks through the escapes of JSON and of URLs, however many layers there are."""

import json
import re
from bisect import bisect_right
from collections.abc import Callable
from functools import lru_cache
from urllib.parse import unquote

from tracer.protocols.edits.rewrite import Edit, apply

type Span = tuple[int, int]

_JSON = re.compile(
    r'\\(?:u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|["\\/bfnrt])'
)
_MORE = "%[89ab][0-9a-f]"
_PERCENT = re.compile(
    rf"%(?:[0-7][0-9a-f]|[cd][0-9a-f]{_MORE}|e[0-9a-f](?:{_MORE}){{2}}|f[0-4](?:{_MORE}){{3}})",
    re.IGNORECASE,
)
_PRINTABLE_IN_URL = re.compile(rb"%(?:25)*([2-7][0-9a-fA-F])")
_PRINTABLE_IN_JSON = re.compile(rb"\\u00([2-7][0-9a-fA-F])")
# Each layer of JSON doubles the backslashes, so no body has room for more.
_DEEPEST = 32


class Replaced:
    """This holds a text with some pieces replaced, and knows the way back to the original."""

    def __init__(self, text: str, edits: list[Edit]) -> None:
        self.text = apply(text, edits)
        self._outer: list[Span] = [(0, 0)]
        self._inner: list[Span] = [(0, 0)]
        for start, end, new in edits:
            at = self._inner[-1][1] + start - self._outer[-1][1]
            self._outer.append((start, end))
            self._inner.append((at, at + len(new)))

    def back(self, start: int, end: int) -> Span:
        """Map a span back to the original. If it touches a replacement, it takes in all of it."""
        return self._back(start, 0), self._back(end, 1)

    def _back(self, position: int, side: int) -> int:
        index = max(0, bisect_right(self._inner, (position, 0)) - 1)
        past = position - self._inner[index][1]
        return self._outer[index][side] if past < 0 else self._outer[index][1] + past

    def around(self, position: int) -> Span:
        """Return the escape that a position in the outer text cuts in two, or else the position."""
        start, end = self._outer[bisect_right(self._outer, (position, 0)) - 1]
        return (start, end) if start < position < end else (position, position)


def _peeled(text: str) -> Replaced | None:
    """Return the text with one layer of escapes undone, or None if it has none."""
    edits = [(*m.span(), _unescaped(m[0])) for m in _JSON.finditer(text)]
    edits = edits or [(*m.span(), unquote(m[0])) for m in _PERCENT.finditer(text)]
    return Replaced(text, edits) if edits else None


@lru_cache(maxsize=4096)
def _unescaped(escape: str) -> str:
    return str(json.loads(f'"{escape}"'))


def unescaped(text: str) -> str:
    """Return the text with one layer of JSON's escapes undone."""
    return _JSON.sub(lambda escape: _unescaped(escape[0]), text)


def find_through(text: str, find: Callable[[str], list[Span]], depth: int = _DEEPEST) -> list[Span]:
    """Return where `find` finds something, in the text as it stands or once it is unescaped."""
    spans = find(text)
    if not (depth and (layer := _peeled(text))):
        return spans
    deeper = merged([layer.back(*span) for span in find_through(layer.text, find, depth - 1)])

    def is_misread(start: int, end: int) -> bool:
        """Say whether a span takes half an escape (the `n` of `\\n`) and is found without it."""
        whole = layer.around(start)[1], layer.around(end)[0]
        return whole != (start, end) and covers(deeper, *whole)

    return deeper + [span for span in spans if not is_misread(*span)]


def _byte(escape: re.Match[bytes]) -> bytes:
    return bytes([int(escape[1], 16)])


def flattened(data: bytes) -> bytes:
    """Return the data with any escaped ASCII spelt out, which is enough for a quick look."""
    plain = _PRINTABLE_IN_JSON.sub(_byte, data) if b"\\" in data else data
    plain = _PRINTABLE_IN_URL.sub(_byte, plain) if b"%" in plain else plain
    return data if len(plain) == len(data) else plain.replace(b"\\", b"")


def covers(ordered: list[Span], start: int, end: int) -> bool:
    index = bisect_right(ordered, start, key=lambda span: span[0])
    return index > 0 and end <= ordered[index - 1][1]


def merged(spans: list[Span]) -> list[Span]:
    result: list[Span] = []
    for start, end in sorted(spans):
        if result and start < result[-1][1]:
            result[-1] = result[-1][0], max(end, result[-1][1])
        else:
            result.append((start, end))
    return result
