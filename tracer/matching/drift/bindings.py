"""Bindings remember what the names of the recorded run have become in this one."""

from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Mapping
from functools import partial
from itertools import pairwise
from typing import Literal

from tracer.matching.drift.clocks import Clock, leads
from tracer.matching.drift.places import LEARNT, ORDER
from tracer.matching.drift.tolerance import TOOL_RESULT, Masked, Tolerance, Value
from tracer.model.canonical import Item
from tracer.model.exchange import Moment
from tracer.redaction.masks import BARE, Masks

type Objection = Literal["changed", "rebound", "apart", "password"]

_NOTHING = frozenset({"none", "null", "nil", "undefined", "nan", "-1"})
"""Where a name should be, these show that the program has none."""


class Bindings:
    """Bindings pair old and new names one to one, for a whole replay.

    `held` gives the values in the recording's requests, each of which stands only for itself.
    """

    def __init__(
        self, tolerance: Tolerance, held: Callable[[], Container[str]], masks: Masks
    ) -> None:
        self.changed = False
        self._tolerance, self._held, self._masks = tolerance, held, masks
        self._new_of: dict[str, str] = {}
        self._old_of: dict[str, str] = {}
        self._folders: dict[str, str] = {}
        self._readings: dict[str, str] = {}
        self._read_as: defaultdict[str, set[str]] = defaultdict(set)
        """This is the reverse of `_readings`."""
        self._answers: dict[int, Callable[[], Iterable[str]]] = {}

    def objection(
        self, old: Masked, then: Moment, new: Masked, now: Moment, secrets: Mapping[str, str]
    ) -> Objection | None:
        """Say why a request does not match a step that equals it once masked, if it does not.

        `secrets` are what the request's placeholders stand for.
        """
        new_of: dict[str, str] = {}
        old_of: dict[str, str] = {}
        pairs = list(zip(old.values, new.values, strict=True))
        moved: list[tuple[str, str]] = []
        for kind, was, value in dict.fromkeys((a.kind, a.text, b.text) for a, b in pairs):
            is_free = self._tolerance.is_free(kind, was, value)
            if is_free or _is_passed_on(kind, was, value, secrets):
                continue
            if kind == "clock":
                moved += [] if value in (was, self._readings.get(was)) else [(was, value)]
                continue
            if was != value and self._new_of.get(was) != value:
                if kind == "folder" and not self._tolerance.folders.differ_by_chance(was, value):
                    return "changed"
                if kind.startswith(LEARNT) and value.rpartition(" ")[2].lower() in _NOTHING:
                    return "changed"
                if kind == "redacted" and self._is_another_password(was, value, old):
                    return "password"
                self._read_answers()
                if value in self._held():
                    return "rebound"
            if secrets.get(value) in self._masks.ambient:
                continue
            if new_of.setdefault(was, self._new_of.get(was, value)) != value:
                return "rebound"
            if old_of.setdefault(value, self._old_of.get(value, was)) != was:
                return "rebound"
        if not moved:
            return None
        # Looking for the names of zones is slow, and seldom needed.
        clock = partial(self._tolerance.clock, then, now)
        return _of_dates(clock(), moved, pairs) and _of_dates(clock(new.dated), moved, pairs)

    def sources(self, new: Value, now: Moment, secrets: Mapping[str, str]) -> set[Hashable] | None:
        """Return labels, of which a recorded value has one unless there is an objection to its
        becoming `new`. None means that any value may do."""
        kind, value, *_ = new
        tolerance, near = self._tolerance, set[Hashable]()
        if kind == "clock":
            near.update(leads(value, now.at, near=True))
            olds = {value, *self._read_as.get(value, ())}
        elif (
            tolerance.is_free(kind, "", value)
            or kind == ORDER
            or (kind == "folder" and tolerance.folders.has_a_role(value))
            or secrets.get(value) in self._masks.ambient
            or not (value in self._old_of or value in self._held())
        ):
            return None
        else:
            olds = {value, self._old_of.get(value, value), BARE}
        return near | {tolerance.steady(kind, old) for old in olds}

    def _is_another_password(self, was: str, value: str, old: Masked) -> bool:
        """Say whether a password that no tool read has changed, as in a test of a wrong login."""
        is_read = any(each.in_result and each.text == was for each in old.values)
        return self._masks.is_password(was) and self._masks.is_password(value) and not is_read

    def bind(self, old: Masked, new: Masked, secrets: Mapping[str, str]) -> dict[str, str]:
        """Bind a request's names, and return what its other values have unambiguously become."""
        became: dict[str, set[str]] = {}
        for (kind, was, *_), (_, value, *_) in zip(old.values, new.values, strict=True):
            if was == BARE or _is_passed_on(kind, was, value, secrets):
                continue
            if kind == TOOL_RESULT:
                # A fresh id in it must still reach the calls that the answer makes.
                inner = [self._tolerance.item(Item("result", text=text)) for text in (was, value)]
                if inner[0].digest == inner[1].digest:
                    for before, after in zip(inner[0].values, inner[1].values, strict=True):
                        became.setdefault(before.text, set()).add(after.text)
            elif kind == "clock" or self._tolerance.is_free(kind, was, value):
                became.setdefault(was, set()).add(value)
                if was != value and kind == "clock":
                    self._note_reading(was, value)
                elif was != value and kind == "folder":
                    self._folders[was], self.changed = value, True
            else:
                self._new_of[was], self._old_of[value] = value, was
                self.changed |= was != value
        return {was: values.pop() for was, values in became.items() if len(values) == 1}

    def _note_reading(self, was: str, value: str) -> None:
        """Keep a reading, as a history is sent again long after the clock was read for it."""
        if (earlier := self._readings.get(was)) is not None:
            self._read_as[earlier].remove(was)
            if not self._read_as[earlier]:
                del self._read_as[earlier]
        self._readings[was] = value
        self._read_as[value].add(was)

    def answered(self, step: int, names: Callable[[], Iterable[str]]) -> None:
        """Note an answer's names, which are the same in each run. They are read only if needed."""
        self._answers[step] = names

    def _read_answers(self) -> None:
        while self._answers:
            for name in self._answers.popitem()[1]():
                if name not in self._new_of:
                    self._new_of[name] = self._old_of[name] = name

    def current(self, old: str) -> str:
        return self._folders.get(old) or self._new_of.get(old, old)

    def release(self, old: Masked) -> None:
        self._answers.clear()
        for _, was, *_ in old.values:
            self._old_of.pop(self._new_of.pop(was, ""), None)


def _is_passed_on(kind: str, was: str, value: str, secrets: Mapping[str, str]) -> bool:
    """Say whether a program sent back an answer's placeholder, as it will whatever it knows."""
    return kind == "redacted" and was == value and value not in secrets


def _of_dates(
    clock: Clock, moved: list[tuple[str, str]], pairs: list[tuple[Value, Value]]
) -> Objection | None:
    ways = [clock.moves(was, value) for was, value in moved]
    if not all(ways):
        return "changed"
    by_days = [each for each in ways if None not in each]
    if by_days and not set.intersection(*by_days):
        return "apart"
    for (first, new_first), (last, new_last) in pairwise(pairs):
        one_stayed = (first.text == new_first.text) != (last.text == new_last.text)
        ends = (first.text, last.text), (new_first.text, new_last.text)
        if last.ends_range and one_stayed and not clock.keeps_order(*ends):
            return "apart"
        if last.ends_range and not one_stayed and ends[0] != ends[1] and clock.turns_round(*ends):
            return "apart"
    return None
