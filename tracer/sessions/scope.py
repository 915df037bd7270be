"""A scope decides the kind of each request. No earlier request of the session has a say in that."""

import re
from collections import Counter
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Literal

from tracer.matching.routes import host_of, hosts_of
from tracer.model.exchange import DOWNLOAD
from tracer.model.hosts import is_local
from tracer.protocols.services import OF_A_BROWSER
from tracer.protocols.steps.step import Step
from tracer.settings import Settings

type Kind = Literal["model", "outside", "login", "telemetry", "download", "local", "ignored"]
"""The first three are stored and replayed. `local` is any other call to loopback."""


def is_of_a_browser_itself(host: str) -> bool:
    return bool(re.fullmatch(OF_A_BROWSER, host))


class Hosts:
    """These patterns name hosts, each with an optional port, and `*` stands for anything."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = [re.sub(r"^\w+://|/.*", "", each.strip().lower()) for each in patterns]

    def hold(self, host: str, port: int) -> bool:
        names = (host.lower(), f"{host.lower()}:{port}")
        return any(fnmatchcase(name, pattern) for pattern in self.patterns for name in names)


class Scope:
    def __init__(self, settings: Settings, upstreams: Iterable[str]) -> None:
        self.included = Hosts(settings.include_hosts)
        self.ignored = Hosts(settings.ignore_hosts)
        self.passed: Counter[str] = Counter()
        """This counts, by host, the calls to loopback that were not recorded."""
        self.distrusting: Counter[str] = Counter()
        """This counts, by host, the clients that refused our certificate."""
        self._upstreams = set(upstreams)
        self._local_hosts: set[str] = set()
        self._local_calls: set[tuple[str, str]] = set()
        self._downloads: set[tuple[str, str]] = set()

    def know(self, recorded: list[Step]) -> None:
        """Take from a recording which local servers were included, and which answers too large."""
        of_models = hosts_of(step for step in recorded if step.codec)
        for step in recorded:
            if step.exchange.note == DOWNLOAD:
                self._downloads.add((host_of(step), step.call.path))
            elif not (step.codec or step.is_tool or step.service) and is_local(host_of(step)):
                if host_of(step) in of_models:  # That server may have another port in this run.
                    self._local_calls.add((step.call.method, step.call.path))
                else:
                    self._local_hosts.add(host_of(step))

    def is_the_programs_own(self, host: str, port: int) -> bool:
        """Say whether this is a local server that no setting or recording has named."""
        is_named = f"{host}:{port}" in self._upstreams | self._local_hosts
        return is_local(host) and not (is_named or self.included.hold(host, port))

    def kind_of(self, step: Step, target: tuple[str, int] | None) -> Kind:
        """Return a request's kind. `target` is where it goes, unless it came to the gateway."""
        if target and self.ignored.hold(*target):
            return "ignored"
        if step.codec:
            return "model"
        host, service = host_of(step), step.service
        included = bool(target and self.included.hold(*target))
        if service and (service.kind == "login" or not included):
            return service.kind
        if not (target and step.is_outside) or host in self._upstreams:
            return "model"
        if step.is_read and (host, step.call.path) in self._downloads:
            return "download"
        is_known = (
            host in self._local_hosts or (step.call.method, step.call.path) in self._local_calls
        )
        return "local" if is_local(host) and not (included or is_known) else "outside"
