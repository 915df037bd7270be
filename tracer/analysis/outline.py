"""An outline tells a run in one short line for each step, and folds the steps that repeat."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tracer.analysis import captions, findings
from tracer.matching.text_diff import brief
from tracer.model.runs import Run, RunStep, ToolUse

_MOST_CALLS = 3
_LONGEST_CYCLE = 4
_FEWEST_ROUNDS = 4
_NUMBER = re.compile(r"\d+")


class Line(NamedTuple):
    first: int
    last: int
    id: str | None
    """The id is that of the step's exchange, and is None where the line folds several steps."""
    text: str


def _use(use: ToolUse, width: int) -> str:
    call = brief(findings.called(use.name, use.call.arguments), 130)
    if use.result is None:
        return f"{call} ← no result"
    return f"{call} ← {'error: ' * use.is_error}{brief(use.result, width)}"


def _text(step: RunStep, width: int) -> str:
    uses = [_use(use, width) for use in step.tool_calls[:_MOST_CALLS]]
    if (more := len(step.tool_calls) - _MOST_CALLS) > 0:
        uses.append(f"and {more} more")
    answer = captions.as_read(step.answer)
    said = "; ".join(uses) or brief(step.error or answer.text or answer.refusal or "", 2 * width)
    marks = [step.relation, step.status if step.status != "complete" else None]
    return " ".join([*(f"[{mark}]" for mark in marks if mark), said])


def _whole(step: RunStep) -> str:
    """Return all that a step did. Two steps fold only if this is the same, numbers aside."""
    uses = [(use.name, use.call.arguments, use.result, use.is_error) for use in step.tool_calls]
    return repr((step.status, step.error, uses or step.answer.text))


def _rounds(shapes: Sequence[object], start: int, length: int) -> int:
    cycle, rounds = shapes[start : start + length], 1
    while shapes[start + rounds * length : start + (rounds + 1) * length] == cycle:
        rounds += 1
    return rounds


def outline(run: Run, chosen: range, width: int) -> Iterator[Line]:
    """Yield the lines of the chosen steps. Each result is cut to `width` characters."""
    steps = [(number, step) for number, step in enumerate(run.steps, 1) if number in chosen]
    wholes = [_whole(step) for _, step in steps]
    shapes = [_NUMBER.sub("0", whole) for whole in wholes]
    at = 0
    while at < len(steps):
        cycles = ((n, _rounds(shapes, at, n)) for n in range(1, _LONGEST_CYCLE + 1))
        length, rounds = next((each for each in cycles if each[1] >= _FEWEST_ROUNDS), (1, 1))
        for number, step in steps[at : at + length]:
            yield Line(number, number, step.id, _text(step, width))
        end = at + length * rounds
        if rounds > 1:
            is_exact = wholes[at:end] == wholes[at : at + length] * rounds
            what = "the same" if length == 1 else f"those {length} steps"
            how = f"{what}, {rounds - 1} more times{'' if is_exact else ', with other numbers'}"
            yield Line(steps[at + length][0], steps[end - 1][0], None, how)
        at = end
