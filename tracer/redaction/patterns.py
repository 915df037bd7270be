"""A user's regular expressions are run here so that a slow one cannot hold up the traffic."""

import logging
import re
import time

from tracer.redaction.escapes import Span

log = logging.getLogger(__name__)

# Seconds. A scan has time for its length, and beyond that draws on a reserve that slowly refills.
_FOR_A_TEXT, _FOR_A_CHARACTER = 0.002, 1e-6
_RESERVE, _REFILL = 0.5, 0.1
_OPENING_RUN = re.compile(
    r"(?P<flags>\(\?[aims]+\))?(?P<groups>(?:\((?:\?:|\?P<\w+>)?)*)"
    r"(?P<set>\[\^?(?:[^\\\[\]]|\\.)+\]|\\[wdS]|\.)(?:\+|\{[1-9]\d*,\})"
)
_GROUPS_MATTER = re.compile(r"\||\)[?*{]|\\[1-9]|\(\?P=")


def _quickened(pattern: str) -> str:
    """Return an equal pattern that, if `[a-z]+@` fails at a run's start, tries no further in."""
    run = _OPENING_RUN.match(pattern)
    if not run or (run["groups"] and _GROUPS_MATTER.search(pattern)):
        return pattern
    at = run.start("groups")
    return rf"{pattern[:at]}(?:\G|(?<!{run['set']})){pattern[at:]}"


class TimedPattern:
    """A pattern has a time limit. `consequence` tells the user what becomes of a text past it."""

    def __init__(self, pattern: str, consequence: str) -> None:
        import regex  # Slow to import, and most runs have no pattern.

        self._pattern, self._consequence = pattern, consequence
        self._compiled = regex.compile(_quickened(pattern))
        self._reserve, self._counted = _RESERVE, time.monotonic()
        self._too_slow: set[int] = set()
        """Texts that took too long are remembered, since an agent resends them at each step."""

    def spans(self, text: str) -> list[Span] | None:
        """Return where the pattern matches, or None if the time ran out."""
        if self._too_slow and hash(text) in self._too_slow:
            return None
        began, own = time.monotonic(), _FOR_A_TEXT + _FOR_A_CHARACTER * len(text)
        reserve = min(_RESERVE, self._reserve + _REFILL * (began - self._counted))
        try:
            # The timeout counts the CPU time of the whole process, so other threads must wait.
            matches = self._compiled.finditer(text, concurrent=False, timeout=own + reserve)
            return [match.span() for match in matches if match.end() > match.start()]
        except (TimeoutError, MemoryError):
            if not self._too_slow:
                log.warning(
                    "The pattern '%s' was too slow on a text of %d characters, so %s. "
                    "Give its repeats a limit, as in {1,64}.",
                    *(self._pattern, len(text), self._consequence),
                )
            self._too_slow.add(hash(text))
            return None
        finally:
            self._counted = time.monotonic()
            self._reserve = max(0, reserve - max(0, self._counted - began - own))
