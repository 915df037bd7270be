"""This module finds the carriage returns that a checkout or a system puts at the ends of lines."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator

from tracer.model import jsonio
from tracer.protocols.edits.rewrite import Edit

_PLAIN = re.compile(r"(\r?)(\n)")
# A string that holds nothing else, such as a stop sequence, means the very characters that it has.
_ESCAPED = re.compile(r"""["'](?:\\[rn])++["']|(\r?(?=\n)|(?:\\r)?(?=\\n))(\n|\\n)|\\.""")
_DATA_ON_ONE_LINE = re.compile(r"""[{\["].*[}\]"]|(?:[\w.\[\]-]+=(['"]).*\1(?:\n|\Z))++""")
_BINARY = re.compile("[\0\udc80-\udcff]")


def _ends(text: str) -> Iterator[re.Match[str]]:
    """Yield each line's end. An escaped one counts only in data, since elsewhere it may be code."""
    is_data = _DATA_ON_ONE_LINE.fullmatch(text) or jsonio.loads_or_none(text) is not None
    return (found for found in (_ESCAPED if is_data else _PLAIN).finditer(text) if found[2])


def returns_in(text: str) -> list[Edit]:
    """Return the edits that leave each line of a text with a bare line feed."""
    if ("\r" not in text and "\\r\\n" not in text) or _BINARY.search(text):
        return []
    return [(*found.span(1), "") for found in _ends(text) if found[1]]


def _lines(text: str) -> Iterator[tuple[str, re.Match[str]]]:
    start = 0
    for end in _ends(text):
        yield text[start : end.start()], end
        start = end.end()


def ended_like(old: str, new: str) -> Iterator[Edit]:
    """Yield the edits that end each line of `new` as it ends in `old`, which may have both ends.

    A line that `old` lacks ends like the one in its place.
    """
    if not (returns_in(old) or returns_in(new)):
        return
    lines, places = [*_lines(old)], defaultdict[str, deque[int]](deque)
    for place, (line, _) in enumerate(lines):
        places[line].append(place)
    place = -1
    for line, end in _lines(new) if lines else ():
        place = places[line].popleft() if places[line] else min(place + 1, len(lines) - 1)
        yield *end.span(1), ("\r" if end[2] == "\n" else "\\r") if lines[place][1][1] else ""
