"""This module decides where a resent request goes, and which key, if any, may go with it."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from tracer.protocols.providers import KEY_HEADERS, Provider, home_of, provider_at


def usual_upstream(protocol: str, environment: Mapping[str, str]) -> str:
    """Return the base URL that the user set for a protocol, or else the name of its provider."""
    home = home_of(protocol)
    base = environment.get(home.base_urls[0].variable, "")
    return base if "://" in base else home.name


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url.strip().lower())
    return parts.scheme, parts.netloc.rpartition("@")[2]


def _owner(url: str, protocol: str, named: bool, environment: Mapping[str, str]) -> Provider | None:
    home, provider = home_of(protocol), provider_at(urlsplit(url).hostname)
    scheme, host = _origin(url)
    bases = home.base_urls[:1] + (provider.base_urls[:1] if provider else ())
    if named or (scheme, host) in (_origin(environment.get(b.variable, "")) for b in bases):
        return provider or home
    return provider if provider and provider.owns(host) and scheme == "https" else None


def key_headers(
    url: str, protocol: str, named: bool, environment: Mapping[str, str]
) -> dict[str, str]:
    """Return the key's header. A key goes only to its provider or an upstream the user `named`."""
    owner = _owner(url, protocol, named, environment)
    if not (owner and owner.key_variable):
        return {}
    key = environment.get(owner.key_variable) or environment.get(owner.other_key_variable or "")
    name = (owner if owner.header_is_fixed else home_of(protocol)).key_header
    return {name: KEY_HEADERS[name] + key} if key else {}


def key_variable(url: str, protocol: str) -> str:
    return (provider_at(urlsplit(url).hostname) or home_of(protocol)).key_variable or "no variable"
