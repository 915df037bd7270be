"""This module finds tools that gave another result for the same arguments, never mere wording."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from tracer.analysis.behaviour import Shift, excerpts
from tracer.analysis.renamings import Renamings
from tracer.matching.library import Library
from tracer.model import jsonio
from tracer.model.canonical import PORTABLE, Item, Placed, conversation, respelled
from tracer.model.exchange import Moment


class _Result(NamedTuple):
    step: int
    """The result follows the step with this number."""
    item: Item
    moment: Moment
    is_error: bool
    protocol: str | None
    """Only some protocols have a flag for an error, so it is compared only within one."""


def _results(library: Library, renamings: Renamings) -> dict[tuple[str, Hashable], list[_Result]]:
    """Group the results by tool, by whether Tracer recorded the call itself, and by arguments."""

    def meaning(call: Item) -> Hashable:
        return renamings.tolerance.item(call).digest, renamings.shared_in(call)

    found: dict[tuple[str, Hashable], list[_Result]] = defaultdict(list)
    number = 0
    for entry in library.entries:
        moment, protocol = entry.step.exchange.moment, entry.step.protocol
        if (tool := entry.step.tool) and not tool.is_routine:
            sent = tool.arguments if tool.name else tool.params
            asked = Item("call", text=jsonio.canonical(sent))
            given = Item("result", text=tool.error or tool.text or "")
            key = tool.name or tool.method, (True, meaning(asked))
            found[key].append(_Result(number, given, moment, bool(tool.error), protocol))
        elif entry.request and entry.number:
            messages = entry.request.messages
            last = max((n for n, m in enumerate(messages) if m.role == "assistant"), default=0)
            results = (result for message in messages[last:] for result in message.tool_results)
            errors = {(r.call_id, respelled(r.text)) for r in results if r.is_error}
            for placed in conversation(messages[last:], PORTABLE):
                if placed.item.kind == "result" and (call := placed.call):
                    key = call.name, (False, meaning(call))
                    given = Item("result", text=placed.item.text)
                    is_error = (placed.item.call_id, given.text) in errors
                    found[key].append(_Result(number, given, moment, is_error, protocol))
            number += 1
    return found


def _change(was: _Result, now: _Result, renamings: Renamings) -> tuple[str, ...] | None:
    """Return what changed of a result, with its old and its new value."""
    drifted = renamings.aligned(Placed(was.item), was.moment, Placed(now.item), now.moment)
    if drifted.item.text != was.item.text:
        texts = (" ".join(each.text.split()) for each in (was.item, drifted.item))
        return "result", *excerpts(*texts)
    if was.is_error != now.is_error and was.protocol == now.protocol:
        return "is_error", jsonio.dumps(was.is_error), jsonio.dumps(now.is_error)
    return None


def result_changes(
    old: Library, new: Library, renamings: Renamings, volatile: list[str]
) -> Iterator[Shift]:
    """Yield the changed results. Tools that match a pattern in `volatile` may change freely."""
    before, after, told = _results(old, renamings), _results(new, renamings), set()
    for key, results in after.items():
        name = key[0]
        if any(fnmatchcase(name, pattern) for pattern in volatile):
            continue
        for was, now in zip(before.get(key, []), results, strict=False):
            if (now.step, name) not in told and (change := _change(was, now, renamings)):
                told.add((now.step, name))
                what, *values = change
                yield Shift(max(now.step, 1), f"{name}: {what}", *values)
