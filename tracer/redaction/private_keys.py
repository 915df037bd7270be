"""This module finds private keys, even with numbers, quotes, diff marks or headers among lines."""

import re

from tracer.redaction.escapes import Span
from tracer.redaction.masks import PLACEHOLDER

_NAME = r"[A-Z0-9 +]{0,30}PRIVATE[ +]KEY(?:[ +]BLOCK)?"
_PIECE = re.compile(
    rf"---- ?(?:-?(?P<begin>BEGIN){_NAME}|-?(?P<end>END){_NAME}) ?-----?"
    r"|(?P<other>-----(?:BEGIN|END) )|[A-Za-z0-9+/=]{24,}"
)
_PLAIN = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\w\s\\+/=:,]*+(?:-----END [A-Z ]{0,20}KEY-----)?",
    re.ASCII,
)
_NOT_RANDOM = re.compile(r"[^A-Z]*|[A-Za-z]*")
_LINE = re.compile(r"[\W\d]{0,20}[A-Za-z0-9+/=]{2,}\W{0,8}")
_WIDEST_GAP = 400
_LONGEST_HEADERS = 160
_MOST_HEADER_LINES = 5


def _is_named(text: str) -> bool:
    return "PRIVATE KEY" in text or "PRIVATE+KEY" in text


def _with_masked_start(text: str, start: int) -> int:
    """Move `start` back to a placeholder just before it, which may be the same key's first line."""
    masked = [*PLACEHOLDER.finditer(text, max(0, start - _LONGEST_HEADERS), start)]
    return masked[-1].start() if masked else start


def spans(text: str) -> list[Span]:
    """Find the keys: lines of base64, close together, with a BEGIN line, an END line or both."""
    if not _is_named(text):
        return []
    found = [match.span() for match in _PLAIN.finditer(text)]
    start: int | None = None
    begun, has_body, last = False, False, 0
    for piece in _PIECE.finditer(text):
        kind = piece.lastgroup
        if kind is None and _NOT_RANDOM.fullmatch(piece[0]):
            continue
        if start is None or kind in ("begin", "other") or piece.start() - last > _WIDEST_GAP:
            start, begun, has_body = piece.start(), kind == "begin", False
        has_body, last = has_body or kind is None, piece.end()
        if begun and (has_body or kind == "begin"):
            found.append((start, last))
        elif has_body and kind == "end":
            found.append((_with_masked_start(text, start), last))
        if kind in ("end", "other"):
            start = None
    return found


def unfinished_from(text: str) -> int:
    """Return where a key starts whose next line may be arriving, or else the text's end."""
    near = (start for start, end in spans(text) if len(text) - end <= _WIDEST_GAP)
    return min(near, default=len(text))


class Lines:
    """This follows a key through a JSON list that has a string for each line, as patches do."""

    def __init__(self) -> None:
        self._under, self._patience = "", 0

    def is_inside(self, key: str, text: str) -> bool:
        """Say whether a string is in a private key. Ask of each in turn, with its JSON key."""
        if _is_named(text):
            opens = key and "-BEGIN " in text and "-END " not in text
            self._under, self._patience = key, _MOST_HEADER_LINES if opens else 0
        elif self._patience and key == self._under:
            pieces = (piece[0] for piece in _PIECE.finditer(text))
            if _LINE.fullmatch(text) or not all(map(_NOT_RANDOM.fullmatch, pieces)):
                self._patience = _MOST_HEADER_LINES
                return True
            self._patience -= 1
        else:
            self._patience = 0
        return False
