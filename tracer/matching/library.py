"""A library holds the recorded steps of a replay, indexed by what their requests mean."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from tracer.matching.alike import Alike
from tracer.matching.drift.places import LEARNT
from tracer.matching.drift.tolerance import Masked, Tolerance
from tracer.matching.entries import Entry, Keyed, Queue
from tracer.matching.history import History
from tracer.matching.keys import Key, machine_login_key, model_call_key, plain_key, tool_key
from tracer.matching.routes import host_of, hosts_of
from tracer.model.body import Dumper
from tracer.model.canonical import PORTABLE, Conversations, Placer, conversation, items_of, without
from tracer.model.exchange import Surroundings
from tracer.model.messages import Request
from tracer.protocols.edits.rewrite import channels
from tracer.protocols.edits.scripts import Scripted
from tracer.protocols.providers import provider_at
from tracer.protocols.steps.step import Step
from tracer.redaction.masks import BARE, Masks
from tracer.settings import Settings


@dataclass
class Source:
    name: str
    steps: list[Step]
    """The steps are redacted, and the oldest comes first."""
    origin: str | None = None
    """The origin is what `name` stood for when it was read, such as `s2` for `last`."""
    masks: Masks | None = None
    """These masks stand for the secrets that the source itself holds in the clear."""
    script: list[Scripted] | None = None
    """A source may hold a script instead of steps."""


class Library:
    """A library holds the steps of its sources in order, and finds them by key in constant time.

    `here` is where they are being replayed. If nothing is to be `matched` with them, their keys
    leave the messages out.
    """

    def __init__(
        self,
        sources: list[Source],
        settings: Settings,
        here: Surroundings | None = None,
        *,
        matched: bool = True,
    ) -> None:
        self.sources = sources
        self.names = [source.name for source in sources]
        self.entries: list[Entry] = []
        self.by_key: dict[bytes, Queue] = defaultdict(Queue)
        self.history = History()
        self.ignored = settings.ignore_params
        self._settings, self._here, self._dump = settings, here, Dumper()
        for source in sources:
            self._add(source, Conversations() if matched else lambda messages, rules: [])
        self.model_calls = [entry for entry in self.entries if entry.number]
        self.tools = [entry for entry in self.entries if entry.step.is_tool]
        self.hosts = hosts_of(entry.step for entry in self.entries)
        self._model_hosts = hosts_of(entry.step for entry in self.entries if entry.request)
        self.by_body = {entry.step.exchange.request: entry for entry in self.model_calls}

    def _add(self, source: Source, place: Placer) -> None:
        total, number, caller = sum(step.is_numbered for step in source.steps), 0, None
        for step in source.steps:
            request, key = self.read(step, self.history, place)
            self.history.add(request, step)
            number += step.is_numbered
            position = number if step.is_numbered else None
            entry = Entry(step, request, key, source.name, len(self.entries), position, total)
            self.entries.append(entry)
            self.by_key[key.digest].add(entry)
            if step.exchange.inside_tool and caller:
                caller.inner.append(entry)
            elif step.is_tool:
                caller = entry

    def add_live(self, asked: Keyed, answered: Step, number: int) -> Entry:
        """Add a live answer to the library, so that it can be served if its request comes again."""
        order = len(self.entries)
        entry = Entry(answered, asked.request, asked.key, "this run", order, number, number)
        entry.live = entry.requested = True
        self.entries.append(entry)
        self.by_key[entry.key.digest].add(entry)
        vars(self).pop("by_masked_key", None)
        return entry

    def read(
        self, step: Step, history: History, place: Placer = conversation
    ) -> tuple[Request | None, Key]:
        """Return a redacted step's request with its whole history, and the request's key."""
        if step.tool:
            return None, tool_key(step, step.tool, self.ignored)
        if step.service and step.service.is_a_machines:
            return None, machine_login_key(step, step.service)
        if self.ignored and step.call.body:
            step = step.replace(request=self._dump(without(step.call.body, self.ignored)))
        if step.codec is None or step.request is None or step.is_poll:
            return None, plain_key(step)
        request = history.expand(step.codec, step.request)
        return request, model_call_key(step, step.codec, request, place)

    def _index(self, masked: Callable[[Entry], Masked]) -> dict[bytes, Alike]:
        index: dict[bytes, Alike] = defaultdict(lambda: Alike(self.tolerance, masked))
        for entry in self.entries:
            index[masked(entry).digest].add(entry)
        return dict(index)

    @cached_property
    def tolerance(self) -> Tolerance:
        recorded = filter(None, (entry.step.exchange.surroundings for entry in self.entries))
        own = self._settings
        firsts = (step.exchange for source in self.sources for step in source.steps[:1])
        places = dict.fromkeys(place for exchange in firsts for place in exchange.varies)
        return Tolerance(
            own.volatile, own.timezone, recorded, self._here, own.volatile_tools, places
        )

    @cached_property
    def held_values(self) -> set[str]:
        masked = (self.tolerance.mask(entry.key) for entry in self.entries)
        # A counter soon reaches a value that another row had when it was recorded.
        return {v.text for each in masked for v in each.values if not v.kind.startswith(LEARNT)}

    @cached_property
    def masked_entries(self) -> list[Entry]:
        """Return the entries whose requests hold a mask."""
        mark = BARE.encode()
        exchanges = ((entry, entry.step.exchange) for entry in self.entries)
        return [entry for entry, it in exchanges if BARE in it.url or mark in it.request]

    @cached_property
    def by_masked_key(self) -> dict[bytes, Alike]:
        return self._index(lambda entry: self.tolerance.mask(entry.key))

    def has_others_like(self, key: Key) -> bool:
        """Say whether any entry has a key that differs from this one, but not once masked."""
        alike = self.by_masked_key.get(self.tolerance.mask(key).digest, ())
        equal = self.by_key.get(key.digest)
        return len(alike) > (len(equal.entries) if equal else 0)

    @cached_property
    def by_portable_key(self) -> dict[bytes, Alike]:
        place = Conversations()
        for entry in self.entries:
            entry.portable_key = entry.portable_key_by(place)
        return self._index(lambda entry: self.tolerance.mask(entry.portable_key))

    def values_in_answer(self, entry: Entry) -> frozenset[str]:
        """Return the values in a recorded answer that a request may have given new ones for."""
        if entry.answer_values is None:
            payloads = [frame.data for frame in entry.step.frames]
            texts = {"".join(piece.text for piece in channel) for channel in channels(payloads)}
            spans = ((text, *span) for text in texts for span in self.tolerance.find(text))
            entry.answer_values = frozenset(self.tolerance.value_at(*each) for each in spans)
        return entry.answer_values

    def uuids_said(self, entry: Entry) -> list[str]:
        """Return the UUIDs that the model said. The rest of an answer may echo irrelevant ones."""
        response = entry.step.response
        items = items_of(response.message, PORTABLE) if response else []
        values = (value for item in items for value in self.tolerance.item(item).values)
        return [value.text for value in values if value.kind == "uuid"]

    def is_a_tools_own(self, entry: Entry) -> bool:
        """Say whether an entry went to a host that is no provider, and so matches only there."""
        host = host_of(entry.step)
        return host not in self._model_hosts and provider_at(host) is None
