"""This module finds tools that gave another result for the same arguments, never mere wording."""

from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from tracer.analysis.behaviour import Shift, excerpts
from tracer.matching.drift.tolerance import Tolerance
from tracer.matching.library import Library
from tracer.model import jsonio
from tracer.model.canonical import PORTABLE, Item, Placed, conversation
from tracer.model.exchange import Moment


class _Result(NamedTuple):
    step: int
    """The result follows the step with this number."""
    item: Item
    moment: Moment


def _results(
    library: Library, tolerance: Tolerance
) -> dict[tuple[bool, str, bytes], list[_Result]]:
    """Group the results by whether Tracer recorded the call itself, by tool, and by arguments."""
    found, number = defaultdict(list), 0
    for entry in library.entries:
        moment = entry.step.exchange.moment
        if (tool := entry.step.tool) and not tool.is_routine:
            sent = tool.arguments if tool.name else tool.params
            asked = Item("call", text=jsonio.canonical(sent))
            given = Item("result", text=tool.error or tool.text or "")
            key = True, tool.name or tool.method, tolerance.item(asked).digest
            found[key].append(_Result(number, given, moment))
        elif entry.request and entry.number:
            messages = entry.request.messages
            last = max((n for n, m in enumerate(messages) if m.role == "assistant"), default=0)
            for placed in conversation(messages[last:], PORTABLE):
                if placed.item.kind == "result" and (call := placed.call):
                    key = False, call.name, tolerance.item(call).digest
                    given = Item("result", text=placed.item.text)
                    found[key].append(_Result(number, given, moment))
            number += 1
    return found


def result_changes(old: Library, new: Library, volatile: list[str]) -> Iterator[Shift]:
    """Yield the changed results. Tools that match a pattern in `volatile` may change freely."""
    tolerance, told = old.tolerance, set()
    before, after = _results(old, tolerance), _results(new, tolerance)
    for key, results in after.items():
        name = key[1]
        if any(fnmatchcase(name, pattern) for pattern in volatile):
            continue
        for was, now in zip(before.get(key, []), results, strict=False):
            drifted = tolerance.aligned(Placed(was.item), was.moment, Placed(now.item), now.moment)
            if drifted.item.text != was.item.text and (now.step, name) not in told:
                told.add((now.step, name))
                texts = (" ".join(each.text.split()) for each in (was.item, drifted.item))
                yield Shift(max(now.step, 1), f"{name}: result", *excerpts(*texts))
