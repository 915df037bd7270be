"""This module gives its old answer back to a step that was recorded again and says the same.

The two differ in ids, signatures, times and token counts, which would fill a diff with noise.
"""

import re
from collections import defaultdict
from collections.abc import Hashable
from itertools import pairwise

from tracer.matching.drift.tolerance import Tolerance
from tracer.model import jsonio
from tracer.model.exchange import Exchange
from tracer.model.jsonio import Json
from tracer.protocols.edits.responses import with_response_of
from tracer.protocols.steps.step import Step

_RANDOM = re.compile(r"(?i)(?:^|_)id$|signature|encrypted")
_SHORTEST_RANDOM = 8
_URL_SAFE = bytes.maketrans(b"+/", b"-_")


def _said(step: Step) -> tuple[Hashable, list[bytes]]:
    """Return what an answer says, and apart from that the values that are new in each answer."""
    exchange, response, names = step.exchange, step.response, []
    if not (step.codec and step.request and response and step.status == "complete"):
        return (exchange.url, exchange.request, exchange.response_body, exchange.ending), []
    if not step.codec.conversational or step.is_poll:
        return (exchange.url, exchange.response_body), []

    def plain(key: str, value: Json) -> Json:
        if isinstance(value, dict):
            spelt = "arguments" if value.get("args") is not None else None
            return {k: v if k == "args" else plain(k, v) for k, v in value.items() if k != spelt}
        if isinstance(value, list):
            return [plain(key, each) for each in value]
        if isinstance(value, str) and len(value) >= _SHORTEST_RANDOM and _RANDOM.search(key):
            names.append(jsonio.to_bytes(value))
            return ""
        return value

    content = plain("", response.model_dump(include={"id", "model", "choices"}))
    return (step.codec.dialect, step.codec.delivery(step.request), jsonio.canonical(content)), names


def _renamed(step: Step, names: dict[bytes, bytes]) -> Step:
    if not names:
        return step
    pattern, exchange = re.compile(b"|".join(map(re.escape, names))), step.exchange
    url, asked, answered = (
        pattern.sub(lambda found: names[found[0]], data)
        for data in (jsonio.to_bytes(exchange.url), exchange.request_body, exchange.response_body)
    )
    return step.replace(url=url.decode(), request_body=asked, response_body=answered)


def _spellings(new: bytes, old: bytes) -> dict[bytes, bytes]:
    """Map each spelling in which clients echo a signature: either base64, or slashes escaped."""
    escaped = {new.replace(b"/", b"\\/"): old.replace(b"/", b"\\/")}
    return escaped | {new.translate(_URL_SAFE): old.translate(_URL_SAFE), new: old}


def dates_in(step: Step, tolerance: Tolerance) -> list[str]:
    text = step.exchange.request_body.decode(errors="replace")
    return [text[start:end] for start, end, kind in tolerance.find(text) if kind == "clock"]


def overlapping(steps: list[Step]) -> set[str]:
    """Return the uids of calls that must keep their times, as a replay ends them in that order."""
    timed = sorted(
        (step.exchange for step in steps if not step.is_tool), key=lambda it: it.ended_at
    )
    beside = (pair for pair in pairwise(timed) if pair[1].starts_before_end_of(pair[0]))
    return {exchange.uid for pair in beside for exchange in pair}


def steadied(new: list[Step], old: list[Step], crowded: set[str]) -> list[Step]:
    """Return `new` with `old`'s answers wherever they say the same, and their ids from there on.

    The steps whose uids are `crowded` overlapped, and no others will seem to.
    """
    waiting: defaultdict[Hashable, list[tuple[Step, list[bytes]]]] = defaultdict(list)
    for step in old:
        said, names = _said(step)
        waiting[said].append((step, names))
    in_use = {name for step in new for name in _said(step)[1]}
    last: Exchange | None = None
    of_old = {step.exchange.uid for step in old}
    renamed: dict[bytes, bytes] = {}
    steps, tolerance = [], Tolerance([])
    for step in new:
        said, names = _said(step := _renamed(step, renamed))
        # An old id that another step of this run has must not come in a second time.
        ranked = sorted(waiting[said], key=lambda each: each[1] != names)
        fitting = (each for each in ranked if in_use.isdisjoint(set(each[1]) - set(names)))
        if found := next(fitting, None):
            waiting[said].remove(found)
            before, old_names = found
            for name, was in zip(names, old_names, strict=True):
                renamed |= _spellings(name, was) if name != was else {}
            took, step = step.exchange.duration_ms, with_response_of(step, before)
            if step.exchange.uid in crowded:
                step = step.replace(duration_ms=took)
            # A date in the request is read against the step's time, so the two move together.
            elif dates_in(step, tolerance) == dates_in(before, tolerance):
                around, then = step.exchange.surroundings, before.exchange.moment
                around = around and around.replace(zone=then.zone)
                step = step.replace(started_at=then.at, surroundings=around)
        if not step.is_tool:
            own = step.exchange
            is_within = (
                last and last.started_at <= own.started_at and own.starts_before_end_of(last)
            )
            if last and is_within and not {last.uid, own.uid} <= crowded | of_old:
                step = step.replace(started_at=last.ended_at)
            last = step.exchange
        steps.append(step)
    return steps
