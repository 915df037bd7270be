"""This module compares what a request's address and headers choose: model, tenant, operation.

These are no part of a key, since either side may not know them. A bare gateway URL has no host, and
an older recording has no value for a header.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

from tracer.matching.differences import Change
from tracer.matching.keys import operation_path
from tracer.model.exchange import header
from tracer.model.hosts import is_loopback
from tracer.protocols.headers import SELECTING
from tracer.protocols.providers import PROVIDERS
from tracer.protocols.steps.step import Step
from tracer.redaction.masks import PLACEHOLDER, is_mask
from tracer.upstreams import NOWHERE

_SERVES_ONE_MODEL = re.compile(
    r".*\.(models\.ai\.azure\.com|inference\.(ai|ml)\.azure\.com|endpoints\.huggingface\.cloud"
    r"|api\.baseten\.co|modal\.run|prediction\.vertexai\.goog|proxy\.runpod\.net|api\.runpod\.ai)"
)
_NAMED_IN_PATH = re.compile(r"/(?:deployments|(?:serving-)?endpoints|engines|models)/([^:]+?)/")
_OPERATION = re.compile(r"/(chat/completions|completions|embeddings|messages|responses)$")
_NO_CHOICE = re.compile(r"/v\d\w*(?=/|$)|/projects/[^/]+/locations/[^/]+")
_CHANCE = re.compile(rf"{PLACEHOLDER.pattern}|[0-9a-f]{{8}}(-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}")
_ASSUMED = {urlsplit(provider.origin).netloc for provider in PROVIDERS if provider.origin}


def host_of(step: Step) -> str:
    netloc = urlsplit(step.exchange.url).netloc.rpartition("@")[2]
    return netloc.lower().removesuffix(":443").removesuffix(":80")


def call_name(step: Step) -> str:
    """Name a call that is no step. Its host is told unless it is a model's or a local one."""
    host = host_of(step)
    is_told = step.is_outside and host != NOWHERE and not is_loopback(host)
    return f"{step.exchange.method} {host if is_told else ''}{step.call.path[:100] or '/'}"


def hosts_of(steps: Iterable[Step]) -> set[str]:
    """Return the steps' hosts, but not an MCP server's, of which only the MCP is recorded."""
    return {host_of(step) for step in steps if not step.is_tool}


class Address(NamedTuple):
    host: str
    path: str
    by_proxy: bool = True

    @property
    def is_known(self) -> bool:
        """Say whether the host is certain. The gateway assumes a provider's if told of no other."""
        return self.host != NOWHERE and (self.by_proxy or self.host not in _ASSUMED)

    def prefix(self, decoded: bool) -> str:
        """Return the part of the path that stands before the operation."""
        if decoded:
            found = _OPERATION.search(self.path)
            before = self.path[: found.start()] if found else ""
        else:
            before = self.path.removesuffix(operation_path(self.path))
        return PLACEHOLDER.sub("*", _NO_CHOICE.sub("", before))


@lru_cache(maxsize=256)
def other_address(
    old: Address, new: Address, decoded: bool, names_model: bool, own_host: bool, held: bool
) -> tuple[Change, ...]:
    """Return any change that counts. `own_host` pins the host; `held` says `new`'s is recorded."""
    if old[:2] == new[:2]:
        return ()
    known = old.is_known and new.is_known
    # A local server's port is often a new one in each run.
    same_host = old.host == new.host or (
        not held and all(is_loopback(each.host) for each in (old, new))
    )
    was, now = old.prefix(decoded), new.prefix(decoded)
    names = {found[1] for each in (was, now) if (found := _NAMED_IN_PATH.search(f"{each}/"))}
    # Part of a prefix may lie in an upstream's URL, of which a replay was not told.
    elsewhere = not (was.endswith(now) or now.endswith(was))
    if known and not same_host:
        dedicated = any(_SERVES_ONE_MODEL.fullmatch(each.host) for each in (old, new))
        differs = dedicated or own_host or (decoded and not names_model)
        differs = differs or (elsewhere and not names_model)
    elif known and new.by_proxy and not decoded:
        differs = was != now
    else:
        differs = elsewhere and (known or not names_model)
    change = Change("address", *((a.host if known else "") + a.path for a in (old, new)))
    return (change,) if differs or len(names) > 1 else ()


def other_headers(recorded: Step, old: dict[str, str], new: dict[str, str]) -> Iterator[Change]:
    exchange = recorded.exchange
    if old != new:
        # Only a list of all the headers tells that one was not sent.
        whole = exchange.surroundings or header(exchange.request_headers, "user-agent")
        for name in sorted(old | new if whole and exchange.lacks != "headers" else old):
            was, now = (_CHANCE.sub("*", side.get(name, "")) for side in (old, new))
            is_unknown = name not in old and exchange.lacks and SELECTING.fullmatch(name)
            if was != now and not (is_unknown or is_mask(old.get(name))):
                yield Change(f"header {name}", old.get(name), new.get(name))
