"""A report presents what `tracer diff` found, for a terminal, as JSON or as Markdown."""

import re
from collections.abc import Hashable, Iterator
from dataclasses import asdict, replace
from functools import reduce
from operator import add
from typing import NamedTuple

from tracer.analysis import captions
from tracer.analysis.compare import Change, Comparison, Pair
from tracer.analysis.figures import count
from tracer.cli.output.screen import Screen
from tracer.matching.text_diff import changed_lines, first_few, in_context
from tracer.model.jsonio import JsonObject
from tracer.model.printable import printable

_MARKS = {"same": ("", "", ""), "removed": ("[-", "-]", "red"), "added": ("{+", "+}", "green")}
_LONGEST_COMMENT = 60_000
"""A Markdown report is cut near this length, as a comment on GitHub takes 65,536 characters."""
_MOST_LINES = 40
_MOST_NAMED = 20


class Compared(NamedTuple):
    found: Comparison
    file: str | None = None
    """This is the file's path within the two folders, if folders are compared."""
    only: str | None = None
    """This names the side, `A` or `B`, that has a file which the other lacks."""

    @property
    def outcome(self) -> str:
        if self.only:
            return f"only in {self.only}"
        if self.found.behaviour:
            return "behaviour changed"
        if self.found.divergence is None:
            return "the same"
        return self.found.beyond_wording or "wording only"


def _identity(change: Change) -> Hashable:
    """Return what makes changes one: the changed words, whatever surrounds them."""
    return change.cause, change.label, *(piece for piece in change.words if piece[0] != "same")


class Report:
    """A report presents comparisons. If `behaviour` is set, wording counts as no difference."""

    def __init__(self, all: list[Compared], names: tuple[str, str], behaviour: bool) -> None:
        self._all, self._names, self._behaviour = all, names, behaviour
        self.differing = sorted(
            (each for each in all if each.only or each.found.behaviour or self._steps(each)),
            key=lambda each: (bool(each.only), not each.found.behaviour),
        )
        sides = zip(*(each.found.totals for each in all), strict=True)
        a, b = (reduce(add, totals) for totals in sides)
        self._whole = Comparison([], (a, b), [])
        self._changes: dict[Hashable, tuple[Change, list[str]]] = {}
        for each in (each for each in self.differing if each.file is not None):
            for change in (change for pair in self._steps(each) for change in pair.changes):
                self._changes.setdefault(_identity(change), (change, []))[1].append(str(each.file))

    @property
    def _repeated(self) -> list[tuple[Change, list[str]]]:
        """Return the changes that folders have more than once, each with its files."""
        found = (
            (one, [*dict.fromkeys(files)]) for one, files in self._changes.values() if files[1:]
        )
        return sorted(found, key=lambda each: -len(each[1]))

    def _own(self, each: Compared) -> list[Pair]:
        """Return a file's steps, with only the changes that nothing repeats."""

        def is_alone(change: Change) -> bool:
            return each.file is None or len(self._changes[_identity(change)][1]) == 1

        pairs = (replace(p, changes=[*filter(is_alone, p.changes)]) for p in self._steps(each))
        return [pair for pair in pairs if pair.changes]

    def _steps(self, each: Compared) -> list[Pair]:
        hidden = self._behaviour or each.only
        return [] if hidden else [pair for pair in each.found.pairs if pair.changes]

    def _shifts(self, each: Compared) -> list[str]:
        return [] if each.only else [f"step {s.step}, {s}" for s in each.found.behaviour]

    @property
    def _headline(self) -> str:
        first = self._all[0]
        if not self.differing and any(each.found.undecoded_differ for each in self._all):
            return "The behaviour is the same, but undecoded calls differ and were not compared."
        if not self.differing:
            return "The behaviour is the same." if self._behaviour else "No difference."
        if first.file is None:
            return first.found.verdict if self._steps(first) else "The behaviour has changed."
        changed = sum(each.outcome == "behaviour changed" for each in self.differing)
        files = count(len(self._all), "file")
        return f"Differences in {len(self.differing)} of {files}, of behaviour in {changed}."

    def as_json(self) -> JsonObject:
        def divergence(each: Compared) -> JsonObject | None:
            if (pair := each.found.divergence) is None:
                return None
            return {"a": pair.a, "b": pair.b, "cause": pair.changes[0].cause}

        def named(each: Compared, fields: JsonObject) -> JsonObject:
            return fields if each.file is None else {"file": each.file, **fields}

        files = [each for each in self._all if each.file is not None]
        return {
            "same": not self.differing,
            "first_divergence": next(filter(None, map(divergence, self._all)), None),
            "pairs": [named(e, _as_json(pair)) for e in self._all for pair in e.found.pairs],
            "changes": [
                {**asdict(change), "files": [*dict.fromkeys(names)]}
                for change, names in self._changes.values()
            ],
            "totals": [*map(asdict, self._whole.totals)],
            "behaviour": [
                named(e, s._asdict()) for e in self._all if not e.only for s in e.found.behaviour
            ],
            "files": [
                named(e, {"outcome": e.outcome, "first_divergence": divergence(e)}) for e in files
            ],
        }

    def print(self) -> None:
        screen = Screen()
        screen.line((self._headline, "bold"))

        def show(change: Change) -> None:
            screen.line(change.label, (f" ({change.cause})", "dim"), indent=2)
            words = ((_MARKS[k], text) for k, text in in_context(change.words, 60, 600))
            screen.line(*((a + text + b, style) for (a, b, style), text in words), indent=4)

        for change, files in self._repeated:
            screen.line()
            screen.line((f"In {count(len(files), 'file')}", "bold"))
            show(change)
            screen.line(f"in {', '.join(first_few(files, _MOST_NAMED))}", indent=2)
        is_apart = True
        for each in self.differing:
            own, shifts = self._own(each), self._shifts(each)
            if each.file is not None:
                if is_apart or own or shifts:
                    screen.line()
                is_apart = bool(own or shifts)
                screen.line((f"{each.file}: {each.outcome}", "bold underline"))
                if own:
                    screen.line(each.found.verdict)
            for shift in shifts:
                screen.line((shift, "yellow"), indent=2)
            for pair in own:
                screen.line()
                screen.line((_place(pair), "bold"))
                for change in pair.changes:
                    show(change)
        screen.line()
        a, b = map(printable, self._names)
        screen.table(("", f"A: {a}", f"B: {b}"), captions.compared_totals(self._whole))

    def _section(self, each: Compared) -> Iterator[str]:
        if each.file is not None:
            yield f"#### {_code(each.file)}: {each.outcome}"
        if shifts := self._shifts(each):
            yield _block(shifts, "text")
        lines = []
        for pair in self._own(each):
            for change in pair.changes:
                lines += [f"@@ {_place(pair)}: {change.label} @@", *changed_lines(*change.texts)]
        if lines:
            yield "<details><summary>What differs</summary>"
            yield _block(lines, "diff")
            yield "</details>"

    def as_markdown(self) -> str:
        """Return Markdown with recorded text only in code, where it cannot link or mention."""
        is_ours = self._all[0].file is not None or not self.differing
        parts = [f"### {self._headline if is_ours else self.differing[0].outcome.capitalize()}"]
        parts.append("A is {} and B is {}.".format(*map(_code, self._names)))
        rows = [("", "A", "B"), ("---",) * 3, *captions.compared_totals(self._whole)]
        parts.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
        for done, (change, files) in enumerate(repeated := self._repeated):
            if sum(map(len, parts)) > _LONGEST_COMMENT / 2:
                parts.append(f"… and {count(len(repeated) - done, 'more change')}.")
                break
            parts.append(f"#### In {count(len(files), 'file')}: {_code(change.label)}")
            parts.append(_block(changed_lines(*change.texts), "diff"))
            parts.append(", ".join(first_few([*map(_code, files)], _MOST_NAMED)))
        for done, each in enumerate(self.differing):
            section = "\n\n".join(self._section(each))
            if sum(map(len, parts)) + len(section) > _LONGEST_COMMENT:
                parts.append(f"… and {count(len(self.differing) - done, 'more file')}.")
                break
            parts.append(section)
        return printable("\n\n".join(parts))


def _place(pair: Pair) -> str:
    return f"{pair.noun} {pair.a or '–'} of A, {pair.b or '–'} of B"


def _as_json(pair: Pair) -> JsonObject:
    fields = {"a": pair.a, "b": pair.b, "decoded": pair.noun == "step", "summary": pair.summary}
    return fields | {"changes": [*map(asdict, pair.changes)]}


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    fence, gap = _fence(text, 1), " " * ("`" in text)
    return f"{fence}{gap}{' '.join(text.split())}{gap}{fence}"


def _block(lines: list[str], language: str) -> str:
    text = "\n".join(first_few(lines, _MOST_LINES))
    return f"{_fence(text, 3)}{language}\n{text}\n{_fence(text, 3)}"
