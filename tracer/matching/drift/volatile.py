"""Suggesting a `volatile` setting, where a difference looks like something that just varies."""

import re

from tracer.matching.drift.clocks import CLOCK
from tracer.matching.drift.tolerance import Tolerance
from tracer.model.canonical import Item
from tracer.model.prefixes import common_ends

_TOKEN = re.compile(r"[\w./\\~-]+|.", re.ASCII | re.DOTALL)
_MOST_PATTERNS = 3


def _escape(text: str) -> str:
    return re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", text)


def _pattern(context: str, old: str, new: str) -> str | None:
    if re.fullmatch(CLOCK, old.rstrip(".")):
        return None  # A date that is no reading of the clock was changed on purpose.
    head, tail = common_ends(old, new)
    # The part that varies runs from the separator before the change to the one after it.
    start = len(re.sub(r"[A-Za-z0-9]*\Z", "", old[:head]))
    after = re.sub(r"\A[A-Za-z0-9]*", "", old[len(old) - tail :])
    both = [text[start : len(text) - len(after)] for text in (old, new)]
    if all(re.fullmatch(r"\d+(\.\d+)?", text) for text in both):
        varying = r"\d+" if all(text.isdigit() for text in both) else r"[\d.]+"
    elif all(re.search(r"[/\\].*[/\\]", text) for text in (old, new)):
        varying = r"[\w./\\~-]+" if re.search(r"[./\\~]", "".join(both)) else r"[\w-]+"
    elif all(len(text) >= 6 and re.search(r"\d", text) for text in both):
        varying = r"[\w-]+"
    else:
        return None
    # Without the words before it, the pattern would mask every number or word.
    lead = re.search(r"[\w-]+[^\w\n']{0,4}\Z", context[-40:]) if start < 3 else None
    anchor = (lead[0] if lead else "") + old[:start]
    return _escape(anchor) + varying if anchor.strip() else None


def suggest(old: str, new: str) -> list[str]:
    """Patterns under which the two texts would match, or none if a difference looks meant."""
    before, after = _TOKEN.findall(old), _TOKEN.findall(new)
    if len(before) != len(after):
        return []
    patterns: dict[str | None, None] = {}
    for position, pair in enumerate(zip(before, after, strict=True)):
        if pair[0] != pair[1]:
            patterns[_pattern("".join(before[max(0, position - 8) : position]), *pair)] = None
            if None in patterns or len(patterns) > _MOST_PATTERNS or len(pair[0]) > 200:
                return []
    found = [pattern for pattern in patterns if pattern]
    trial = Tolerance(found)
    masked = {trial.item(Item("", text=text)).digest for text in (old, new)}
    return found if len(masked) == 1 else []
