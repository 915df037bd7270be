"""A comparison shows where two sequences of steps part, and whose doing that was."""

import hashlib
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import astuple, dataclass, replace
from difflib import SequenceMatcher
from itertools import starmap, zip_longest
from typing import Any, Literal, NamedTuple

from tracer.analysis import aspects
from tracer.analysis.behaviour import Shift, Turn, behaviour_changes
from tracer.analysis.cost import Cost
from tracer.analysis.renamings import Renamings
from tracer.matching.accepter import undescribed
from tracer.matching.differences import OUTSIDE, Difference, differences, shown_change
from tracer.matching.entries import Entry
from tracer.matching.keys import Key
from tracer.matching.routes import call_name
from tracer.matching.text_diff import Piece
from tracer.model import jsonio
from tracer.model.canonical import PORTABLE, Conversations, Item, Placed, Rules
from tracer.model.exchange import Exchange
from tracer.model.identity import ByIdentity
from tracer.model.messages import Reasoning
from tracer.protocols.parts.common import add
from tracer.protocols.steps.step import Step

type Cause = Literal["application", "model"]

_LONG_HISTORY = 64
_SETTINGS = ("model", "protocol", "parameter", "header", "query", "address", "order of")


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
    exchanges: tuple[Exchange | None, Exchange | None]
    noun: Literal["step", "undecoded call"] = "step"
    """Steps and undecoded calls are each numbered among their own kind."""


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
        sums: Iterable[Any] = map(add, astuple(self), astuple(other))
        return Totals(*sums)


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
        steps = (pair for pair in self.pairs if pair.noun == "step")
        for change in (change for pair in steps for change in pair.changes):
            if change.label.startswith(OUTSIDE):
                return "outside calls changed"
            if change.label.startswith("definition of the tool"):
                old, new = (
                    undescribed(jsonio.loads_or_none(text) or text) for text in change.texts
                )
                if old != new:
                    return "tools changed"
            elif change.label.startswith(_SETTINGS):
                return "settings changed"
        return "undecoded calls changed" if self.undecoded_differ else None

    @property
    def undecoded_differ(self) -> bool:
        return any(pair.changes and pair.noun != "step" for pair in self.pairs)

    @property
    def verdict(self) -> str:
        if (pair := self.divergence) is None:
            return "No difference."
        first = pair.changes[0]
        why = "it answered the same request otherwise" if first.cause == "model" else first.label
        place = f"{pair.noun} {pair.a or pair.b}"
        return f"First divergence at {place}, caused by the {first.cause}: {why}."


def _opening(history: list[Placed]) -> int:
    return next((n for n, placed in enumerate(history) if placed.item.kind != "system"), 0)


def _exchanges(
    a: Turn | Entry | None, b: Turn | Entry | None
) -> tuple[Exchange | None, Exchange | None]:
    return a.step.exchange if a else None, b.step.exchange if b else None


def _thoughts(turns: list[Turn]) -> set[str]:
    parts = (p for turn in turns if turn.step.response for p in turn.step.response.message.parts)
    return {part.text for part in parts if isinstance(part, Reasoning) and part.text}


def _forked(turns: list[Turn]) -> list[Turn]:
    """Return the steps that went live after a replayed one."""
    start = next((n for n, turn in enumerate(turns) if turn.step.exchange.replayed), len(turns))
    return [turn for turn in turns[start:] if not turn.step.exchange.replayed]


def _is_copy(turn: Turn, of: Turn) -> bool:
    """Say whether a step was sent again from the other, so that nothing in it has drifted."""
    return turn.step.exchange.origin == of.step.exchange.uid and not turn.step.exchange.replayed


class _Trimmer:
    """A trimmer takes two histories at a time, and drops a long start that the last two had."""

    def __init__(self) -> None:
        self._latest: list[list[Placed]] = [[], []]
        """These are the latest histories, less their system prompts."""

    def __call__(self, *histories: list[Placed]) -> Iterator[list[Placed]]:
        before, self._latest = self._latest, [each[_opening(each) :] for each in histories]
        pairs = zip(before, self._latest, strict=True)
        go_on = all(len(old) >= _LONG_HISTORY and new[: len(old)] == old for old, new in pairs)
        sides = zip(histories, self._latest, before, strict=True)
        return (each[: _opening(each)] + rest[len(done) * go_on :] for each, rest, done in sides)


class _Doubt(NamedTuple):
    """A tool gave another name, which may be a fresh one, or another customer's.

    It counts on two of three signs: no other name changed, it came to a fork's live step, and the
    first model to read it answered otherwise.
    """

    results: Difference
    signs: int
    """This counts the first two signs."""

    def counts(self, answered_otherwise: bool) -> bool:
        return self.signs >= (1 if answered_otherwise else 2)


class _Reporter:
    """A reporter tells each difference only where it first shows, though histories repeat it."""

    def __init__(self, a: list[Turn], b: list[Turn], renamings: Renamings) -> None:
        self._turns, self._renamings = (a, b), renamings
        self._tolerance = tolerance = renamings.tolerance
        self._seen: tuple[set[bytes], set[bytes]] = (set(), set())
        self._cause: Cause = "application"
        """A step that only one side has is put down to this, the cause of the latest change."""
        self._places = dict.fromkeys(a, Conversations()) | dict.fromkeys(b, Conversations())
        self._masked = ByIdentity[Placed, bytes](lambda each: tolerance.mask(Key([each])).digest)
        self._new_texts, self._new_fields = _Trimmer(), _Trimmer()
        self._thoughts = _thoughts(a) & _thoughts(b)
        self._forked = {*_forked(a), *_forked(b)}
        self._doubts: list[_Doubt] = []

    def _history(self, side: Turn) -> list[Placed]:
        """Return a turn's history, less fields such as signatures that differ in any two runs."""
        return self._places[side](side.request.messages, PORTABLE)

    def _whole_history(self, side: Turn) -> list[Placed]:
        codec = side.step.codec
        assert codec
        rules = Rules("strict", codec.cache_markers, codec.ignored_fields)
        return self._places[side](side.request.messages, rules)

    def _is_the_applications(self, placed: Placed) -> bool:
        """Say whether the application wrote an item, or chose to echo what both models thought."""
        if placed.item.kind == "reasoning":
            return placed.item.text in self._thoughts
        by_provider = placed.call and jsonio.dig(
            jsonio.loads_or_none(placed.call.detail), "provider_run"
        )
        return placed.item.kind in ("system", "user", "result", "media") and not by_provider

    def _in_fields(self, *histories: list[Placed]) -> Iterator[Difference]:
        """Yield the differences that the texts do not show, such as a result's `is_error`."""
        for old, new in differences(*([*filter(self._is_the_applications, h)] for h in histories)):
            if not (old and new):
                [only] = filter(None, (old, new))
                if only.item.kind == "reasoning":
                    yield old, new
            elif old.item.kind != "reasoning" and self._place(old) == self._place(new):
                yield old, new._replace(item=replace(new.item, text=old.item.text))

    def _place(self, placed: Placed) -> bytes:
        item = placed.call or placed.item
        return self._tolerance.item(Item(item.kind, item.name, item.text)).digest

    def _asked(self, a: Turn, b: Turn, texts: _Trimmer, fields: _Trimmer) -> list[Difference]:
        """Return the differences between two requests that count."""
        same = a.step.protocol == b.step.protocol
        old, new = texts(self._history(a), self._history(b))
        found = [
            *differences(aspects.settings_of(a, same) + old, aspects.settings_of(b, same) + new)
        ]
        if same:
            found += self._in_fields(*fields(self._whole_history(a), self._whole_history(b)))
            found += aspects.beside_the_key(a, b)
        if _is_copy(a, b) or _is_copy(b, a):
            return [(x, y) for x, y in found if not (x and y and x.item.digest == y.item.digest)]
        return [*self._counting(a, b, found)]

    def _outline(self, side: Turn) -> bytes:
        settings = self._tolerance.mask(Key(aspects.settings_of(side, False))).digest
        history = self._masked.each(self._history(side))
        return hashlib.sha256(b"".join([settings, *history])).digest()

    def _shape(self, side: Turn) -> tuple[str, ...]:
        items = (placed.item for placed in aspects.answer_of(side))
        shape = self._renamings.shape
        return tuple(f"{i.name} {shape(i)}" if i.kind != "assistant" else "" for i in items)

    def _ask_the_same(self, a: Turn, b: Turn) -> bool:
        """Say whether two steps that were answered otherwise had the same request."""
        found = self._asked(a, b, _Trimmer(), _Trimmer())
        return not (found or any(doubt.counts(True) for doubt in self._doubts))

    def pairs(self) -> Iterator[Pair]:
        """Pair the steps, the common start first. Only past the fork do the answers decide."""
        a, b = self._turns
        outlines = {side: self._outline(side) for side in (*a, *b)}
        left = Counter(outlines[side] for side in a), Counter(outlines[side] for side in b)
        rest = deque(a), deque(b)

        def take(which: int) -> Turn:
            left[which][outlines[side := rest[which].popleft()]] -= 1
            return side

        while all(rest):
            old, new = rest[0][0], rest[1][0]
            forks = self._shape(old) != self._shape(new)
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
        was, now = ([*map(self._shape, side)] for side in (a, b))
        matcher = SequenceMatcher(None, was, now, autojunk=False)
        for _, i, j, k, m in matcher.get_opcodes():
            yield from starmap(self._pair, zip_longest(a[i:j], b[k:m]))

    def _pair(self, a: Turn | None, b: Turn | None, cause: Cause | None = None) -> Pair:
        changes = self._changes(a, b) if a and b else [self._lone(a, b, cause or self._cause)]
        self._cause = changes[0].cause if changes else self._cause
        numbers = a.number if a else None, b.number if b else None
        summaries = aspects.summary_of(a), aspects.summary_of(b)
        return Pair(*numbers, summaries, changes, _exchanges(a, b))

    def _changes(self, a: Turn, b: Turn) -> list[Change]:
        asked = self._fresh("application", self._asked(a, b, self._new_texts, self._new_fields))
        answers = differences(aspects.answer_of(a), aspects.answer_of(b))
        said = self._fresh("model", self._counting(a, b, answers), repeats=True)
        asked += self._fresh("application", self._settle_doubts(a, b, bool(said)))
        if said:
            return asked + said
        ran = differences(*(aspects.ran_after(side, self._renamings) for side in (a, b)))
        return asked + self._fresh("application", self._counting(a, b, ran, in_order=False))

    def _settle_doubts(self, a: Turn, b: Turn, answered_otherwise: bool) -> list[Difference]:
        """Return the doubted results that count. The rest wait if no model has read them yet."""
        counting = [doubt for doubt in self._doubts if doubt.counts(answered_otherwise)]
        is_read = not (a.step.exchange.replayed or b.step.exchange.replayed)
        self._doubts = [] if is_read else [each for each in self._doubts if each not in counting]
        return [doubt.results for doubt in counting]

    def _lone(self, a: Turn | None, b: Turn | None, cause: Cause) -> Change:
        only = a or b
        assert only
        items = (placed.item for placed in self._history(only) + aspects.answer_of(only))
        said = ("call", "result", "assistant")
        self._seen[a is None].update(item.digest for item in items if item.kind in said)
        return _only_in(a is not None, "step", aspects.summary_of(only), cause)

    def _counting(
        self, a: Turn | Entry, b: Turn | Entry, found: Iterable[Difference], in_order: bool = True
    ) -> Iterator[Difference]:
        """Yield the differences that are more than drift, and note the doubts among the rest."""
        then, now = a.step.exchange.moment, b.step.exchange.moment
        for old, new in found:
            if not (old and new):
                yield old, new
                continue
            bound = self._renamings.bound
            aligned = self._renamings.aligned(old, then, new, now, in_order)
            if old.item.digest != aligned.item.digest:
                yield old, aligned
            elif old.item.kind == "result" and self._renamings.bound > bound:
                signs = self._renamings.are_all_in(old.item), bool({a, b} & self._forked)
                self._doubts.append(_Doubt((old, new), sum(signs)))

    def _fresh(
        self, cause: Cause, found: Iterable[Difference], repeats: bool = False
    ) -> list[Change]:
        changes = []
        for old, new in found:
            both = zip(self._seen, (old, new), strict=True)
            sides = [(seen, side.item.digest) for seen, side in both if side]
            if repeats or not all(digest in seen for seen, digest in sides):
                changes.append(Change(cause, *shown_change(old, new)))
            for seen, digest in sides:
                seen.add(digest)
        return changes

    def undecoded_pairs(self, a: list[Entry], b: list[Entry]) -> Iterator[Pair]:
        """Pair the calls that are no steps, and compare them as they were on the wire."""
        was, now = ([self._tolerance.mask(entry.key).digest for entry in side] for side in (a, b))
        numbers = {entry: n for side in (a, b) for n, entry in enumerate(side, 1)}
        for _, i, j, k, m in SequenceMatcher(None, was, now, autojunk=False).get_opcodes():
            for old, new in zip_longest(a[i:j], b[k:m]):
                one, other = (_name(entry) if entry else "" for entry in (old, new))
                if old and new:
                    changes = self._raw_changes(old, new)
                else:
                    changes = [_only_in(new is None, "call", one or other, "application")]
                places = numbers.get(old), numbers.get(new)
                yield Pair(*places, (one, other), changes, _exchanges(old, new), "undecoded call")

    def _raw_changes(self, a: Entry, b: Entry) -> list[Change]:
        asked = differences(aspects.raw_request(a), aspects.raw_request(b))
        said = differences(aspects.raw_answer(a.step), aspects.raw_answer(b.step))
        answerer: Cause = "application" if a.step.is_tool else "model"
        return [
            *self._fresh("application", self._counting(a, b, asked, in_order=False), repeats=True),
            *self._fresh(answerer, self._counting(a, b, said, in_order=False), repeats=True),
        ]


def _name(entry: Entry) -> str:
    return str(entry.step.tool or call_name(entry.step))


def _only_in(is_in_a: bool, noun: str, summary: str, cause: Cause) -> Change:
    words: list[Piece] = [("removed" if is_in_a else "added", summary)]
    return Change(cause, f"a {noun} that only {'A' if is_in_a else 'B'} has", words)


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


class Side(NamedTuple):
    turns: list[Turn]
    undecoded: list[Entry]
    """These calls neither are a step nor hang under one."""


def compare(a: Side, b: Side, renamings: Renamings, cost_of: Callable[[Step], Cost]) -> Comparison:
    reporter = _Reporter(a.turns, b.turns, renamings)
    pairs = [*reporter.pairs(), *reporter.undecoded_pairs(a.undecoded, b.undecoded)]
    totals = _totals(a.turns, cost_of), _totals(b.turns, cost_of)
    return Comparison(pairs, totals, behaviour_changes(a.turns, b.turns, renamings))
