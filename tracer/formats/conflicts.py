"""This module takes apart a file that a merge has left with conflict markers."""

import re

MARKER = re.compile(rb"^(?:<{7}|>{7})(?: |\r?$)", re.MULTILINE)
_HUNK = re.compile(
    rb"(?ms)^<{7}[^\n]*\n(.*?)(?:^\|{7}[^\n]*\n.*?)?^={7}\r?\n(.*?)^>{7}[^\n]*(?:\n|\Z)"
)


def side_of(content: bytes, side: int) -> bytes:
    """Return the file as the first or the second side of each conflict has it."""
    return _HUNK.sub(lambda hunk: hunk[side], content) if b"<<<<<<<" in content else content
