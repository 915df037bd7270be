"""Behaviour is what a model did, apart from wording: its tools, their arguments and its finish.

`behaviour_changes` is the one comparison behind an update's review, `diff`, `rerun` and `bisect`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import NamedTuple

from tracer.analysis.figures import count
from tracer.analysis.renamings import Renamings
from tracer.matching.text_diff import shorten
from tracer.model import jsonio
from tracer.model.canonical import Item, Placed, digest_of
from tracer.model.jsonio import Json
from tracer.model.messages import Request, Response, ToolCall
from tracer.model.prefixes import common_prefix
from tracer.model.tools import ToolExchange
from tracer.protocols.steps.step import Step

_ABSENT = object()
_LONGEST_VALUE = 60
_LONGEST_CHAIN = 8


@dataclass(eq=False)
class Turn:
    """A turn is a model call among those of its source."""

    number: int
    step: Step
    request: Request
    """The request has its server-held history filled in."""
    tools: Sequence[ToolExchange] = ()
    """These tools ran after the model call."""
    outside: Sequence[Step] = ()
    """These calls went to outside hosts after it, or for the first turn also before it."""


class Shift(NamedTuple):
    """A shift is one change of behaviour."""

    step: int
    what: str
    old: str
    new: str

    def __str__(self) -> str:
        return f"{self.what} {self.old} → {self.new}"


class _Act(NamedTuple):
    turn: Turn
    calls: list[ToolCall]
    """The calls are sorted, since those of one answer have no order."""
    ending: str

    @property
    def names(self) -> str:
        return " + ".join(call.name for call in self.calls)


def _act(turn: Turn, renamings: Renamings | None) -> _Act:
    def place(call: ToolCall) -> tuple[str, str]:
        given = Item("call", text=jsonio.canonical(call.args or call.arguments))
        return call.name, renamings.shape(given) if renamings else given.text

    response = turn.step.response or Response()
    calls = [part for part in response.message.parts if isinstance(part, ToolCall)]
    calls.sort(key=place)
    reason = "refusal" if response.message.refusal else response.finish_reason
    ending = turn.step.status if turn.step.status != "complete" else reason
    return _Act(turn, calls, "stop" if ending in (None, "tool_calls") else str(ending))


def _conversations(turns: Sequence[Turn], renamings: Renamings | None) -> dict[bytes, list[_Act]]:
    """Group turns by their first question, as agents interleave. Leave out retried attempts."""
    found: dict[bytes, list[_Act]] = {}
    for turn in turns:
        if turn.step.codec and turn.step.codec.conversational:
            opening = next((m.text for m in turn.request.messages if m.role == "user"), "")
            acts = found.setdefault(digest_of(opening), [])
            last = acts[-1].turn if acts else None
            unanswered = last and last.step.status != "complete"
            if last and unanswered and len(last.request.messages) == len(turn.request.messages):
                acts.pop()
            acts.append(_act(turn, renamings))
    return found


def _paired(
    old: Sequence[Turn], new: Sequence[Turn], renamings: Renamings | None, spare: bool
) -> Iterator[tuple[list[_Act], list[_Act]]]:
    before, after = _conversations(old, renamings), _conversations(new, renamings)
    yield from ((before[key], acts) for key, acts in after.items() if key in before)
    gone = [acts for key, acts in before.items() if key not in after]
    come = [acts for key, acts in after.items() if key not in before]
    yield from zip_longest(gone[: len(come)] if spare else gone, come, fillvalue=[])


def _chains(old: list[str], new: list[str]) -> Iterator[str]:
    """Yield both chains of tools as text. Of long ones, show the stretch where the two part."""
    start = 0
    if max(len(old), len(new)) > _LONGEST_CHAIN:
        start = max(0, common_prefix(old, new) - 1)
    for names in (old, new):
        shown, more = names[start : start + _LONGEST_CHAIN], len(names) - start - _LONGEST_CHAIN
        pieces = ["…"] * bool(start) + shown + [f"… {more} more"] * (more > 0)
        yield ", ".join(pieces) or "none"


def _leaves(path: str, old: Json, new: Json) -> Iterator[tuple[str, Json, Json]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            inner = f"{path}.{key}" if path else key
            yield from _leaves(inner, old.get(key, _ABSENT), new.get(key, _ABSENT))
    else:
        yield path or "arguments", old, new


def excerpts(old: str, new: str) -> Iterator[str]:
    head = common_prefix(old, new)
    skip = head - 20 if head > _LONGEST_VALUE - 20 else 0
    return (shorten("…" * bool(skip) + text[skip:], _LONGEST_VALUE) for text in (old, new))


def _arguments(old: _Act, new: _Act, renamings: Renamings | None) -> Iterator[Shift]:
    then, now = (act.turn.step.exchange.moment for act in (old, new))
    for calls in zip(old.calls, new.calls, strict=True):
        given = [call.arguments if call.args is None else call.args for call in calls]
        for path, *values in _leaves("", *given):
            was, value = ("absent" if v is _ABSENT else jsonio.canonical(v) for v in values)
            before, after = (Placed(Item("call", text=text)) for text in (was, value))
            if was != value and renamings:
                after = renamings.aligned(before, then, after, now)
            if after.item.text != was:
                yield Shift(new.turn.number, f"{calls[0].name}: {path}", *excerpts(was, value))


def _within(old: list[_Act], new: list[_Act], renamings: Renamings | None) -> Iterator[Shift]:
    before, after = ([act for act in acts if act.calls] for acts in (old, new))
    was, now = ([act.names for act in acts] for acts in (before, after))
    last = (new or old)[-1].turn.number
    blocks = [(0, 0, len(was))]
    if was != now:
        parted = after[common_prefix(was, now) :]
        yield Shift(parted[0].turn.number if parted else last, "tools:", *_chains(was, now))
        blocks = [*SequenceMatcher(None, was, now, autojunk=False).get_matching_blocks()]
    for i, j, size in blocks:
        for n in range(size):
            yield from _arguments(before[i + n], after[j + n], renamings)
    ended, ends = ([act for act in acts if act.ending != "stop"] for acts in (old, new))
    for one, other in zip_longest(ended, ends):
        endings = [act.ending if act else "stop" for act in (one, other)]
        if endings[0] != endings[1]:
            yield Shift(other.turn.number if other else last, "finish:", *endings)
    if was == now and len(old) != len(new):
        yield Shift(last, "length:", count(len(old), "step"), count(len(new), "step"))


def behaviour_changes(
    old: Sequence[Turn],
    new: Sequence[Turn],
    renamings: Renamings | None = None,
    spare: bool = False,
) -> list[Shift]:
    """List the changes. With `renamings`, arguments may drift. With `spare`, `old` may hold
    conversations that are none of this run's."""
    pairs = _paired(old, new, renamings, spare)
    shifts = (shift for pair in pairs for shift in _within(*pair, renamings))
    return sorted(shifts, key=lambda shift: shift.step)
