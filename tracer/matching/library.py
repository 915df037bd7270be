"""The recorded steps of a replay, indexed by what their requests mean."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from tracer.matching.drift.tolerance import Tolerance
from tracer.matching.history import History
from tracer.matching.keys import Key, model_call_key, plain_key, tool_key
from tracer.matching.portable import portable_key
from tracer.matching.property_order import Orders, orders_of
from tracer.matching.routes import Address, host_of, hosts_of
from tracer.model.body import Dumper
from tracer.model.canonical import PORTABLE, Conversations, Placer, conversation, items_of, without
from tracer.model.exchange import Surroundings
from tracer.model.messages import Request
from tracer.protocols.clients import is_cached
from tracer.protocols.edits.rewrite import channels
from tracer.protocols.headers import choosing_headers
from tracer.protocols.providers import provider_at
from tracer.protocols.steps.step import Step
from tracer.redaction.masks import BARE, Masks
from tracer.settings import Settings


@dataclass
class Source:
    name: str
    steps: list[Step]
    """Redacted, and oldest first."""
    origin: str | None = None
    """What `name` stood for when it was read, such as `s2` for `last`."""
    masks: Masks | None = None
    """Those of the secrets that the source itself holds in the clear."""


@dataclass(eq=False)
class Keyed:
    """A request, recorded or live, with what it means."""

    step: Step
    """Redacted."""
    request: Request | None
    """With its server-held history filled in."""
    key: Key

    @cached_property
    def portable_key(self) -> Key:
        return self.portable_key_by(conversation)

    def portable_key_by(self, place: Placer) -> Key:
        codec = self.step.codec
        return portable_key(codec, self.request, place) if codec and self.request else self.key

    @cached_property
    def orders(self) -> Orders:
        return orders_of(self.step, self.request)

    @cached_property
    def headers(self) -> dict[str, str]:
        return choosing_headers(self.step.exchange.request_headers, self.request is not None)


@dataclass(eq=False)
class Entry(Keyed):
    source: str
    order: int
    """Its position among all the entries."""
    number: int | None
    """Its position among its source's model calls, from 1."""
    of: int
    used: bool = False
    requested: bool = False
    live: bool = False
    """It came from the upstream in this very session."""
    answer_values: frozenset[str] | None = None

    inner: list["Entry"] = field(default_factory=list)
    """For a tool's exchange: the calls that the tool made."""

    @cached_property
    def address(self) -> Address:
        return Address(host_of(self.step), self.step.call.path)

    @property
    def is_expected(self) -> bool:
        """Whether a replay that never asks for it has left something out."""
        tool = self.step.tool
        routine = tool.is_routine if tool else is_cached(self.step.call.path)
        return not (self.step.exchange.inside_tool or routine)

    @property
    def user_texts(self) -> list[str]:
        messages = self.request.messages if self.request else []
        return [message.text for message in messages if message.role == "user" and message.text]

    def __str__(self) -> str:
        if self.step.tool:
            return str(self.step.tool)
        if self.number is None:
            rest = "the rest of " if self.used and not self.requested else ""
            return f"{rest}{self.step.exchange.method} {self.step.call.path[:100]}"
        return f"step {self.number}" if self.live else f"step {self.number} of {self.of}"


type Index = dict[bytes, list[Entry]]


class Library:
    """Holds the steps of its sources in their order, and finds them by key in constant time.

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
        self.history = History()
        self.ignored = settings.ignore_params
        self._settings, self._here, self._dump = settings, here, Dumper()
        for source in sources:
            self._add(source, Conversations() if matched else lambda messages, rules: [])
        self.model_calls = [entry for entry in self.entries if entry.number]
        self.tools = [entry for entry in self.entries if entry.step.is_tool]
        self.hosts = hosts_of(entry.step for entry in self.entries)
        self._model_hosts = hosts_of(entry.step for entry in self.entries if entry.request)
        self.by_key = self._index(lambda entry: entry.key.digest)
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
            if step.exchange.inside_tool and caller:
                caller.inner.append(entry)
            elif step.is_tool:
                caller = entry

    def add_live(self, asked: Keyed, answered: Step, number: int) -> Entry:
        """Make a live answer one that its request can be served again."""
        order = len(self.entries)
        entry = Entry(answered, asked.request, asked.key, "this run", order, number, number)
        entry.live = entry.requested = True
        self.entries.append(entry)
        self.by_key.setdefault(entry.key.digest, []).append(entry)
        vars(self).pop("by_masked_key", None)
        return entry

    def read(
        self, step: Step, history: History, place: Placer = conversation
    ) -> tuple[Request | None, Key]:
        """A redacted request with its whole history, and its key."""
        if step.tool:
            return None, tool_key(step, step.tool, self.ignored)
        if self.ignored and step.call.body:
            step = step.replace(request=self._dump(without(step.call.body, self.ignored)))
        if step.codec is None or step.request is None or step.is_poll:
            return None, plain_key(step)
        request = history.expand(step.codec, step.request)
        return request, model_call_key(step, step.codec, request, place)

    def _index(self, digest: Callable[[Entry], bytes]) -> Index:
        index = defaultdict(list)
        for entry in self.entries:
            index[digest(entry)].append(entry)
        return dict(index)

    @cached_property
    def tolerance(self) -> Tolerance:
        recorded = filter(None, (entry.step.exchange.surroundings for entry in self.entries))
        own = self._settings
        return Tolerance(own.volatile, own.timezone, recorded, self._here, own.volatile_tools)

    @cached_property
    def held_values(self) -> set[str]:
        masked = (self.tolerance.mask(entry.key) for entry in self.entries)
        return {value.text for each in masked for value in each.values}

    @cached_property
    def masked_entries(self) -> list[Entry]:
        """Those whose requests hold a mask."""
        mark = BARE.encode()
        exchanges = ((entry, entry.step.exchange) for entry in self.entries)
        return [entry for entry, it in exchanges if BARE in it.url or mark in it.request]

    @cached_property
    def by_masked_key(self) -> Index:
        return self._index(lambda entry: self.tolerance.mask(entry.key).digest)

    @cached_property
    def by_portable_key(self) -> Index:
        place = Conversations()
        for entry in self.entries:
            entry.portable_key = entry.portable_key_by(place)
        return self._index(lambda entry: self.tolerance.mask(entry.portable_key).digest)

    def values_in_answer(self, entry: Entry) -> frozenset[str]:
        """The values in a recorded answer that a request may have given new ones for."""
        if entry.answer_values is None:
            payloads = [frame.data for frame in entry.step.frames]
            texts = {"".join(piece.text for piece in channel) for channel in channels(payloads)}
            values = (text[a:b] for text in texts for a, b, _ in self.tolerance.find(text))
            entry.answer_values = frozenset(values)
        return entry.answer_values

    def uuids_said(self, entry: Entry) -> list[str]:
        """Those in what the model said. Elsewhere an answer may echo what does not count."""
        response = entry.step.response
        items = items_of(response.message, PORTABLE) if response else []
        values = (value for item in items for value in self.tolerance.item(item).values)
        return [value.text for value in values if value.kind == "uuid"]

    def is_a_tools_own(self, entry: Entry) -> bool:
        """Traffic to a host that is no provider, which matches only on that host."""
        host = host_of(entry.step)
        return host not in self._model_hosts and provider_at(host) is None
