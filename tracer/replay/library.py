"""The recorded steps of a replay, indexed by what their requests mean."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from urllib.parse import urlsplit

from tracer.protocols.providers import provider_at
from tracer.protocols.step import Step
from tracer.replay.history import History
from tracer.replay.keys import Key, model_call_key, plain_key


@dataclass
class Source:
    name: str
    steps: list[Step]
    """Redacted, and oldest first."""


@dataclass(eq=False)
class Entry:
    step: Step
    key: Key
    source: str
    order: int
    """Its position among all the entries."""
    number: int | None
    """Its position among its source's model calls, from 1."""
    of: int
    used: bool = False

    def __str__(self) -> str:
        if self.number is None:
            return f"{self.step.exchange.method} {self.step.call.path}"
        return f"step {self.number} of {self.of}"


def host_of(step: Step) -> str:
    return urlsplit(step.exchange.url).netloc.lower().removesuffix(":443").removesuffix(":80")


class Library:
    def __init__(self, sources: list[Source]) -> None:
        self.names = [source.name for source in sources]
        self.entries: list[Entry] = []
        self.history = History()
        self.by_key: defaultdict[bytes, list[Entry]] = defaultdict(list)
        for source in sources:
            self._add(source)
        self.hosts = {host_of(entry.step) for entry in self.entries}
        self._model_hosts = {host_of(entry.step) for entry in self.entries if entry.number}

    def _add(self, source: Source) -> None:
        total = sum(step.request is not None for step in source.steps)
        number = 0
        for step in source.steps:
            if step.codec and step.request:
                request = self.history.expand(step.codec, step.request)
                self.history.add(request, partial(getattr, step, "response"))
                key, number = model_call_key(step, step.codec, request), number + 1
            else:
                key = plain_key(step)
            position = number if step.request else None
            entry = Entry(step, key, source.name, len(self.entries), position, total)
            self.entries.append(entry)
            self.by_key[key.digest].append(entry)

    def is_a_tools_own(self, entry: Entry) -> bool:
        """Traffic to a host that is no provider. By proxy, it matches only on that host."""
        host = host_of(entry.step)
        return host not in self._model_hosts and provider_at(host) is None
