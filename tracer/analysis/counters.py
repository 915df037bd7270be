"""This module finds a loop whose calls differ only in a counter, and get nowhere.

A batch also counts up, and may get "ok" each time. So the counter's name, or a result that has
nothing to say, must show that the calls are tries at one thing.

With a name such as `attempt` or `page`, it takes three equal results in a row. For any other number
it takes ten results that are empty, pending or failed.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from tracer.analysis.failures import looks_failed
from tracer.model import jsonio
from tracer.model.canonical import respelled
from tracer.model.jsonio import Json
from tracer.model.secret_names import words_of

LIKENESS = "only a counter changed and the same result"
_SHORTEST_NAMED, _SHORTEST_UNNAMED = 3, 10
_NUMBER = re.compile(r"(\d{1,18})")
_TRIES = frozenset({"attempt", "attempts", "iteration", "poll", "retries", "retry", "tries", "try"})
_COUNTERS = _TRIES | {"count", "counter", "cursor", "offset", "page", "round", "skip", "start"}
_FILLERS = frozenset({"index", "no", "num", "number"})
_DONE = re.compile(r"(?i)\W*((status|result)\W+)?((ok|done|success|true|null|none)\W*)*")
_WAITING = re.compile(
    r"(?i)\W*((status|state)\W+)?(still )?"
    r"(pending|running|queued|waiting|in.progress|not.(ready|found)|no \w+|nothing)\b"
)


class Answered(NamedTuple):
    step: int
    arguments: str
    result: str


def _holds_nothing(value: Json) -> bool:
    if not isinstance(value, dict):
        return isinstance(value, list) and not value
    inner = [child for child in value.values() if isinstance(child, list | dict)]
    return bool(inner) and all(map(_holds_nothing, inner))


def _is_fruitless(result: str) -> bool:
    is_empty = len(result) < 400 and _holds_nothing(jsonio.loads_or_none(result))
    return is_empty or bool(_WAITING.match(result[:400])) or looks_failed(result)


def _counter(earlier: list[str], later: list[str]) -> int | None:
    """Return the position of the one number that has grown, among the pieces of two arguments."""
    if len(earlier) != len(later):
        return None
    changed = [n for n, piece in enumerate(earlier) if piece != later[n]]
    if len(changed) != 1 or changed[0] % 2 == 0:
        return None
    return changed[0] if int(earlier[changed[0]]) < int(later[changed[0]]) else None


def _without_echo(result: str, count: str) -> str:
    return re.sub(rf"(?<![\d.]){count}(?!\d|\.\d| ?%)", "", result)


def counted_loop(calls: Iterable[Answered]) -> list[Answered]:
    """Return the loop that one tool's calls end in, if any. They come, lazily, the latest first."""
    calls = iter(calls)
    if (latest := next(calls, None)) is None:
        return []
    loop, pieces = [latest], _NUMBER.split(respelled(latest.arguments))
    position, name, is_fruitless = None, "", _is_fruitless(latest.result)
    for call in calls:
        earlier = _NUMBER.split(respelled(call.arguments))
        if (found := _counter(earlier, pieces)) is None or position not in (None, found):
            break
        words = [word for word in words_of(pieces[found - 1][-60:]) if word not in _FILLERS]
        position, name = found, words[-1] if words else ""
        if not (is_fruitless or (name in _COUNTERS and not _DONE.fullmatch(latest.result[:60]))):
            break
        if call.result != loop[-1].result:
            was = _without_echo(call.result, earlier[found])
            may_echo = is_fruitless or name in _TRIES
            if not (may_echo and was == _without_echo(loop[-1].result, pieces[found])):
                break
        loop.append(call)
        pieces = earlier
    shortest = _SHORTEST_NAMED if name in _COUNTERS else _SHORTEST_UNNAMED
    # The calls of one step were made before any of their results was read.
    return loop[::-1] if len({call.step for call in loop}) >= shortest else []
