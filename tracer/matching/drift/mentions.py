"""This module gives an answer the new values of learnt places, and leaves equal values alone.

A row's id may be 7 while its quantity is 7 too. So each mention in an answer is compared, by the
words beside it, with each place in the request where that value stands.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from tracer.matching.drift.places import LEARNT, named
from tracer.matching.keys import Key
from tracer.model.canonical import Item, Placed, respelled
from tracer.model.messages import Part, Text, ToolCall
from tracer.model.secret_names import words_of
from tracer.protocols.edits.responses import answered_with
from tracer.protocols.edits.rewrite import Edit, apply
from tracer.protocols.steps.step import Step

_BEFORE = re.compile(r"(\w+)(?: (?:is|was|as|number|no\.))?[^\w,.;\n]*\Z")
_AFTER = re.compile(r" ([A-Za-z]+)")
_MEASURES = frozenset(
    re.findall(
        r"\w+",
        """amount price total subtotal cost sum fee tax balance budget discount quantity qty count
        limit max maximum min minimum size page offset top step option priority level score rating
        rank age year month week day hour minute second timeout duration retry retries attempt
        version percent rate weight height width length distance temperature cent dollar euro usd
        eur gbp kg km ms time item unit piece k n x""",
    )
)
_LEADS_A_COUNT = frozenset(
    re.findall(r"\w+", "in for of by about only after within than with are have has all the and to")
)
_OF_THE_MODEL = ("assistant", "call", "reasoning")
_SETTINGS = ("protocol", "model", "tool", "parameter")


type Paired = Callable[[Item, str, str], Iterable[tuple[str, tuple[int, int, str]]]]


class Renamed(NamedTuple):
    """A value stands in this span of a recorded item, and is `new` in this run."""

    item: Item
    start: int
    end: int
    new: str


class _Meaning(NamedTuple):
    words: frozenset[str]
    new: str


def _mentions(value: str, text: str) -> Iterator[re.Match[str]]:
    if value in text:
        opening = r"(?:(?<![A-Za-z0-9])(?<!\d\.)|(?<=\\[nrt]))"
        yield from re.finditer(rf"{opening}{re.escape(value)}(?![A-Za-z0-9]|\.\d)", text)


def _words_beside(text: str, start: int, end: int) -> frozenset[str]:
    lead = text[max(0, start - 60) : start]
    beside = filter(None, (_BEFORE.search(lead), _AFTER.match(text, end)))
    words = [word for found in beside for word in words_of(found[1]) if not word.isdigit()]
    return frozenset([*words, "id"] if lead.endswith("#") else words)


def _may_be_a_name(found: re.Match[str]) -> bool:
    """Say whether a mention may name something, by what stands beside it, and is no measure."""
    if not re.fullmatch(r"[\d.-]+", found[0]):
        return True
    text, (start, end) = found.string, found.span()
    lead, after = text[max(0, start - 60) : start], _AFTER.match(text, end)
    before = _BEFORE.search(lead)
    is_labelled = bool(before and before[1].lower() not in _LEADS_A_COUNT)
    words = _words_beside(text, start, end)
    is_a_measure = (
        _MEASURES & {*words, *(word.removesuffix("s") for word in words)}
        or lead.endswith(tuple("$€£¥"))
        or text[end : end + 1] == "%"
        or (re.search(r"(\A|\n)\s*\Z", lead) and text[end : end + 2] in (". ", ") "))
        or (after and not is_labelled and re.fullmatch(r"\w{3,}s", after[1]))
    )
    return not is_a_measure and (is_labelled or found[0] not in ("0", "1"))


class Mentions:
    """This class remembers what each value became in a replay, and which answers said so."""

    def __init__(self) -> None:
        self._meanings: defaultdict[str, set[_Meaning]] = defaultdict(set)
        self._unedited: dict[tuple[str, str], str] = {}

    def as_recorded(self, key: Key, paired: Paired) -> Key:
        """Undo the edits in the answers that a request repeats, so that these need no place.

        One that is at a learnt place all the same stays, since it must agree with its binding.
        """

        def undone(placed: Placed) -> Placed:
            item = placed.item
            edited = item.text.strip()
            if item.kind not in _OF_THE_MODEL or not (
                was := self._unedited.get((item.name, edited))
            ):
                return placed
            spans = paired(item, item.text, text := item.text.replace(edited, was))
            kept = ((*span[:2], new) for new, span in spans if span[2].startswith(LEARNT))
            return placed._replace(item=replace(item, text=apply(text, kept)))

        return Key([*map(undone, key.items)]) if self._unedited else key

    def carried(
        self,
        step: Step,
        key: Key,
        renamed: list[Renamed],
        settled: Callable[[str], Iterable[range]],
    ) -> Step:
        """Return a step, whose key is `key`, with the new values in its answer.

        `settled` gives the parts of a text that are right as they are, such as its dates.
        """
        for item, start, end, new in renamed:
            words = _words_beside(item.text, start, end) | {"id", *words_of(item.name)}
            self._meanings[item.text[start:end]].add(_Meaning(words, new))
        if not self._meanings or step.is_socket:
            return step
        skipped = _SETTINGS + _OF_THE_MODEL if step.request else ()
        asked = [named(placed) for placed in key.items if placed.item.kind not in skipped]
        taken = {(each.item.digest, each.start) for each in renamed}

        def edited(text: str) -> str:
            edits: list[Edit] = []
            for value in filter(text.__contains__, self._meanings):
                meanings = self._meanings[value] | {
                    _Meaning(_words_beside(item.text, *found.span()), value)
                    for item in asked
                    for found in _mentions(value, item.text)
                    if (item.digest, found.start()) not in taken
                }
                for found in _mentions(value, text):
                    new = _meant(meanings, found)
                    edits += [(*found.span(), new)] if new else []
            closed = [*settled(text)] if edits else []
            free = []
            for edit in sorted(edits, key=lambda edit: edit[0] - edit[1]):
                if not any(edit[0] < each.stop and each.start < edit[1] for each in closed):
                    free.append(edit)
                    closed.append(range(*edit[:2]))
            return apply(text, sorted(free))

        if step.request and step.codec and step.codec.conversational:
            return self._in_a_models(step, edited)
        text = step.exchange.response_body.decode("utf-8", "surrogateescape")
        if step.request or "\0" in text or (new := edited(text)) == text:
            return step
        return step.replace(response_body=new.encode("utf-8", "surrogateescape"), chunks=[])

    def _in_a_models(self, step: Step, edited: Callable[[str], str]) -> Step:
        if not ((response := step.response) and step.codec and step.codec.encodes):
            return step

        def part_of(part: Part) -> Part:
            if isinstance(part, Text) and (text := edited(part.text)) != part.text:
                self._unedited["", text.strip()] = part.text.strip()
                return part.replace(text=text)
            if isinstance(part, ToolCall) and (text := edited(part.arguments)) != part.arguments:
                spelt = str if part.free_form else respelled
                self._unedited[part.name, spelt(text).strip()] = spelt(part.arguments).strip()
                return part.replace(arguments=text)
            return part

        messages = [
            c.message.replace(parts=[*map(part_of, c.message.parts)]) for c in response.choices
        ]
        pairs = [*zip(response.choices, messages, strict=True)]
        if all(choice.message.parts == message.parts for choice, message in pairs):
            return step
        choices = [choice.replace(message=message) for choice, message in pairs]
        return answered_with(
            step, response.replace(choices=choices), step.exchange.http_status or 200
        )


def _meant(meanings: set[_Meaning], found: re.Match[str]) -> str | None:
    """Return what a mention becomes. If no word fits, a value with one meaning may still do."""
    words = _words_beside(found.string, *found.span())
    best = max(len(words & each.words) for each in meanings)
    fitting = {each.new for each in meanings if len(words & each.words) == best}
    return fitting.pop() if len(fitting) == 1 and (best or _may_be_a_name(found)) else None
