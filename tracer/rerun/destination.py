"""Where a resent request goes, and which key, if any, may go with it."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from tracer.protocols.providers import KEY_HEADERS, PROVIDERS, Provider, provider_at

# By protocol: its own provider, the variable of its base URL, and the header of its key.
_HOMES = {
    "anthropic": ("anthropic", "ANTHROPIC_BASE_URL", "x-api-key"),
    "gemini": ("gemini", "GOOGLE_GEMINI_BASE_URL", "x-goog-api-key"),
    "gemini-interactions": ("gemini", "GOOGLE_GEMINI_BASE_URL", "x-goog-api-key"),
    "cohere": ("cohere", "CO_API_URL", "authorization"),
    "ollama": ("ollama", "OLLAMA_HOST", "authorization"),
    "bedrock-converse": ("bedrock", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "authorization"),
}
_OPENAI = ("openai", "OPENAI_BASE_URL", "authorization")
# These take their key in one header, whichever protocol they speak.
_OWN_KEY_HEADERS = {"azure": "api-key", "bedrock": "authorization"}
# Anyone can own a host under azure.com or amazonaws.com, so a wildcard proves nothing.
_BEDROCK = re.compile(
    r"bedrock-(runtime\.[a-z]{2}-[a-z]+-\d\.amazonaws\.com|mantle\.[a-z]{2}-[a-z]+-\d\.api\.aws)"
)


def home_of(protocol: str, environment: Mapping[str, str]) -> str:
    """The base URL that the user set for a protocol, or else the name of its provider."""
    name, variable, _ = _HOMES.get(protocol, _OPENAI)
    base = environment.get(variable, "")
    return base if "://" in base else name


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url.strip().lower())
    return parts.scheme, parts.netloc.rpartition("@")[2]


def _owner(url: str, protocol: str, named: bool, environment: Mapping[str, str]) -> Provider | None:
    home, variable, _ = _HOMES.get(protocol, _OPENAI)
    origin, provider = _origin(url), provider_at(urlsplit(url).hostname)
    bases = (environment.get(name, "") for name in (variable, "AZURE_OPENAI_ENDPOINT"))
    if named or origin in map(_origin, bases):
        return provider or next((known for known in PROVIDERS if known.name == home), None)
    own = provider and (origin[1] in provider.hosts or _BEDROCK.fullmatch(origin[1]))
    return provider if own and origin[0] == "https" else None


def key_headers(
    url: str, protocol: str, named: bool, environment: Mapping[str, str]
) -> dict[str, str]:
    """A key goes to its own provider, or to an upstream that the user `named`, and nowhere else."""
    owner = _owner(url, protocol, named, environment)
    if not (owner and owner.key_variable):
        return {}
    key = environment.get(owner.key_variable)
    if owner.name == "gemini":
        key = key or environment.get("GOOGLE_API_KEY")
    name = _OWN_KEY_HEADERS.get(owner.name, _HOMES.get(protocol, _OPENAI)[2])
    return {name: KEY_HEADERS[name] + key} if key else {}


def key_variable(url: str, protocol: str) -> str:
    owner = _owner(url, protocol, True, {})
    return (owner.key_variable if owner else None) or "no variable"
