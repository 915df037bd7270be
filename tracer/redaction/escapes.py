"""Looking through the escapes of JSON and of URLs, however many layers there are."""

import json
import re
from bisect import bisect_right
from collections.abc import Callable
from urllib.parse import unquote

type Span = tuple[int, int]

_JSON = re.compile(
    r'\\(?:u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|["\\/bfnrt])'
)
_MORE = "%[89ab][0-9a-f]"
_PERCENT = re.compile(
    rf"%(?:[0-7][0-9a-f]|[cd][0-9a-f]{_MORE}|e[0-9a-f](?:{_MORE}){{2}}|f[0-4](?:{_MORE}){{3}})",
    re.IGNORECASE,
)
_PRINTABLE = re.compile(rb"%(?:25)*([2-7][0-9a-fA-F])"), re.compile(rb"\\u00([2-7][0-9a-fA-F])")
# Each layer of JSON doubles the backslashes, so no body has room for more.
_DEEPEST = 32


class _Layer:
    """A text with one layer of escapes undone, and the way back to it."""

    def __init__(self, text: str, escape: re.Pattern[str], read: Callable[[str], str]) -> None:
        self._outer: list[Span] = [(0, 0)]
        self._inner_ends = [0]

        def undo(match: re.Match[str]) -> str:
            plain = read(match[0])[:1]
            self._inner_ends.append(self._inner_ends[-1] + match.start() - self._outer[-1][1] + 1)
            self._outer.append(match.span())
            return plain

        self.text = escape.sub(undo, text)

    def back(self, position: int) -> int:
        index = bisect_right(self._inner_ends, position) - 1
        return self._outer[index][1] + position - self._inner_ends[index]

    def around(self, position: int) -> Span:
        """The escape that a position of the outer text cuts in two, or else just the position."""
        start, end = self._outer[bisect_right(self._outer, (position, 0)) - 1]
        return (start, end) if start < position < end else (position, position)


def _peeled(text: str) -> _Layer | None:
    if _JSON.search(text):
        return _Layer(text, _JSON, lambda escape: json.loads(f'"{escape}"'))
    return _Layer(text, _PERCENT, unquote) if _PERCENT.search(text) else None


def find_through(
    text: str,
    find: Callable[[str], list[Span]],
    may_trim: Callable[[], bool],
    depth: int = _DEEPEST,
) -> list[Span]:
    """Where `find` finds something, in the text as it stands or as it reads once unescaped."""
    spans = find(text)
    if not (depth and (layer := _peeled(text))):
        return spans
    deeper = merged(
        [
            (layer.back(start), layer.back(end))
            for start, end in find_through(layer.text, find, may_trim, depth - 1)
        ]
    )

    def is_misread(start: int, end: int) -> bool:
        """It takes half an escape, as the `n` of `\\n`, and the rest is found without that."""
        whole = layer.around(start)[1], layer.around(end)[0]
        return whole != (start, end) and covers(deeper, *whole) and may_trim()

    return deeper + [span for span in spans if not is_misread(*span)]


def flattened(data: bytes) -> bytes:
    """For a quick look: the data with escaped ASCII spelled out, if it has any."""
    plain = data
    for escape in (*_PRINTABLE, _PRINTABLE[0]):
        plain = escape.sub(lambda match: bytes([int(match[1], 16)]), plain)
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
