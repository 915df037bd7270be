"""Two sequences of steps side by side: where they part, and whose doing that was."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Literal, NamedTuple

from tracer.matching.differences import Difference, differences, shown_change
from tracer.matching.drift.tolerance import Tolerance
from tracer.matching.keys import model_call_key
from tracer.matching.portable import portable_key
from tracer.matching.text_diff import Piece
from tracer.model import jsonio
from tracer.model.canonical import PORTABLE, Item, Placed, conversation, respelled
from tracer.model.messages import Request, Response
from tracer.model.tools import ToolExchange
from tracer.protocols.decoding.step import Step
from tracer.protocols.parts.common import add

type Cause = Literal["application", "model"]


class Side(NamedTuple):
    number: int
    step: Step
    request: Request
    """With its server-held history filled in."""
    tools: Sequence[ToolExchange] = ()
    """Those that ran after it."""


@dataclass
class Change:
    cause: Cause
    label: str
    words: list[Piece]


@dataclass
class Pair:
    a: int | None
    b: int | None
    summary: tuple[str, str]
    changes: list[Change]


@dataclass
class Totals:
    steps: int
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    unpriced_steps: int
    duration_ms: float | None
    """The time of the model calls, summed."""


@dataclass
class Comparison:
    pairs: list[Pair]
    totals: tuple[Totals, Totals]

    @property
    def divergence(self) -> Pair | None:
        return next((pair for pair in self.pairs if pair.changes), None)

    @property
    def verdict(self) -> str:
        if (pair := self.divergence) is None:
            return "No difference."
        first = pair.changes[0]
        why = "it answered the same request otherwise" if first.cause == "model" else first.label
        return f"First divergence at step {pair.a or pair.b}, caused by the {first.cause}: {why}."


def _answer(side: Side) -> list[Placed]:
    response = side.step.response or Response()
    ending = response.status if response.status != "complete" else response.finish_reason
    items = conversation([response.message], PORTABLE)
    if ending and ending not in ("stop", "tool_calls"):
        items.append(Placed(Item("ending", text=ending)))
    return items


def _ran(side: Side) -> list[Placed]:
    """What each recorded tool gave, in an order that does not depend on which was quicker."""
    ran = []
    for tool in side.tools:
        call = Item("call", tool.name or tool.method, jsonio.canonical(tool.arguments))
        ran.append(Placed(Item("result", text=respelled(tool.error or tool.text or "")), "", call))
    return sorted(
        ran, key=lambda placed: (placed.call.name, placed.call.text) if placed.call else ()
    )


def _summary(side: Side | None) -> str:
    items = [placed.item for placed in _answer(side)] if side else []
    calls = [item.name for item in items if item.kind == "call"]
    return ", ".join(calls) or " ".join(" ".join(item.text[:80] for item in items).split())


def _asked(side: Side, same_protocol: bool) -> list[Placed]:
    """Signatures and other such fields of the history differ in any two runs, and are left out."""
    assert side.step.codec
    if not same_protocol:
        return portable_key(side.step.codec, side.request).items
    settings = model_call_key(
        side.step, side.step.codec, side.request.model_copy(update={"messages": []})
    )
    return settings.items + conversation(side.request.messages, PORTABLE)


def _aligned(a: list[Side], b: list[Side]) -> Iterator[tuple[Side | None, Side | None]]:
    def shape(side: Side) -> tuple[str, ...]:
        return tuple(
            f"{p.item.name} {p.item.text}" if p.item.kind != "assistant" else ""
            for p in _answer(side)
        )

    matcher = SequenceMatcher(None, [*map(shape, a)], [*map(shape, b)], autojunk=False)
    for _, i, j, k, m in matcher.get_opcodes():
        yield from zip_longest(a[i:j], b[k:m])


class _Reporter:
    """A history repeats each earlier difference, which is reported only where it first shows."""

    def __init__(self, tolerance: Tolerance, *sides: list[Side]) -> None:
        self._requests = [
            [[p.item.digest for p in _asked(s, False)] for s in side] for side in sides
        ]
        self._tolerance = tolerance
        self._seen: tuple[set[bytes], set[bytes]] = (set(), set())

    def changes(self, a: Side | None, b: Side | None) -> list[Change]:
        if a and b:
            same = a.step.protocol == b.step.protocol
            asked = self._fresh("application", a, b, differences(_asked(a, same), _asked(b, same)))
            said = self._fresh("model", a, b, differences(_answer(a), _answer(b)), repeats=True)
            ran = [] if said else self._fresh("application", a, b, differences(_ran(a), _ran(b)))
            return asked + said + ran
        only = a or b
        assert only
        self._seen[a is None].update(
            p.item.digest
            for p in _asked(only, False) + _answer(only)
            if p.item.kind in ("call", "result", "assistant")
        )
        words: list[Piece] = [("removed" if a else "added", _summary(only))]
        # Where the other side asked the same, it was the model that chose this detour.
        request = [placed.item.digest for placed in _asked(only, False)]
        cause: Cause = "model" if request in self._requests[b is None] else "application"
        return [Change(cause, f"a step that only {'A' if a else 'B'} has", words)]

    def _fresh(
        self, cause: Cause, a: Side, b: Side, found: Iterator[Difference], repeats: bool = False
    ) -> list[Change]:
        changes = []
        for old, new in found:
            if old and new:
                then, now = a.step.exchange.moment, b.step.exchange.moment
                new = self._tolerance.aligned(old, then, new, now)
                if old.item.digest == new.item.digest:
                    continue
            sides = [
                (seen, side.item.digest)
                for seen, side in zip(self._seen, (old, new), strict=True)
                if side
            ]
            if repeats or not all(digest in seen for seen, digest in sides):
                changes.append(Change(cause, *shown_change(old, new)))
            for seen, digest in sides:
                seen.add(digest)
        return changes


def _totals(sides: list[Side], cost_of: Callable[[Step], float | None]) -> Totals:
    steps = [side.step for side in sides]
    usages = [step.usage for step in steps]
    costs = [cost_of(step) for step in steps if step.status != "failed"]
    known = [cost for cost in costs if cost is not None]
    return Totals(
        len(steps),
        add(*(usage.input_tokens for usage in usages)),
        add(*(usage.output_tokens for usage in usages)),
        sum(known) if known else None,
        len(costs) - len(known),
        sum(step.exchange.duration_ms or 0 for step in steps) or None,
    )


def compare(
    a: list[Side], b: list[Side], tolerance: Tolerance, cost_of: Callable[[Step], float | None]
) -> Comparison:
    reporter = _Reporter(tolerance, a, b)
    pairs = [
        Pair(
            old.number if old else None,
            new.number if new else None,
            (_summary(old), _summary(new)),
            reporter.changes(old, new),
        )
        for old, new in _aligned(a, b)
    ]
    return Comparison(pairs, (_totals(a, cost_of), _totals(b, cost_of)))
