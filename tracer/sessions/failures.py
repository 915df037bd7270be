"""This module finds failed steps, which an agent may hide from its test by falling back."""

import re
from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

from tracer.matching.routes import call_name
from tracer.protocols.steps.step import Step
from tracer.replay.live import failure_of


class Failed(NamedTuple):
    step: Step
    place: str
    cause: str

    def __str__(self) -> str:
        return f"{self.place} {self.cause}"


def _asked(step: Step) -> Hashable:
    """Return what a retry shares. A model may retry a failed tool with other arguments."""
    tool, exchange = step.tool, step.exchange
    return exchange.url, f"{tool.method} {tool.name}" if tool else exchange.request


def failures(steps: list[Step], overcome_too: bool = False) -> list[Failed]:
    """Return the failures that no retry overcame, each once, or every one with `overcome_too`."""
    causes = [*map(failure_of, steps)]
    if not any(causes):
        return []
    last = {_asked(step): position for position, step in enumerate(steps)}
    found, number = [], 0
    for position, (step, cause) in enumerate(zip(steps, causes, strict=True)):
        number += step.is_numbered
        if cause and (overcome_too or last[_asked(step)] == position):
            place = step.tool or call_name(step)
            found.append(Failed(step, f"step {number}" if step.is_numbered else str(place), cause))
    return found


def _address(step: Step) -> str:
    """Return a step's URL without its port, since a test's own server has a new one in each run."""
    return re.sub(r"^(\w+://[^/]*):\d+", r"\1", step.exchange.url)


def _could_replace(failed: Step, old: Step) -> bool:
    if failed.is_outside or old.is_outside:
        return _address(failed).partition("?")[0] == _address(old).partition("?")[0]
    if not (failed.tool and old.tool):
        return not (failed.tool or old.tool)
    # If a server cannot be started, none of its tools is called.
    is_alike = failed.tool.is_routine or failed.tool.name == old.tool.name
    return is_alike and _address(failed) == _address(old)


def in_place_of_answers(old: list[Step], dropped: list[Step], new: list[Step]) -> list[Failed]:
    """Return the new failures that would cost a file an answer. `dropped` are some of `old`."""
    if not (failed := failures(new)):
        return []
    answered = [step for step in dropped if not failure_of(step)]
    known = Counter((_address(each.step), each.cause) for each in failures(old))
    found = []
    for each in failed:
        known[kind := (_address(each.step), each.cause)] -= 1
        if known[kind] < 0 and any(_could_replace(each.step, step) for step in answered):
            found.append(each)
    return found
