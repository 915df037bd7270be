"""The gateway's paths, and the upstreams behind them."""

import re
from collections.abc import Iterable, Mapping
from urllib.parse import urlsplit

from tracer.errors import TracerError
from tracer.protocols.providers import OLLAMA_PORT, PROVIDERS

_BUILT_IN = {provider.name: provider.origin for provider in PROVIDERS if provider.origin}
_BUILT_IN["ollama"] = f"http://127.0.0.1:{OLLAMA_PORT}"
_NAMED = re.compile(r"([A-Za-z0-9][\w.-]*)=(.*)", re.DOTALL)


def parse_upstreams(arguments: Iterable[str]) -> dict[str, str]:
    """`NAME=URL` by its name, and a plain `URL` under the empty name."""
    matches = ((_NAMED.fullmatch(argument), argument) for argument in arguments)
    return dict((named[1], named[2]) if named else ("", plain) for named, plain in matches)


def checked_url(url: str, what: str) -> str:
    try:
        parts = urlsplit(url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.geturl().rstrip("/")
    except ValueError:
        pass
    raise TracerError(f"{what} must be an http or https URL, such as http://127.0.0.1:1234.")


class Routes:
    def __init__(self, upstreams: Mapping[str, str]) -> None:
        self.named = {
            name: checked_url(url, f"The upstream {name!r}" if name else "An upstream")
            for name, url in upstreams.items()
        }

    def add_base_url(self, prefix: str, url: str, variable: str) -> None:
        """Send the paths under `prefix` to a base URL that a client was configured with."""
        self.named[prefix] = checked_url(url, variable)

    def upstream(self, target: str) -> str | None:
        """The URL for a path and query on the gateway, or None where it leads nowhere."""
        path, mark, query = target.partition("?")
        segments = path.split("/")
        for depth in (2, 1, 0):
            name = "/".join(segments[1 : depth + 1])
            base = self.named.get(name) or _BUILT_IN.get(name)
            # Azure's own paths begin with /openai/, and belong to the plain upstream.
            azure = "" in self.named and name not in self.named and "/deployments/" in path
            if base and len(segments) > depth and not (azure and name):
                return _join(base, segments[depth + 1 :], query if mark else None)
        return None

    def hosts(self) -> set[str]:
        return {urlsplit(url).netloc.rpartition("@")[2] for url in self.named.values()}

    def nowhere(self, path: str) -> str:
        names = ", ".join(
            f"/{name}/" for name in dict.fromkeys([*self.named, "openai", "anthropic", "gemini"])
        )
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
