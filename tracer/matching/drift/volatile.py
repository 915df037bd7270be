"""This module suggests a `volatile` setting where a difference looks like mere variation."""

import re

from tracer.matching.drift.datetimes import CLOCK
from tracer.matching.drift.tolerance import Tolerance
from tracer.model.canonical import Item

_TOKEN = rf"(?as){CLOCK}|[\w./\\~-]+|."
_PIECE = re.compile(r"[A-Za-z0-9]+|[^A-Za-z0-9]+")
_ALPHABETS = ("[0-9a-f]", "[0-9A-F]", "[a-z0-9]", "[A-Z0-9]", "[A-Za-z0-9]", "[a-z0-9_]", r"[\w-]")
_MOST_PATTERNS = 3
_LONGEST = 200_000


def _escape(text: str) -> str:
    return re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", text)


def _varying(old: str, new: str, in_path: bool) -> str | None:
    """Return the narrowest usual pattern that matches both texts, unless they look like words."""
    both = old, new
    if all(re.fullmatch(r"\d+(\.\d+)?", text) for text in both):
        return r"\d+" if all(map(str.isdigit, both)) else r"\d+(?:\.\d+)?"
    if not (in_path or all(len(text) >= 6 and re.search(r"\d", text) for text in both)):
        return None
    alphabet = next((each for each in _ALPHABETS if re.fullmatch(f"{each}+", old + new)), None)
    return alphabet and alphabet + (f"{{{len(old)}}}" if len(old) == len(new) else "+")


def _token(old: str, new: str) -> str | None:
    """Return a pattern for both tokens, in which all that they share stands as it is."""
    in_path = all(re.search(r"[/\\].*[/\\]", text) for text in (old, new))
    for pieces in (_PIECE.findall, re.compile(r"[\w-]+|[^\w-]+").findall):
        before, after = pieces(old), pieces(new)
        if len(before) == len(after):
            parts = [
                _escape(was) if was == now else _varying(was, now, in_path)
                for was, now in zip(before, after, strict=True)
            ]
            if all(parts):
                return "".join(filter(None, parts))
    if re.fullmatch(r"[\d.]+", old + new):
        return _varying(old, new, False)
    return None


def _pattern(context: str, old: str, new: str, dates: bool) -> str | None:
    if not re.fullmatch(CLOCK, old):
        varying = _token(old, new)
    elif dates:
        runs = re.sub(r"[A-Za-z]{2,}|\d+", lambda run: "0" if run[0].isdigit() else "\0", old)
        varying = _escape(runs).replace("0", r"\d+").replace("\0", "[A-Za-z]+")
    else:
        return None  # A date that is nowhere near the clock was changed on purpose.
    if varying is None:
        return None
    # Without the words before it, the pattern would mask every number or word.
    if re.match(r"[\w/-]{3}", varying):
        return varying
    lead = re.search(r"[\w-]+[^\w\n']{0,4}\Z", context[-40:])
    return _escape(lead[0]) + varying if lead else varying if dates else None


def suggest(old: str, new: str, dates: bool = False) -> list[str]:
    """Return patterns under which two texts would match, or none if a difference looks meant."""
    if len(old) > _LONGEST:
        return []
    before, after = re.findall(_TOKEN, old), re.findall(_TOKEN, new)
    if len(before) != len(after):
        return []
    patterns: dict[str | None, None] = {}
    for position, pair in enumerate(zip(before, after, strict=True)):
        if pair[0] != pair[1]:
            context = "".join(before[max(0, position - 8) : position])
            patterns[_pattern(context, *pair, dates)] = None
            if None in patterns or len(patterns) > _MOST_PATTERNS or len(pair[0]) > 200:
                return []
    found = [pattern for pattern in patterns if pattern]
    trial = Tolerance(found)
    masked = {trial.item(Item("", text=text)).digest for text in (old, new)}
    return found if len(masked) == 1 else []
