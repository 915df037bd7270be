"""This module finds which of the model's tool calls made a call to an outside host."""

import re
from collections.abc import Sequence
from urllib.parse import unquote_plus

from tracer.protocols.steps.step import Step

_WORD = re.compile(r"[^\W_]+")
_MOST_READ = 20_000


def _words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in _WORD.findall(text[:_MOST_READ].lower())}


def caller_of(outside: Step, waiting: Sequence[tuple[str, str, int]]) -> int:
    """Return the position of the likeliest of the waiting tool calls.

    Each is a name, its arguments and how many outside calls it has made so far. Nothing on the wire
    names the caller, so it is the one whose words the request repeats most.
    """
    body = outside.exchange.request.head[:_MOST_READ].decode(errors="replace")
    said = _words(unquote_plus(f"{outside.exchange.url.partition('://')[2]} {body}"))

    def fit(position: int) -> tuple[int, int, int]:
        name, arguments, made = waiting[position]
        return len(said & _words(f"{name} {arguments}")), -made, -position

    return max(range(len(waiting)), key=fit)
