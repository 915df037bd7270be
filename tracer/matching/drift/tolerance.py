"""This module finds values that may drift: clock readings, names of a run, and what varies."""

import re
from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC
from difflib import SequenceMatcher
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

from tracer.matching.drift.clocks import Clock, leads
from tracer.matching.drift.datetimes import CLOCK, TODAY, WEEKDAY
from tracer.matching.drift.folders import Folders
from tracer.matching.drift.hints import hints_in
from tracer.matching.drift.line_ends import ended_like, returns_in
from tracer.matching.drift.mentions import Renamed
from tracer.matching.drift.places import LEARNT, ORDER, VALUES, elements, kind_of, named, spans_at
from tracer.matching.drift.variations import variations
from tracer.matching.drift.zones import zone_named, zones_in
from tracer.matching.keys import Key
from tracer.model import jsonio
from tracer.model.canonical import Item, Placed, digest_of
from tracer.model.exchange import Moment, Surroundings
from tracer.model.places import Place
from tracer.protocols.clients import drifting
from tracer.protocols.edits.rewrite import Edit, apply
from tracer.redaction.masks import ANY_MASK, BARE
from tracer.redaction.patterns import TimedPattern
from tracer.redaction.shapes import is_opaque
from tracer.redaction.signed_urls import signings

_HEX = "[0-9a-fA-F]"
_UUID = (
    rf"(?:(?<!{_HEX})|(?<=\\[bf])){_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}(?!{_HEX})"
    # Without dashes, only the version and variant digits tell a UUID from a hash.
    rf"|(?<!{_HEX})[0-9a-f]{{12}}4[0-9a-f]{{3}}[89ab][0-9a-f]{{15}}(?!{_HEX})"
    # An ObjectId starts with a time, here from 2015 to 2038.
    r"|(?<![\w-])(?:5[5-9a-f]|[67][0-9a-f])[0-9a-f]{22}(?![\w-])"
)
_ULID = re.compile(r"01(?<![A-Za-z0-9]01)[A-HJKMNP-TV-Z][0-9A-HJKMNP-TV-Z]{23}(?![A-Za-z0-9])")
_WITH_DIGITS = f"(?a)(?=[0-9A-Za-f])(?:(?P<uuid>{_UUID})|(?=[0-9A-Z])(?P<clock>{CLOCK}))"
_WEEKDAY_TODAY = rf"{TODAY}[\\\"': ]+({WEEKDAY})"
_NEVER_MASKED = frozenset({"protocol", "model", "header"})
_NAMES_THE_PRESENT = re.compile(r"(?i)(?:today|now|current)[^\n\d]{0,30}\Z")
_IN_A_DATE = re.compile(r"(?<=\d)\\+(?=\d)")
_LONGEST_IN_RANGE = 40
TOOL_RESULT = "tool result"
_CACHED_ITEMS = 50_000
# A prompt whose date has changed is the same once masked, and a look-up is quicker than a digest.
_recent_digest = lru_cache(maxsize=16)(digest_of)

type Span = tuple[int, int, str]
"""A span holds where a value starts, where it ends, and its kind."""


class Value(NamedTuple):
    kind: str
    text: str
    ends_range: bool = False
    """The value is a date or time that closes a range, which the value just before it opens."""
    in_result: bool = False
    """The value stands in what a tool gave, and so comes from outside the program."""


class Masked(NamedTuple):
    digest: bytes
    values: tuple[Value, ...]
    dated: tuple[str, ...] = ()
    """These texts hold a date or time, and so may name its zone."""
    spellings: tuple[tuple[str, bytes], ...] = ()
    """These mark, by kind, the paths and the ends of lines that were not in their plain form."""


def _signatures(text: str) -> list[Span]:
    return [(*span, "signature") for span in signings(text)] if "=" in text else []


def _edited(text: str, start: int, end: int, edits: list[Edit]) -> str:
    """Return a stretch of a text, with those of the sorted edits made that lie within it."""
    own = edits[bisect_left(edits, (start,)) : bisect_left(edits, (end,))] if edits else ()
    return apply(text[start:end], ((a - start, b - start, new) for a, b, new in own if b <= end))


def _in_order(edits: Iterable[Edit]) -> list[Edit]:
    """Return the edits sorted, less each that overlaps an earlier or a longer one."""
    kept: list[Edit] = []
    for edit in sorted(edits, key=lambda edit: (edit[0], -edit[1])):
        if not kept or edit[0] >= kept[-1][1]:
            kept.append(edit)
    return kept


def _is_range(text: str, first: Span, second: Span) -> bool:
    """Say whether two dates form a range. Today's is in none, since a fixed date falls behind."""
    are_close = first[2] == second[2] == "clock" and second[0] - first[1] <= _LONGEST_IN_RANGE
    leads = (text[max(0, start - 40) : start] for start, _, _ in (first, second))
    return are_close and not any(map(_NAMES_THE_PRESENT.search, leads))


@lru_cache(maxsize=64)
def _clock(then: Moment, now: Moment, named: frozenset[str | None], setting: str | None) -> Clock:
    recorder, player = zone_named(then.zone), zone_named(now.zone) or UTC
    others = filter(None, map(zone_named, named))
    return Clock(then.at, now.at, recorder, player, others, zone_named(setting))


class Tolerance:
    """A tolerance knows which values may drift, and whether one pair did. It remembers no pair.

    `recorded` are the surroundings of the recorded steps, and `here` those of this run.
    """

    def __init__(
        self,
        volatile: Iterable[str],
        timezone: str | None = None,
        recorded: Iterable[Surroundings] = (),
        here: Surroundings | None = None,
        volatile_tools: Iterable[str] = (),
        places: Iterable[Place] = (),
    ) -> None:
        self._places = tuple(places)
        self._tools = list(volatile_tools)
        self._volatile = {
            f"volatile {each}": TimedPattern(each, "it allows no change there") for each in volatile
        }
        self._timezone, self._here = timezone, here or Surroundings()
        self.folders = Folders(recorded, self._here)
        self._items: dict[bytes, Masked] = {}
        self._keys: WeakKeyDictionary[Key, Masked] = WeakKeyDictionary()

    def find(self, text: str, learnt: Sequence[Span] = ()) -> list[Span]:
        found: list[Span] = []
        for kind, pattern in self._volatile.items():
            found += [(*span, kind) for span in pattern.spans(text) or ()]
        if BARE in text:
            found += [(*match.span(), "redacted") for match in ANY_MASK.finditer(text)]
        windows, words = hints_in(text)
        if words:
            found += [(*span, "the client's context") for span in drifting(text)]
        for window in windows:
            matches = re.compile(_WITH_DIGITS).finditer(text, *window)
            found += [(*match.span(), str(match.lastgroup)) for match in matches]
        if words:
            found += [(*match.span(1), "clock") for match in re.finditer(_WEEKDAY_TODAY, text)]
        found += _signatures(text)
        found += [(*match.span(), "uuid") for match in _ULID.finditer(text)]
        for start, end in self.folders.find(text):
            # A temporary file may be named after a UUID or the time, which then speaks for itself.
            inner = [at for at, last, _ in found if start < at < end < last + 1]
            inner += [at for at, _, _ in learnt if start < at < end]
            if inner and not self.folders.is_named(text[start:end]):
                above = re.match(r"(.*[^/\\])[/\\]", text[start : min(inner)])
                end = start + len(above[1]) if above else end
            found += [(start, end, "folder"), *self._dates_below(text, start, end)]
        for first, last, _ in learnt:
            found = [span for span in found if span[1] <= first or last <= span[0]]
        spans: list[Span] = []
        for start, end, kind in sorted([*found, *learnt], key=lambda span: (span[0], -span[1])):
            if not spans or start >= spans[-1][1]:
                spans.append((start, end, kind))
            elif end > spans[-1][1] and kind.startswith("volatile"):
                spans[-1] = spans[-1][0], end, kind
        return spans

    def _dates_below(self, text: str, start: int, end: int) -> Iterator[Span]:
        """Yield the dates that folders spell on Windows, as `2026/03/10` does elsewhere."""
        if not (slashes := self.folders.parted_like("/", text, start, end)):
            return
        last = self.folders.end_of_path(text, start, end)
        padding = {at for first, after, _ in slashes for at in range(first + 1, after)}
        places = [at for at in range(end, last + 1) if at not in padding]
        for match in re.finditer(_WITH_DIGITS, _edited(text, end, last, slashes)):
            if "/" in match[0]:
                yield places[match.start()], places[match.end()], "clock"

    def spans(self, item: Item, text: str) -> list[Span]:
        if item.kind in _NEVER_MASKED:
            return []
        # Another UUID or date in its address makes it another picture.
        if item.kind == "media":
            return _signatures(text)
        own = replace(item, text=text) if self._places and text != item.text else item
        return self.find(text, [(*at, kind_of(p)) for p in self._places for at in spans_at(p, own)])

    def _named(self, placed: Placed) -> Item:
        return named(placed) if self._places else placed.item

    def value_at(self, text: str, start: int, end: int, kind: str) -> str:
        """Return the value in a span. A folder or a date is one value, whatever its slashes."""
        value = text[start:end]
        if kind == "clock" and "\\" in value:
            return _IN_A_DATE.sub("/", value)
        return self.folders.plain(value) if kind == "folder" else value

    def _respelt(self, text: str, spans: list[Span]) -> tuple[list[Edit], list[tuple[str, bytes]]]:
        """Return the edits that make a text the same on each system, and marks of how it was."""
        edits = returns_in(text)
        marks = []
        if edits:
            lines = (line.endswith(("\r", "\\r")) for line in re.split(r"\n|\\n", text))
            marks.append(("line endings", bytes(lines)))
        for start, end, kind in spans:
            if kind == "folder":
                edits += (slashes := self.folders.parted_like("/", text, start, end))
                if slashes or text[start:end] != self.folders.plain(text[start:end]):
                    path = text[start : self.folders.end_of_path(text, start, end)]
                    marks.append((kind, digest_of(path)))
        return _in_order(edits) if edits else [], marks

    def item(self, item: Item) -> Masked:
        if (masked := self._items.get(item.digest)) is None:
            fixed, values, spellings = [item.kind, item.name], [], []
            for text in (item.text, item.detail):
                before: Span = 0, 0, ""
                edits, marks = self._respelt(text, spans := self.spans(item, text))
                spellings += marks
                for span in spans:
                    start, end, kind = span
                    fixed += _edited(text, before[1], start, edits), kind
                    fixed += elements(text[start:end]) if kind == ORDER else ()
                    value = self.value_at(text, *span)
                    # An order's 7 is not a customer's 7.
                    value = f"{kind} {value}" if kind.startswith(LEARNT) else value
                    values.append(
                        Value(kind, value, _is_range(text, before, span), item.kind == "result")
                    )
                    before = span
                fixed += _edited(text, before[1], len(text), edits), ""
            dated = (item.text,) if any(value.kind == "clock" for value in values) else ()
            digest = (_recent_digest if values else digest_of)(*fixed)
            masked = Masked(digest, tuple(values), dated, tuple(spellings))
            if len(self._items) >= _CACHED_ITEMS:
                self._items.clear()
            self._items[item.digest] = masked
        return masked

    def _is_free_result(self, placed: Placed) -> bool:
        if not (self._tools and placed.item.kind == "result"):
            return False
        name = placed.call.name if placed.call else placed.item.name
        return any(fnmatchcase(name, pattern) for pattern in self._tools)

    def _placed(self, placed: Placed) -> Masked:
        if not self._is_free_result(placed):
            return self.item(self._named(placed))
        return Masked(digest_of(TOOL_RESULT), (Value(TOOL_RESULT, placed.item.text),))

    def mask(self, key: Key) -> Masked:
        if (masked := self._keys.get(key)) is None:
            # A long history is nearly all known, unless an item's place can change what it is.
            known = {} if self._tools or self._places else self._items
            items = [known.get(each.item.digest) or self._placed(each) for each in key.items]
            digest = key.digest_with([item.digest for item in items])
            items = [item for item in items if item.values or item.spellings]
            values = tuple(value for item in items for value in item.values)
            dated = tuple(text for item in items for text in item.dated)
            spellings = tuple(mark for item in items for mark in item.spellings)
            masked = self._keys[key] = Masked(digest, values, dated, spellings)
        return masked

    def clock(self, then: Moment, now: Moment, texts: Iterable[str] = ()) -> Clock:
        zones = frozenset([self._timezone, *(zone for text in texts for zone in zones_in(text))])
        return _clock(then, Moment(now.at, now.zone or self._here.zone), zones, self._timezone)

    def is_free(self, kind: str, old: str, new: str) -> bool:
        """Say whether `old` may become `new`, whatever became of it elsewhere."""
        if kind == ORDER:
            return elements(old) == elements(new)
        if kind.startswith(LEARNT):
            return False
        if kind not in ("uuid", "redacted", "clock", "folder") or old == BARE:
            return True
        if kind == "folder" and old != new and self.folders.have_one_role(old, new):
            return True
        if kind in ("clock", "folder") and old != new and self._volatile:
            return self.steady(kind, old) == self.steady(kind, new)
        return False

    def steady(self, kind: str, text: str) -> str:
        """Return a value less its `volatile` parts, which only a date or a folder may have."""
        for pattern in self._volatile.values() if kind in ("clock", "folder") else ():
            text = apply(text, [(*span, "\0") for span in pattern.spans(text) or ()])
        return text

    def labels(self, value: Value, then: Moment) -> list[Hashable]:
        """Return the labels under which `Bindings.sources` looks for a recorded value."""
        kind, text, *_ = value
        return [self.steady(kind, text), *(leads(text, then.at) if kind == "clock" else ())]

    def may_become(self, kind: str, old: str, new: str, clock: Clock) -> bool:
        if old == new or self.is_free(kind, old, new):
            return True
        if kind == "clock":
            return bool(clock.moves(old, new))
        return self.folders.differ_by_chance(old, new) if kind == "folder" else kind != ORDER

    def edits(self, renamed: Callable[[str], str | None], key: str, text: str) -> list[Edit]:
        """Return the edits that put this run's values into one text of an answer."""
        edits: list[Edit] = []
        for start, end, kind in [] if is_opaque(key, text) else self.find(text):
            old = self.value_at(text, start, end, kind)
            if not (new := renamed(old)) or new == old:
                continue
            if kind == "folder":
                new = self.folders.spelt(new, text, start, end)
                edits += self.folders.parted_like(new, text, start, end)
            elif kind == "clock" and "/" in new:
                inner = (slash for at, _, slash in edits if start < at < end)
                own = _IN_A_DATE.findall(text[start:end])
                new = new.replace("/", next(inner, own[0] if own else "/"))
            is_spelt = kind in ("folder", "clock") and "\\" in new
            is_json = text.lstrip().startswith("{") and not is_spelt
            needs_escapes = is_json and jsonio.loads_or_none(f'"{new}"') is None
            edits.append((start, end, jsonio.dumps(new)[1:-1] if needs_escapes else new))
        return _in_order(edits)

    def paired(self, item: Item, old: str, new: str) -> Iterator[tuple[str, Span]]:
        """Yield each value in an item's `old` text, with the span that took its place in `new`."""
        for (start, end, _), span in self._pairs(item, old, new):
            yield old[start:end], span

    def _pairs(self, item: Item, old: str, new: str) -> Iterator[tuple[Span, Span]]:
        before, after = self.spans(item, old), self.spans(item, new)
        blocks = [(0, 0, len(before))]
        if [span[2] for span in before] != [span[2] for span in after]:
            was, now = (
                [(text[max(0, start - 4) : start], kind) for start, _, kind in spans]
                for text, spans in ((old, before), (new, after))
            )
            blocks = [*SequenceMatcher(None, was, now).get_matching_blocks()]
        for first, second, size in blocks:
            for n in range(size):
                yield before[first + n], after[second + n]

    def renamed(self, old: Key, new: Key) -> Iterator[Renamed]:
        """Yield the values that have changed at learnt places and within `volatile` text."""
        for was, now in (
            zip(old.items, new.items, strict=True) if self._places or self._volatile else ()
        ):
            if was.item.text == now.item.text or self._is_free_result(was):
                continue
            item = named(was)
            for value, (start, end, kind) in self.paired(item, now.item.text, item.text):
                if kind.startswith(LEARNT) and value != item.text[start:end]:
                    yield Renamed(item, start, end, value)
                elif kind in self._volatile:
                    for each in variations(item.text[start:end], value) or ():
                        if each.form in VALUES:
                            yield Renamed(item, start + each.start, start + each.end, each.new)

    def _below(self, text: str, start: int, end: int) -> str:
        """Return the rest of a path after its folder, less its separators and what may drift."""
        rest = re.sub(r"\\+", "/", text[end : self.folders.end_of_path(text, start, end)])
        return apply(rest, self.find(rest)).rstrip(".!)]")

    def aligned(
        self,
        old: Placed,
        then: Moment,
        new: Placed,
        now: Moment,
        agrees: Callable[[str, str, str], bool] = lambda kind, was, value: True,
        real_paths: bool = False,
    ) -> Placed:
        """Return `new` with the old values wherever drift is tolerable and `agrees` holds, so that
        a diff omits it. With `real_paths`, the path of another file stays as it was sent."""
        if self._is_free_result(old) and self._is_free_result(new):
            return new._replace(item=old.item)
        masked = self.item(item := self._named(new))
        if not (masked.values or masked.spellings or self.item(self._named(old)).spellings):
            return new
        clock = self.clock(then, now, masked.dated)

        def undone(before: str, after: str) -> str:
            edits: list[Edit] = []
            for (first, last, _), (start, end, kind) in self._pairs(item, before, after):
                plain = (
                    self.value_at(before, first, last, kind),
                    self.value_at(after, start, end, kind),
                )
                if not (self.may_become(kind, *plain, clock) and agrees(kind, *plain)):
                    continue
                if kind == "folder":
                    below = self._below(before, first, last), self._below(after, start, end)
                    if real_paths and below[0] != below[1]:
                        continue
                    edits += self.folders.parted_alike(before, (first, last), after, (start, end))
                edits.append((start, end, before[first:last]))
            after = apply(after, _in_order(edits))
            return apply(after, ended_like(before, after))

        text, detail = (
            undone(old.item.text, new.item.text),
            undone(old.item.detail, new.item.detail),
        )
        return new._replace(item=replace(new.item, text=text, detail=detail))
