"""This module maps the gateway's paths to the upstreams behind them."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from tracer.errors import TracerError
from tracer.network import is_this_server
from tracer.protocols.clients import meant_url
from tracer.protocols.providers import PROVIDERS, BaseUrl, Provider

NOWHERE = "gateway"
"""A request is matched under this host when its path leads to no upstream."""

_BUILT_IN = {provider.name: provider.origin for provider in PROVIDERS if provider.origin}


def checked_url(url: str, what: str) -> str:
    try:
        parts = urlsplit(url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.geturl().rstrip("/")
    except ValueError:
        pass
    raise TracerError(f"{what} must be an http or https URL, such as http://127.0.0.1:1234.")


def _as_url(text: str, provider: Provider) -> str:
    """Return a variable's value as a URL, since Ollama's may hold just a host, or just a port."""
    if not provider.local_port or "://" in text:
        return text
    host = f"127.0.0.1{text}" if text.startswith(":") else text
    return f"http://{host}" if ":" in host else f"http://{host}:{provider.local_port}"


class Upstreams:
    """This table says where each path on the gateway leads. It never changes once it is made.

    A base URL in `environment` becomes its provider's upstream, unless one is named, or it leads
    to `own_port` on this machine, as it does after `tracer env`.
    """

    def __init__(
        self,
        named: Mapping[str, str],
        environment: Mapping[str, str] | None = None,
        own_port: int = 0,
    ) -> None:
        self.named = {
            name: checked_url(url, f"The upstream {name!r}" if name else "An upstream")
            for name, url in named.items()
        }
        self.from_variables: set[str] = set()
        for provider in PROVIDERS:
            for variable, route, suffix, _ in provider.base_urls:
                url = (environment or {}).get(variable, "").strip()
                if not (route and url) or route in self.named:
                    continue
                if is_this_server(url := _as_url(url, provider), own_port):
                    continue
                if provider.name in self.named:
                    self.named[route] = self.named[provider.name]
                else:
                    self.named[route + suffix] = checked_url(url, variable)
                    self.from_variables.add(variable)
        self.hosts = {urlsplit(url).netloc.rpartition("@")[2] for url in self.named.values()}
        self._moved: dict[str, str] = {}
        """A client that calls one of these base URLs is meant to call this path on the gateway."""
        for provider in PROVIDERS if named else ():
            own = {
                base: (environment or {}).get(base.variable, "").strip()
                for base in provider.base_urls
            }
            for base, url in own.items():
                usual = provider.origin and not any(own.values()) and provider.origin + base.suffix
                seen = _as_url(url, provider) if url else usual
                path = self.path_for(base, base.always and "" in named)
                if seen and path and base.variable not in self.from_variables:
                    self._moved[seen.rstrip("/")] = path.rstrip("/")

    def path_for(self, base: BaseUrl, anyway: bool) -> str | None:
        """Return the gateway's path for a base URL that has an upstream, or needs one `anyway`."""
        if base.route and (base.route in self.named or base.route + base.suffix in self.named):
            return f"/{base.route}{base.suffix}"
        if not anyway:
            return None
        return (base.suffix or "/") if "" in self.named else f"/{base.route}{base.suffix}"

    def instead_of(self, url: str) -> str | None:
        """Return the URL at a named upstream that takes the place of a provider's own."""
        seen = next((each for each in self._moved if url.startswith(f"{each}/")), None)
        return self.url_for(self._moved[seen] + url.removeprefix(seen)) if seen else None

    def url_for(self, target: str) -> str | None:
        """Return the URL for a path and query on the gateway, or None where it leads nowhere."""
        path, mark, query = target.partition("?")
        segments = path.split("/")
        for depth in (2, 1, 0):
            name = "/".join(segments[1 : depth + 1])
            base = self.named.get(name) or _BUILT_IN.get(name)
            # Azure's own paths begin with /openai/, and belong to the plain upstream.
            azure = "" in self.named and name not in self.named and "/deployments/" in path
            if base and len(segments) > depth and not (azure and name):
                return meant_url(_join(base, segments[depth + 1 :], query if mark else None))
        return None

    def nowhere(self, path: str) -> str:
        known = dict.fromkeys([*self.named, "openai", "anthropic", "gemini"])
        names = ", ".join(f"/{name}/" for name in known)
        return (
            f"Tracer's gateway has no upstream for {path.partition('?')[0][:200]}. "
            f"Name one with --upstream [NAME=]URL, or start the path with one of {names}"
        )


def _join(base: str, segments: list[str], query: str | None) -> str:
    base, _, own_query = base.partition("?")
    base = base.rstrip("/")
    # People name an upstream with or without the /v1 that the client also sends.
    if segments and re.fullmatch(r"v\d\w*", segments[0]) and base.endswith(f"/{segments[0]}"):
        segments = segments[1:]
    query = "&".join(filter(None, [own_query, query]))
    return "/".join([base, *segments]) + (f"?{query}" if query else "")
