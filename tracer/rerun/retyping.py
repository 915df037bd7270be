"""A browser's text area changes some characters by itself. This module tells those from edits."""

import re
from difflib import SequenceMatcher

from tracer.model.prefixes import common_ends

_ENDING = r"\r\n?|\n"


def _as_shown(text: str) -> str:
    return re.sub(_ENDING, "\n", text).replace("\0", "\ufffd")


def _lines(text: str) -> list[str]:
    return re.findall(rf"[^\r\n]*(?:{_ENDING})|[^\r\n]+", text)


def _changed(old: str, typed: str, ending: str) -> str:
    """Keep what `old` and `typed` start and end with, and end the lines between with `ending`."""
    head, tail = common_ends(_as_shown(old), typed)
    characters = re.findall(r"(?s)\r\n|.", old)
    middle = typed[head : len(typed) - tail].replace("\n", ending)
    return "".join([*characters[:head], middle, *characters[len(characters) - tail :]])


def as_meant(old: str, typed: str) -> str:
    """Return the `typed` text with the line endings and NULs that a browser took from `old`."""
    if _as_shown(old) == old or _as_shown(typed) != typed:
        return typed
    before, after, pieces = _lines(old), _lines(typed), []
    matcher = SequenceMatcher(None, [*map(_as_shown, before)], after)
    for _, start, end, first, last in matcher.get_opcodes():
        was = "".join(before[start:end])
        nearest = re.search(_ENDING, was) or re.search(_ENDING, old)
        pieces.append(_changed(was, "".join(after[first:last]), nearest[0] if nearest else "\n"))
    return "".join(pieces)
