"""A scope says which traffic is Tracer's business, and keeps a tally of what was not."""

import re
from collections import Counter
from collections.abc import Iterable
from fnmatch import fnmatchcase

from tracer.matching.routes import host_of
from tracer.protocols.providers import is_api_path, is_mixed_host, provider_at
from tracer.protocols.steps.step import Step
from tracer.settings import Settings


class Hosts:
    """These patterns name hosts, each with an optional port, and `*` stands for anything."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = [re.sub(r"^\w+://|/.*", "", each.strip().lower()) for each in patterns]

    def hold(self, host: str, port: int) -> bool:
        names = (host.lower(), f"{host.lower()}:{port}")
        return any(fnmatchcase(name, pattern) for pattern in self.patterns for name in names)


class Scope:
    """A scope decides which traffic by proxy is recorded or replayed. The rest is passed on."""

    def __init__(self, settings: Settings, known: Iterable[str]) -> None:
        """Start from the `known` hosts, which are those of the upstreams and of the recording."""
        self.included = Hosts(settings.include_hosts)
        self.ignored = Hosts(settings.ignore_hosts)
        self.passed: Counter[str] = Counter()
        self.distrusting: Counter[str] = Counter()
        """This counts, by host, the clients that refused our certificate."""
        self.unreadable: Counter[str] = Counter()
        """This counts, by host, the connections that spoke gRPC to a provider."""
        self.hosts = set(known)

    def covers(self, step: Step, host: str, port: int) -> bool:
        if step.codec:
            self.hosts.add(host_of(step))
            return True
        is_known = host_of(step) in self.hosts and not is_mixed_host(host)
        is_a_provider = provider_at(host, port) is not None or is_api_path(step.call.path)
        return is_known or is_a_provider or self.included.hold(host, port)
