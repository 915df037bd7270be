"""This module finds the recorded step that a request means."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from heapq import merge
from itertools import chain
from typing import NamedTuple

from tracer.matching.alike import Alike
from tracer.matching.differences import Change
from tracer.matching.drift.bindings import Bindings, Objection
from tracer.matching.drift.mentions import Mentions, Renamed
from tracer.matching.entries import Entry, Keyed, Which
from tracer.matching.history import History
from tracer.matching.keys import Key, behaviour_headers, plain_key
from tracer.matching.library import Library
from tracer.matching.masked_places import Masker
from tracer.matching.property_order import loose_orders, other_orders
from tracer.matching.routes import Address, host_of, other_address, other_headers
from tracer.model.exchange import Moment
from tracer.options import Options
from tracer.protocols.clients import is_cached
from tracer.protocols.headers import choosing_headers
from tracer.protocols.providers import is_api_path
from tracer.protocols.steps.step import Step
from tracer.redaction.redactor import Redaction, Redactor
from tracer.redaction.values import is_distinct


@dataclass(eq=False)
class Asked(Keyed):
    """This class holds a live request in the form in which it is matched."""

    originals: dict[str, str]
    """This maps each of the request's placeholders to the value that it stands for."""
    address: Address
    moment: Moment


class Hit(NamedTuple):
    entry: Entry
    old: Key
    new: Key
    renamed: tuple[Renamed, ...] = ()
    """These values have changed too, though `new` does not show it."""


class Matcher:
    """A matcher finds only steps that mean what a request means, up to the tolerated drift."""

    def __init__(self, library: Library, redactor: Redactor, options: Options) -> None:
        self.history = History(library.history)
        self.options, self.mentions = options, Mentions()
        self.library = library
        self._redactor = redactor
        self.passes_over: Callable[[Step], bool] | None = None
        """This test picks the recorded steps that a request uses up without being served them."""
        self.rereads: Callable[[], bool] = lambda: False
        """This says whether a read that is made once more than recorded gets the last answer."""
        self.written: dict[str, int] = {}
        """This holds, for each host, the order of the latest served call that was no read."""

    @cached_property
    def bindings(self) -> Bindings:
        return self._no_bindings()

    def _no_bindings(self) -> Bindings:
        library = self.library
        return Bindings(library.tolerance, lambda: library.held_values, self._redactor.masks)

    def read(self, incoming: Step, by_proxy: bool, history: History | None = None) -> Asked:
        moment, known = incoming.exchange.moment, self.library.by_body.get(incoming.call.held)
        if known and _same_but_for_the_body(known, incoming):
            # The very bytes of a recorded request need neither redacting nor decoding.
            address = Address(host_of(incoming), incoming.call.path, by_proxy)
            return Asked(known.step, known.request, known.key, {}, address, moment)
        redaction = Redaction(self._redactor)
        step = redaction.request(incoming)
        request, key = self.library.read(step, history or self.history)
        if request is None and not by_proxy and key.digest not in self.library.by_key:
            # The first segment may be the name of an upstream that this replay was not told of.
            shorter = plain_key(step, "/" + step.call.path.lstrip("/").partition("/")[2])
            key = shorter if shorter.digest in self.library.by_key else key
        if request:
            key = self.mentions.as_recorded(key, lambda *args: self.library.tolerance.paired(*args))
        address = Address(host_of(step), step.call.path, by_proxy)
        return Asked(step, request, key, redaction.originals, address, moment)

    def match(self, incoming: Step, by_proxy: bool) -> tuple[Asked, Hit | None]:
        asked = self.read(incoming, by_proxy)
        if hit := self.find(asked):
            return asked, hit
        if hit := self._find_unheaded(asked):
            return asked, hit
        others = self._masked_as_recorded(asked)
        if self.options.repeat and asked.request and asked.request.conversation_id:
            # A new round starts the conversation over.
            others = chain(others, [self.read(incoming, by_proxy, History())])
        for other in others:
            if hit := self.find(other):
                for placeholder, value in other.originals.items():
                    self._redactor.masks.adopt_one(placeholder, value, is_distinct(value))
                return other, hit
        return asked, None

    def _find_unheaded(self, asked: Asked) -> Hit | None:
        """Find a step whose file was filtered of the headers that the request's key holds."""
        items = [placed for placed in asked.key.items if placed.item.kind != "header"]
        if len(items) == len(asked.key.items):
            return None
        hit = self.find(replace(asked, key=Key(items)))
        return hit if hit and hit.entry.step.exchange.lacks == "headers" else None

    def _masked_as_recorded(self, asked: Asked) -> Iterator[Asked]:
        """Yield the request masked as steps are, since the recorder may have had other secrets."""
        masker = Masker(self.library, self._redactor, asked.originals)
        entries = self.library.entries if asked.originals else self.library.masked_entries
        again = self.options.repeat or asked.step.is_read
        for entry in (each for each in entries if again or not each.used):
            if found := masker.like(entry.key, asked.key):
                yield replace(asked, key=found[0], originals=asked.originals | found[1])

    def other_choices(self, entry: Entry, asked: Asked) -> list[Change]:
        """Return the differences that count, though no key holds them."""
        changes: list[Change] = []
        if entry.step.is_tool or (entry.step.service and entry.step.service.is_a_machines):
            return changes
        if asked.step is not entry.step:
            changes = other_orders(entry.step, entry.orders, asked.step, asked.orders)
            changes += loose_orders(entry.request, asked.request) if self.options.exact else ()
        if is_foreign(entry, asked):
            return changes
        address, request = asked.address, entry.request
        could_be_a_tools = request is None and (address.by_proxy or not is_api_path(address.path))
        own_host = could_be_a_tools and self.library.is_a_tools_own(entry)
        decoded, named = bool(request), bool(request and request.model)
        held = address.host in self.library.hosts
        changes += other_address(entry.address, address, decoded, named, own_host, held)
        return [*changes, *other_headers(entry.step, entry.headers, asked.headers)]

    def candidates(
        self, asked: Asked, which: Which = "all", bindings: Bindings | None = None
    ) -> Iterator[Hit]:
        """Yield the steps that equal the request, or may once masked, the closest kind first.

        Steps that `bindings` would not allow may be left out.
        """
        alike = chain.from_iterable(self._kinds(asked, which, bindings))
        return (hit for hit in alike if not self.other_choices(hit.entry, asked))

    def _kinds(
        self, asked: Asked, which: Which, bindings: Bindings | None
    ) -> Iterator[Iterator[Hit]]:
        """Yield, for each way of being alike, the steps that are so."""
        library, equal = self.library, self.library.by_key.get(asked.key.digest)
        # An equal key of the recording may have been masked already.
        own = equal.entries[0].key if equal else asked.key

        def among(index: dict[bytes, Alike], key: Key) -> Iterable[Entry]:
            masked = library.tolerance.mask(key)

            def wanted(position: int) -> set[Hashable] | None:
                value = masked.values[position]
                return bindings.sources(value, asked.moment, asked.originals) if bindings else None

            return index[masked.digest].those(which, wanted) if masked.digest in index else ()

        if equal:
            yield (Hit(e, e.key, own) for e in equal.those(which))
        if (not self.options.exact or library.masked_entries) and library.has_others_like(own):
            others = (e for e in among(library.by_masked_key, own) if e.key.digest != own.digest)
            yield (Hit(e, e.key, own) for e in others if self._may_drift(e.key, own))
        codec = asked.step.codec
        if self.options.portable and asked.request and codec and codec.encodes:
            new = asked.portable_key
            alike = among(library.by_portable_key, new)
            foreign = [Hit(e, e.portable_key, new) for e in alike if is_foreign(e, asked)]
            yield (hit for hit in foreign if hit.old.digest == new.digest)
            yield (hit for hit in foreign if self._may_drift(hit.old, new))

    def _may_drift(self, old: Key, new: Key) -> bool:
        """Say whether keys may drift. `exact` allows only placeholders, which vary by machine."""
        if not self.options.exact:
            return True
        then, now = map(self.library.tolerance.mask, (old, new))
        pairs = zip(then.values, now.values, strict=True)
        is_spelt_alike = then.spellings == now.spellings
        return is_spelt_alike and all(
            was == value or was.kind == "redacted" for was, value in pairs
        )

    def objection(self, hit: Hit, asked: Asked, bindings: Bindings) -> Objection | None:
        mask = self.library.tolerance.mask
        then = hit.entry.step.exchange.moment
        return bindings.objection(mask(hit.old), then, mask(hit.new), asked.moment, asked.originals)

    def allows(self, hit: Hit, asked: Asked, bindings: Bindings) -> bool:
        return self.objection(hit, asked, bindings) is None

    def fits(self, entry: Entry, asked: Asked) -> bool:
        """Say whether a request matches one given step, which need not be in the library."""
        mask = self.library.tolerance.mask
        old, new = entry.key, asked.key
        may_drift = mask(old).digest == mask(new).digest and self._may_drift(old, new)
        is_alike = (old.digest == new.digest or may_drift) and not self.other_choices(entry, asked)
        return is_alike and self.allows(Hit(entry, old, new), asked, self.bindings)

    def _read_again(self, asked: Asked) -> Hit | None:
        """Return the answer after the one last served. It skips polls that a write overtook."""

        def first(which: Which, since: int = 0) -> Hit | None:
            kinds = self._kinds(asked, which, self.bindings)
            hits = merge(*kinds, key=lambda hit: hit.entry.order, reverse=which == "last used")
            later = (hit for hit in hits if hit.entry.order >= since)
            alike = (hit for hit in later if not self.other_choices(hit.entry, asked))
            return next((hit for hit in alike if self.allows(hit, asked, self.bindings)), None)

        if (last := first("last used")) is None:
            return None
        after, written = last.entry.order + 1, self.written.get(last.entry.address.host, -1)
        return first("unused", max(after, written)) or first("unused", after) or last

    def find(self, asked: Asked) -> Hit | None:
        if asked.step.is_read and self.rereads() and (again := self._read_again(asked)):
            return again
        for hit in self.candidates(asked, "unused", self.bindings):
            if self.allows(hit, asked, self.bindings) and not self._is_passed_over(hit.entry):
                return hit
        repeats = self.options.repeat or is_cached(asked.address.path)
        found = self._start_over(asked) if repeats else None
        return None if found and self._is_passed_over(found.entry) else found

    def _is_passed_over(self, entry: Entry) -> bool:
        if entry.live or not (self.passes_over and self.passes_over(entry.step)):
            return False
        entry.used = entry.requested = True
        return True

    def used_up(self, asked: Asked) -> list[Hit]:
        """Return the steps that would match, had they not been served already."""
        unbound = self._no_bindings()
        used = self.candidates(asked, "used", unbound)
        return [hit for hit in used if self.allows(hit, asked, unbound)]

    def _start_over(self, asked: Asked) -> Hit | None:
        if not (used := self.used_up(asked)):
            return None
        # A new round may bring new UUIDs. Steps that only fit under such a change come second.
        fitting = [hit for hit in used if self.allows(hit, asked, self.bindings)]
        for hit in fitting or used:
            hit.entry.used = False
        if fitting:
            return fitting[0]
        for hit in used:
            self.bindings.release(self.library.tolerance.mask(hit.old))
        return next((hit for hit in used if self.allows(hit, asked, self.bindings)), None)


def is_foreign(entry: Entry, asked: Asked) -> bool:
    """Say whether a recorded conversation is in another protocol than the request."""
    old, new = entry.step.codec, asked.step.codec
    return bool(old and new and old.conversational and old.dialect != new.dialect)


def _same_but_for_the_body(entry: Entry, live: Step) -> bool:
    recorded, request = entry.step, entry.step.request
    return (
        request is not None
        and not (request.previous_response_id or request.conversation_id)
        and recorded.call.path == live.call.path
        and (recorded.call.method, recorded.call.query) == (live.call.method, live.call.query)
        and behaviour_headers(recorded) == behaviour_headers(live)
        and entry.headers == choosing_headers(live.exchange.request_headers, True)
    )
