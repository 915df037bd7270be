"""An entry is a recorded step in a replay, with its key and whether it has been served."""

from bisect import insort
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Literal

from tracer.matching.keys import Key
from tracer.matching.portable import portable_key
from tracer.matching.property_order import Orders, orders_of
from tracer.matching.routes import Address, call_name, host_of
from tracer.model.canonical import Placer, conversation
from tracer.model.messages import Request
from tracer.protocols.headers import choosing_headers
from tracer.protocols.steps.step import Step

type Which = Literal["all", "unused", "used", "last used"]
"""Entries come in their recorded order, but for `last used`, which goes backwards."""

ORDER = attrgetter("order")


@dataclass(eq=False)
class Keyed:
    """This class pairs a request, recorded or live, with the key that says what it means."""

    step: Step
    """The step has been redacted."""
    request: Request | None
    """The request has its server-held history filled in."""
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
    """The order is the entry's position among all the entries."""
    number: int | None
    """The number is the entry's position among its source's model calls, counted from 1."""
    of: int
    _used: bool = False
    requested: bool = False
    live: bool = False
    """A live entry came from the upstream in this very session."""
    answer_values: frozenset[str] | None = None

    inner: list["Entry"] = field(default_factory=list)
    """If the entry is a tool's exchange, these are the calls that the tool made."""
    dropped_from: list["Queue"] = field(default_factory=list, init=False)
    """These queues have found the entry used, and get it back if it is to be served again."""

    @property
    def used(self) -> bool:
        return self._used

    @used.setter
    def used(self, used: bool) -> None:
        self._used = used
        while self.dropped_from and not used:
            self.dropped_from.pop().take_back(self)

    @cached_property
    def address(self) -> Address:
        return Address(host_of(self.step), self.step.call.path)

    @property
    def is_expected(self) -> bool:
        """Say whether a replay that never asks for this entry has left something out."""
        tool = self.step.tool
        routine = tool.is_routine if tool else self.step.is_read or self.step.service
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
            return rest + call_name(self.step)
        return f"step {self.number}" if self.live else f"step {self.number} of {self.of}"


class Queue:
    """A queue holds entries in their recorded order, and passes over each used one only once."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self._waiting: list[Entry] = []

    def add(self, entry: Entry) -> None:
        self.entries.append(entry)
        self._waiting.append(entry)

    def take_back(self, entry: Entry) -> None:
        insort(self._waiting, entry, key=ORDER)

    def those(self, which: Which) -> Iterator[Entry]:
        if which == "unused":
            return self._unused()
        entries = reversed(self.entries) if which == "last used" else iter(self.entries)
        return entries if which == "all" else filter(attrgetter("used"), entries)

    def _unused(self) -> Iterator[Entry]:
        at = 0
        while at < len(self._waiting):
            if self._waiting[at].used:
                self._waiting.pop(at).dropped_from.append(self)
            else:
                yield self._waiting[at]
                at += 1
