"""This module compares what two runs sent with a recording, and finds the places that vary."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from pydantic import BaseModel

from tracer.matching.differences import label
from tracer.matching.drift.places import VALUES, named, nodes, scope_of, spans_at
from tracer.matching.drift.variations import Variation
from tracer.matching.library import Library
from tracer.model.canonical import Item
from tracer.model.places import Form, Place

_CONTEXTS = ((2, 1), (4, 2), (8, 4))
"""A place is told by so many words before and after it: as few as set it apart."""


class Sighting(BaseModel):
    """A sighting says how one request of a run differed from the step that it was served."""

    file: str
    test: str
    step: str
    order: int
    values: dict[str, list[Variation]] = {}
    """These are keyed by the digest of the recorded item."""
    more: dict[str, str] = {}
    """These parts differ in more than values. Each has a digest of what it is now."""


class _Spot(NamedTuple):
    """A spot is a span of a recorded item."""

    item: str
    start: int
    end: int


@dataclass
class _Evidence:
    old: str
    step: str
    path: str | None
    forms: set[Form] = field(default_factory=set)
    pairs: list[tuple[str, str]] = field(default_factory=list)
    """Each pair is what the first run and the second had here, at one step."""

    @property
    def form(self) -> Form:
        return "word" if "word" in self.forms else min(self.forms)

    @property
    def is_wording(self) -> bool:
        """Say whether the values are words, as a status is. An id of letters has one length."""
        seen = {self.old, *(value for pair in self.pairs for value in pair)}
        if self.form not in VALUES or not any(map(str.isalpha, seen)):
            return False
        return len(set(map(len, seen))) > 1 or (len(seen) < 3 and all(map(str.isalpha, seen)))


@dataclass
class Lesson:
    places: dict[Place, str] = field(default_factory=dict)
    """Each place comes with a description, and with what it held."""
    changed: list[str] = field(default_factory=list)
    """These were the same in both runs, but are not as recorded."""
    refused: list[str] = field(default_factory=list)
    """These differed between the runs, in more than a value."""


class Learner:
    def __init__(self, library: Library) -> None:
        self._tolerance = library.tolerance
        placed = [each for entry in library.entries for each in entry.key.items]
        self._placed = {named(each).digest.hex(): each for each in placed}
        self._items = {digest: named(each) for digest, each in self._placed.items()}
        self._taken = {p.name for e in library.entries[:1] for p in e.step.exchange.varies}
        self._names: dict[tuple[str, str, str], str] = {}
        self._evidence: dict[_Spot, _Evidence] = {}
        self._lesson = Lesson()

    def learn(self, first: Iterable[Sighting], second: Iterable[Sighting]) -> Lesson:
        runs = [{(each.test, each.order): each for each in run} for run in (first, second)]
        for key, one in (runs[0] | runs[1]).items():
            if key in runs[0] and key in runs[1]:
                self._gather(runs[0][key], runs[1][key])
            elif one.values or one.more:
                self._lesson.refused.append(f"{one.step}: only one run asked for it")
        changed = set(self._changed())
        words = {spot for spot, seen in self._evidence.items() if seen.is_wording} - changed
        left = [spot for spot in self._evidence if spot not in changed | words]
        varying, covered = set(left), set[_Spot]()
        for spot in left:
            if spot not in covered:
                covered |= self._place(spot, varying, changed | words)
        for spot, seen in self._evidence.items():
            said = f"{seen.step}: {self._described(spot)}"
            if spot in changed:
                self._lesson.changed.append(said)
            elif spot not in covered:
                why = "" if spot in words else ", which cannot be told from a change beside it"
                self._lesson.refused.append(said + why)
        return self._lesson

    def _gather(self, one: Sighting, other: Sighting) -> None:
        for part in one.more | other.more:
            is_same = one.more.get(part) == other.more.get(part)
            (self._lesson.changed if is_same else self._lesson.refused).append(
                f"{one.step}: {part}"
            )
        for digest in filter(self._items.__contains__, one.values | other.values):
            if label(self._placed[digest]) in one.more | other.more:
                continue
            sides = [{v[:2]: v for v in side.values.get(digest, ())} for side in (one, other)]
            for span, variation in (sides[0] | sides[1]).items():
                old = self._items[digest].text[slice(*span)]
                blank = _Evidence(old, one.step, variation.path)
                seen = self._evidence.setdefault(_Spot(digest, *span), blank)
                seen.forms |= {side[span].form for side in sides if span in side}
                first, second = (side[span].new if span in side else old for side in sides)
                seen.pairs.append((first, second))

    def _changed(self) -> Iterator[_Spot]:
        """Yield the spots of values that both runs sent, even if in calls that swapped places."""
        sent = defaultdict[object, tuple[set[str], set[str]]](lambda: (set(), set()))
        for spot, seen in self._evidence.items():
            for first, second in seen.pairs:
                firsts, seconds = sent[scope_of(self._items[spot.item]), seen.path]
                firsts.add(first)
                seconds.add(second)
        for spot, seen in self._evidence.items():
            firsts, seconds = sent[scope_of(self._items[spot.item]), seen.path]
            if any(first in seconds and second in firsts for first, second in seen.pairs):
                yield spot

    def _place(self, spot: _Spot, varying: set[_Spot], barred: set[_Spot]) -> set[_Spot]:
        """Learn the simplest place that holds this spot and only what varies. Return its spots."""
        for place in self._candidates(spot):
            held = {
                _Spot(d, *at) for d, item in self._items.items() for at in spans_at(place, item)
            }
            if spot in held and held <= varying:
                break
        if spot not in held or any(_overlap(each, other) for each in held for other in barred):
            return set()
        evidence = [self._evidence[each] for each in held & varying]
        values = [(seen.old, *pair) for seen in evidence for pair in seen.pairs]
        known = sorted(self._names[each] for each in values if each in self._names)
        names = (f"{place.name} {n}" if n > 1 else place.name for n in count(1))
        name = known[0] if known else next(each for each in names if each not in self._taken)
        self._taken.add(name)
        self._names |= dict.fromkeys(values, name)
        self._lesson.places[place.replace(name=name)] = self._described(spot)
        return held

    def _candidates(self, spot: _Spot) -> Iterator[Place]:
        item, seen = self._items[spot.item], self._evidence[spot]
        start, end = self._fixed_text(spot, item, seen.path)
        lead, rest = item.text[start : spot.start][-200:], item.text[spot.end : end][:200]
        general = seen.path and re.sub(r"(?<![^.])\d+(?![^.])", "*", seen.path)
        words = re.findall(r"[^\W\d]\w+", f"{item.name} {seen.path or ''} {lead}")
        fields = dict(zip(("within", "tool"), scope_of(item), strict=True))
        fields |= {"name": (words or [item.kind])[-1].lower(), "form": seen.form}
        for before, after in _CONTEXTS:
            last = re.match(rf"\W*(?:\w+\W+){{0,{before - 1}}}\w*", lead[::-1])
            first = re.match(rf"\W*(?:\w+\W+){{0,{after - 1}}}\w*", rest)
            assert last and first
            for path in dict.fromkeys([general, seen.path]):
                around = {"path": path, "before": last[0][::-1], "after": first[0]}
                yield Place.model_validate(fields | around)

    def _fixed_text(self, spot: _Spot, item: Item, path: str | None) -> tuple[int, int]:
        """Return the stretch around a spot in which nothing else may change."""
        own = [(a, b) for each, a, b in nodes(item.text) if each == path and a <= spot.start <= b]
        start, end = own[0] if own else (0, len(item.text))
        moving = [span[:2] for span in self._tolerance.spans(item, item.text)]
        moving += [other[1:] for other in self._evidence if other.item == spot.item]
        return (
            max([start, *(last for _, last in moving if last <= spot.start)]),
            min([end, *(first for first, _ in moving if first >= spot.end)]),
        )

    def _described(self, spot: _Spot) -> str:
        seen = self._evidence[spot]
        where = ", ".join(filter(None, [label(self._placed[spot.item]), seen.path]))
        if seen.form not in VALUES:
            return f"{where}: the order of a set"
        return f"{where}: {seen.old}, then {' and '.join(dict.fromkeys(seen.pairs[0]))}"


def _overlap(one: _Spot, other: _Spot) -> bool:
    return one.item == other.item and one.start < other.end and other.start < one.end
