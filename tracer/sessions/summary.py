"""A summary tells what a whole run of tests comes to: each cause of a miss once, and each write."""

import textwrap
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from tracer.analysis.cost import Spent
from tracer.analysis.figures import count
from tracer.matching.differences import Change, explain
from tracer.matching.misses import Miss
from tracer.matching.text_diff import first_few, word_diff
from tracer.model.canonical import digest_of
from tracer.model.jsonio import JsonObject
from tracer.model.printable import printable
from tracer.sessions.verdict import LET_THROUGH, Verdict, Wording, accepted_note, passed_note

_MOST_KEPT = 10_000
_MOST_CAUSES = 10
_MOST_NAMED = 20
_NAMES = textwrap.TextWrapper(100, "  in ", "     ", break_long_words=False, break_on_hyphens=False)
_WORDING = ("system prompt", "user message", "definition of the tool", "parameter")


@dataclass
class _Cause:
    lines: list[str]
    may_be_accepted: bool
    advice: str | None = None
    may_be_recorded: bool = True
    tests: dict[str, None] = field(default_factory=dict)


def _identity(change: Change) -> bytes:
    """Return a digest of the changed words, so that they are one cause whatever surrounds them."""
    pieces = word_diff(change.old or "", change.new or "")
    return digest_of(change.place, *(kind + text for kind, text in pieces if kind != "same"))


def _causes(miss: Miss) -> Iterator[tuple[Hashable, _Cause]]:
    refused = any(cause.startswith("It cannot be accepted") for cause in miss.causes)
    advice = next((line for line in (miss.advice or "").split("\n") if LET_THROUGH in line), None)
    for change in miss.places:
        hints = miss.hints if change is miss.places[-1] else []
        is_wording = change.place.startswith(_WORDING) and not refused
        head, *rest = explain([change])
        head = head if miss.step else f"{miss.subject}: {head}"
        yield _identity(change), _Cause([head, *rest, *hints], is_wording, advice)
    if not miss.places:
        source = "its file" if miss.kind == "empty" else "the recording"
        is_of_a_recording = miss.kind not in ("unscripted", "over_budget")
        lines = [miss._replace(source=source).headline, *miss.hints]
        yield tuple(lines), _Cause(lines, False, advice, is_of_a_recording)


def _ranked(causes: dict[Hashable, _Cause]) -> list[_Cause]:
    return sorted(causes.values(), key=lambda cause: (-len(cause.tests), cause.lines))


def _grouped(causes: list[_Cause], verb: str, most: int = _MOST_CAUSES) -> Iterator[str]:
    for cause in causes[:most]:
        tests = sorted(cause.tests)
        yield f"{count(len(tests), 'test')} {verb}: {cause.lines[0]}"
        yield from (f"  {line}" for line in cause.lines[1:])
        yield _NAMES.fill(", ".join(first_few(tests, _MOST_NAMED)))
        yield from [f"  {cause.advice}"] if cause.advice else ()
    if causes[most:]:
        yield f"… and {count(len(causes) - most, 'more cause')}"


class Summary:
    def __init__(self) -> None:
        self._causes: dict[Hashable, _Cause] = {}
        self._stale: dict[Hashable, _Cause] = {}
        self._migrated = 0
        self._reviews: list[tuple[bool, str]] = []
        self._spent, self._accepted = Spent(), 0
        self._wording = Wording()
        self._passed: Counter[str] = Counter()
        self._kept = 0

    def add(self, test: str, verdict: Verdict) -> None:
        self._wording = verdict.wording
        self._spent += verdict.spent
        self._accepted += verdict.tally.accepted
        self._passed += verdict.tally.passed
        if verdict.migrated:
            self._migrated += 1
            for miss in list(verdict.tally.stale)[:1]:
                for identity, cause in _causes(miss):
                    self._stale.setdefault(identity, cause).tests[test] = None
            return
        if self._kept >= _MOST_KEPT or not (verdict.review or verdict.tally.misses):
            return
        self._kept += 1
        if verdict.review:
            self._reviews.append((not verdict.behaviour, verdict.review))
        # A later miss of the same test mostly follows from its first.
        for miss in list(verdict.tally.misses)[:1]:
            for identity, cause in _causes(miss):
                self._causes.setdefault(identity, cause).tests[test or verdict.file or "?"] = None

    def _failures(self, causes: list[_Cause]) -> Iterator[str]:
        yield from _grouped(causes, "missed")
        if causes := [cause for cause in causes if cause.may_be_recorded]:
            action = "record" if all(cause.advice for cause in causes) else "ask the model"
            yield f"To {action}: {self._wording.update}"
        if any(cause.may_be_accepted for cause in causes):
            yield f"To keep the recorded answers: {self._wording.accept}"

    def _review(self) -> Iterator[str]:
        yield from _grouped(_ranked(self._stale), "had a stale cassette", 10 * _MOST_CAUSES)
        if self._migrated:
            stale = {test for cause in self._stale.values() for test in cause.tests}
            yield f"Migrated {count(self._migrated, 'test')}, {len(stale)} from a stale cassette."
        if changed := sum(not same for same, _ in self._reviews):
            yield f"Behaviour changed in {changed} of {count(len(self._reviews), 'recording')}."
        yield from (review for _, review in sorted(self._reviews))
        if self._accepted:
            yield f"{accepted_note(self._accepted)}. To ask it: {self._wording.update}"
        if self._passed:
            yield f"{passed_note(self._passed)}."
        if self._spent.calls:
            yield f"{count(self._spent.calls, 'live call')} · {self._spent}"

    def as_json(self) -> JsonObject:
        """Return the text, and as `explained` the tests whose shared cause of failure it tells."""
        causes = _ranked(self._causes)
        told = causes[:_MOST_CAUSES]
        shared = {test for each in told if len(each.tests) > 1 for test in each.tests}
        untold = {test for each in causes[_MOST_CAUSES:] for test in each.tests}
        text = printable("\n".join([*self._failures(causes), *self._review()]))
        return {"text": text, "explained": sorted(shared - untold)}
