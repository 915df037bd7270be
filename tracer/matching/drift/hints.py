"""Hints say where in a text a drifting value could stand, as the searches for values are slow."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from tracer.matching.drift.datetimes import TODAY
from tracer.protocols.clients import CLIENTS

# Digits that could be part of a date, a time or a UUID. They are all made 0 first, because a search
# for one character is many times quicker.
_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_DIGITS = re.compile(
    rb"0(?:000|[:/]0|[0a-fA-F]{3}[-0a-fA-F]{12}|(?:[a-z]{2})? (?:of )?[JFMASOND]|(?<=[a-z.] 0)"
    rb"|-[JFMASOND]|\.00\.00|%0A0| ?[AaPp]\.?[Mm]|(?<=time\(0))"
)
_REACH = 72
_TODAY = re.compile(TODAY)
_MARKS = {drift.mark for client in CLIENTS for drift in client.drifts}
_PIECE = 1024
_OVERLAP = max(_REACH, *map(len, _MARKS))


class Hints(NamedTuple):
    windows: list[tuple[int, int]]
    """Each window is a stretch of text around digits that may belong to a date, time or UUID."""
    words: bool
    """The text may name today's weekday, or hold what a coding agent says of its machine."""


def _digits(text: str) -> Iterator[re.Match[bytes]]:
    return _DIGITS.finditer(text.encode("ascii", "replace").translate(_AS_ZEROS))


def _has_words(text: str) -> bool:
    return bool(_TODAY.search(text)) or any(map(text.__contains__, _MARKS))


@lru_cache(maxsize=1024)
def _look_at(piece: str) -> tuple[bool, bool]:
    return any(_digits(piece)), _has_words(piece)


def hints_in(text: str) -> Hints:
    """Return a text's hints, cached by piece, as a long prompt recurs with only a new date."""
    first, last = 0, len(text)
    if len(text) <= 2 * _PIECE:
        words = _has_words(text)
    else:
        starts = range(0, len(text), _PIECE)
        looks = [_look_at(text[start : start + _PIECE + _OVERLAP]) for start in starts]
        words = any(has_words for _, has_words in looks)
        if not (busy := [start for start, look in zip(starts, looks, strict=True) if look[0]]):
            return Hints([], words)
        first, last = busy[0], busy[-1] + _PIECE + _OVERLAP
    windows: list[tuple[int, int]] = []
    for match in _digits(text[first:last]):
        start, end = max(0, first + match.start() - _REACH), first + match.end() + _REACH
        if windows and start <= windows[-1][1]:
            start = windows.pop()[0]
        windows.append((start, end))
    return Hints(windows, words)
