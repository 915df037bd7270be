"""A comparison shows where two sequences of steps part, and whose doing that was."""

import hashlib
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import starmap, zip_longest
from typing import Any, Literal

from tracer.analysis.behaviour import Shift, Turn, behaviour_changes
from tracer.analysis.causes import caller_of
from tracer.analysis.cost import Cost
from tracer.matching.accepter import undescribed
from tracer.matching.differences import OUTSIDE, Difference, differences, shown_change
from tracer.matching.drift.tolerance import Tolerance
from tracer.matching.keys import Key, model_call_key, plain_key
from tracer.matching.portable import portable_key
from tracer.matching.routes import call_name
from tracer.matching.text_diff import Piece
from tracer.model import jsonio
from tracer.model.canonical import PORTABLE, Conversations, Item, Placed, conversation, respelled
from tracer.model.identity import ByIdentity
from tracer.model.messages import Response
from tracer.protocols.parts.common import add
from tracer.protocols.steps.step import Step

type Cause = Literal["application", "model"]

_LONG_HISTORY = 64


@dataclass
class Change:
    cause: Cause
    label: str
    words: list[Piece]

    @property
    def texts(self) -> tuple[str, str]:
        old, new = (
            "".join(t for kind, t in self.words if kind != other) for other in ("added", "removed")
        )
        return old, new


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
    uncounted_steps: int
    cost: float | None
    unpriced_steps: int
    duration_ms: float | None
    """The duration is the sum of the times of the model calls."""

    def __add__(self, other: "Totals") -> "Totals":
        both = ((name, (own, getattr(other, name))) for name, own in vars(self).items())
        sums: dict[str, Any] = {
            name: None if pair == (None, None) else sum(filter(None, pair)) for name, pair in both
        }
        return Totals(**sums)


@dataclass
class Comparison:
    pairs: list[Pair]
    totals: tuple[Totals, Totals]
    behaviour: list[Shift]

    @property
    def divergence(self) -> Pair | None:
        return next((pair for pair in self.pairs if pair.changes), None)

    @property
    def beyond_wording(self) -> str | None:
        """Say what has changed in the requests, other than what they say in words."""
        for change in (change for pair in self.pairs for change in pair.changes):
            if change.label.startswith(OUTSIDE):
                return "outside calls changed"
            if change.label.startswith("definition of the tool"):
                old, new = (
                    undescribed(jsonio.loads_or_none(text) or text) for text in change.texts
                )
                if old != new:
                    return "tools changed"
            elif change.label.startswith(("model", "protocol", "parameter", "header", "query")):
                return "settings changed"
        return None

    @property
    def verdict(self) -> str:
        if (pair := self.divergence) is None:
            return "No difference."
        first = pair.changes[0]
        why = "it answered the same request otherwise" if first.cause == "model" else first.label
        return f"First divergence at step {pair.a or pair.b}, caused by the {first.cause}: {why}."


def _answer(side: Turn) -> list[Placed]:
    response = side.step.response or Response()
    ending = response.status if response.status != "complete" else response.finish_reason
    items = conversation([response.message], PORTABLE)
    if ending and ending not in ("stop", "tool_calls"):
        items.append(Placed(Item("ending", text=ending)))
    return items


def _ran(side: Turn) -> list[Placed]:
    """Return what each recorded tool gave, in an order that does not depend on its speed."""
    ran = []
    for tool in side.tools:
        call = Item("call", tool.name or tool.method, jsonio.canonical(tool.arguments))
        ran.append(Placed(Item("result", text=respelled(tool.error or tool.text or "")), "", call))
    ran.sort(key=lambda each: (each.call.name, each.call.text) if each.call else ())
    return ran + sorted(_outside(side), key=lambda each: (each.item.name, each.item.text))


def _outside(side: Turn) -> Iterator[Placed]:
    """Yield each outside call with its status, named for the tool call that made it."""
    waiting = side.step.response.tool_calls if side.step.response else []
    made: Counter[int] = Counter()
    for step in side.outside:
        name, exchange = call_name(step), step.exchange
        if waiting and exchange.started_at >= side.step.exchange.started_at:
            calls = [(call.name, call.arguments, made[n]) for n, call in enumerate(waiting)]
            made[position := caller_of(step, calls)] += 1
            name = f"of {waiting[position].name}: {name}"
        sent = [f"{p.item.name}={p.item.text}".lstrip("=") for p in plain_key(step).items[1:]]
        text = " ".join([*filter(None, sent), f"→ {exchange.http_status}"])
        yield Placed(Item("outside", name, text))


def _summary(side: Turn | None) -> str:
    items = [placed.item for placed in _answer(side)] if side else []
    calls = [item.name for item in items if item.kind == "call"]
    return ", ".join(calls) or " ".join(" ".join(item.text[:80] for item in items).split())


def _settings(side: Turn, same_protocol: bool) -> list[Placed]:
    step, bare = side.step, side.request.replace(messages=[])
    assert step.codec
    if same_protocol:
        return model_call_key(step, step.codec, bare).items
    return portable_key(step.codec, bare).items


def _opening(history: list[Placed]) -> int:
    return next((n for n, placed in enumerate(history) if placed.item.kind != "system"), 0)


def _shape(side: Turn) -> tuple[str, ...]:
    return tuple(
        f"{p.item.name} {p.item.text}" if p.item.kind != "assistant" else "" for p in _answer(side)
    )


class _Reporter:
    """A reporter tells each difference only where it first shows, though histories repeat it."""

    def __init__(self, tolerance: Tolerance) -> None:
        self._tolerance = tolerance
        self._seen: tuple[set[bytes], set[bytes]] = (set(), set())
        self._cause: Cause = "application"
        """A step that only one side has is put down to this, the cause of the latest change."""
        self._places: dict[Turn, Conversations] = {}
        self._masked = ByIdentity[Placed, bytes](lambda each: tolerance.mask(Key([each])).digest)
        self._compared: list[list[Placed]] = [[], []]
        """These are the histories of the latest pair, less their system prompts."""

    def _history(self, side: Turn) -> list[Placed]:
        """Return a turn's history, less fields such as signatures that differ in any two runs."""
        return self._places[side](side.request.messages, PORTABLE)

    def _asked(self, side: Turn, same_protocol: bool) -> list[Placed]:
        return _settings(side, same_protocol) + self._history(side)

    def _newly_asked(self, a: Turn, b: Turn) -> Iterator[Difference]:
        """Compare two requests, but skip a long history that both share with the latest pair."""
        same, before = a.step.protocol == b.step.protocol, self._compared
        histories = [self._history(side) for side in (a, b)]
        self._compared = [history[_opening(history) :] for history in histories]
        pairs = zip(before, self._compared, strict=True)
        go_on = all(len(old) >= _LONG_HISTORY and new[: len(old)] == old for old, new in pairs)
        sides = zip((a, b), histories, self._compared, before, strict=True)
        old, new = (
            _settings(side, same) + history[: _opening(history)] + rest[len(done) * go_on :]
            for side, history, rest, done in sides
        )
        return differences(old, new)

    def _outline(self, side: Turn) -> bytes:
        settings = self._tolerance.mask(Key(_settings(side, False))).digest
        history = self._masked.each(self._history(side))
        return hashlib.sha256(b"".join([settings, *history])).digest()

    def _ask_the_same(self, a: Turn, b: Turn) -> bool:
        same = a.step.protocol == b.step.protocol
        found = differences(self._asked(a, same), self._asked(b, same))
        return not any(self._counting(a, b, found))

    def pairs(self, a: list[Turn], b: list[Turn]) -> Iterator[Pair]:
        """Pair the steps, the common start first. Only past the fork do the answers decide."""
        self._places = dict.fromkeys(a, Conversations()) | dict.fromkeys(b, Conversations())
        outlines = {side: self._outline(side) for side in (*a, *b)}
        left = Counter(outlines[side] for side in a), Counter(outlines[side] for side in b)
        rest = deque(a), deque(b)

        def take(which: int) -> Turn:
            left[which][outlines[side := rest[which].popleft()]] -= 1
            return side

        while all(rest):
            old, new = rest[0][0], rest[1][0]
            forks = _shape(old) != _shape(new)
            if outlines[old] != outlines[new] and left[1][outlines[old]]:
                yield self._pair(None, take(1), "application")
            elif outlines[old] != outlines[new] and left[0][outlines[new]]:
                yield self._pair(take(0), None, "application")
            elif forks and self._ask_the_same(old, new):
                self._cause = "model"
                break
            else:
                yield self._pair(take(0), take(1))
                if forks:
                    break
        a, b = map(list, rest)
        matcher = SequenceMatcher(None, [*map(_shape, a)], [*map(_shape, b)], autojunk=False)
        for _, i, j, k, m in matcher.get_opcodes():
            yield from starmap(self._pair, zip_longest(a[i:j], b[k:m]))

    def _pair(self, a: Turn | None, b: Turn | None, cause: Cause | None = None) -> Pair:
        changes = self._changes(a, b) if a and b else [self._lone(a, b, cause or self._cause)]
        self._cause = changes[0].cause if changes else self._cause
        numbers = a.number if a else None, b.number if b else None
        return Pair(*numbers, (_summary(a), _summary(b)), changes)

    def _changes(self, a: Turn, b: Turn) -> list[Change]:
        asked = self._fresh("application", a, b, self._newly_asked(a, b))
        said = self._fresh("model", a, b, differences(_answer(a), _answer(b)), repeats=True)
        ran = [] if said else self._fresh("application", a, b, differences(_ran(a), _ran(b)))
        return asked + said + ran

    def _lone(self, a: Turn | None, b: Turn | None, cause: Cause) -> Change:
        only = a or b
        assert only
        items = (placed.item for placed in self._history(only) + _answer(only))
        said = ("call", "result", "assistant")
        self._seen[a is None].update(item.digest for item in items if item.kind in said)
        words: list[Piece] = [("removed" if a else "added", _summary(only))]
        return Change(cause, f"a step that only {'A' if a else 'B'} has", words)

    def _counting(self, a: Turn, b: Turn, found: Iterator[Difference]) -> Iterator[Difference]:
        then, now = a.step.exchange.moment, b.step.exchange.moment
        for old, new in found:
            new = self._tolerance.aligned(old, then, new, now) if old and new else new
            if not (old and new and old.item.digest == new.item.digest):
                yield old, new

    def _fresh(
        self, cause: Cause, a: Turn, b: Turn, found: Iterator[Difference], repeats: bool = False
    ) -> list[Change]:
        changes = []
        for old, new in self._counting(a, b, found):
            both = zip(self._seen, (old, new), strict=True)
            sides = [(seen, side.item.digest) for seen, side in both if side]
            if repeats or not all(digest in seen for seen, digest in sides):
                changes.append(Change(cause, *shown_change(old, new)))
            for seen, digest in sides:
                seen.add(digest)
        return changes


def _totals(sides: list[Turn], cost_of: Callable[[Step], Cost]) -> Totals:
    """Sum the steps. As in all totals, a replayed one counts, but adds no tokens, cost or time."""
    steps = [side.step for side in sides]
    live = [step for step in steps if not step.exchange.replayed]
    nothing = 0 if len(live) < len(steps) else None
    costs = [(step, cost_of(step)) for step in steps]
    known = [cost.dollars for _, cost in costs if cost.dollars is not None]
    return Totals(
        len(steps),
        add(nothing, *(step.usage.input_tokens for step in live)),
        add(nothing, *(step.usage.output_tokens for step in live)),
        sum(step.usage.output_tokens is None for step in live if step.status != "failed"),
        sum(known) if known else None,
        sum(cost.is_unpriced for step, cost in costs if step.status != "failed"),
        sum(step.exchange.duration_ms or 0 for step in live) or (None if live else nothing),
    )


def compare(
    a: list[Turn], b: list[Turn], tolerance: Tolerance, cost_of: Callable[[Step], Cost]
) -> Comparison:
    pairs, totals = [*_Reporter(tolerance).pairs(a, b)], (_totals(a, cost_of), _totals(b, cost_of))
    return Comparison(pairs, totals, behaviour_changes(a, b, tolerance))
