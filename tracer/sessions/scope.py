"""Which traffic is Tracer's business, and a tally of what was not."""

import re
from collections import Counter
from collections.abc import Iterable
from fnmatch import fnmatchcase

from tracer.matching.routes import host_of
from tracer.protocols.providers import is_api_path, is_mixed_host, provider_at
from tracer.protocols.steps.step import Step
from tracer.settings import Settings


class Hosts:
    """Host names, each with an optional port, in which `*` stands for anything."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = [re.sub(r"^\w+://|/.*", "", each.strip().lower()) for each in patterns]

    def hold(self, host: str, port: int) -> bool:
        names = (host.lower(), f"{host.lower()}:{port}")
        return any(fnmatchcase(name, pattern) for pattern in self.patterns for name in names)


class Scope:
    """Decides which traffic by proxy a session records or replays. The rest is only passed on."""

    def __init__(self, settings: Settings, known: Iterable[str]) -> None:
        """`known` are the hosts of the upstreams and of what is recorded."""
        self.included = Hosts(settings.include_hosts)
        self.ignored = Hosts(settings.ignore_hosts)
        self.passed: Counter[str] = Counter()
        self.distrusting: Counter[str] = Counter()
        """The hosts whose clients refused our certificate."""
        self.unreadable: Counter[str] = Counter()
        """Providers that were spoken to in gRPC."""
        self.hosts = set(known)

    def covers(self, step: Step, host: str, port: int) -> bool:
        if step.codec:
            self.hosts.add(host_of(step))
            return True
        is_known = host_of(step) in self.hosts and not is_mixed_host(host)
        is_a_provider = provider_at(host, port) is not None or is_api_path(step.call.path)
        return is_known or is_a_provider or self.included.hold(host, port)
