"""This module finds a model in the price lists that ship with genai-prices. It fetches nothing."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from tracer.protocols.providers import provider_at

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

# Only their makers set a price for these. Others may well run on the user's own machine.
_CLOSED = re.compile(
    r"gpt-(?!oss)|o\d|claude|gemini|grok|tts-1|whisper-1|voyage-|(mi|code)stral-embed"
)
# These are closed too, but their makers' lists do not claim them by name.
_UNCLAIMED = {
    "openai": re.compile(
        r"text-embedding-|chatgpt-|codex-|computer-use|ft:gpt-|(davinci|babbage)-002|\w+-moderation"
    ),
    "cohere": re.compile(r"(embed|rerank)-v\d"),
    "perplexity": re.compile(r"sonar"),
}


class Listed(NamedTuple):
    provider: "Provider"
    model: "ModelInfo"


@lru_cache(maxsize=256)
def find(names: tuple[str, ...], address: str, routed_to: str | None = None) -> Listed | None:
    """Find a model's listing. Behind an unknown host, such as a gateway, its name decides."""
    from genai_prices.data_snapshot import get_snapshot

    lists, url = get_snapshot().providers, urlsplit(address)
    known = provider_at(url.hostname, url.port)
    own = known and (known.price_list or known.name)
    names = tuple(name.lower().removeprefix("models/") for name in names)
    if own == "huggingface":
        # Its router is told whom to ask by a suffix, or else says whom it chose.
        own += "_" + (routed_to or names[-1].partition(":")[2])
        names = tuple(name.partition(":")[0] for name in names)
    elif own == "aws":
        # Only the name that was asked for tells the region, and Mantle's have no version.
        names = (*reversed(names), f"{names[-1]}-1:0")
    by_name = [each for each in lists if each.id == own]
    by_host = by_name or [each for each in lists if re.match(each.api_pattern, address)]
    tries = [(each, name) for each in by_host[:1] for name in names]
    if known is None or known.resells:
        bare = [name.rpartition("/")[2] for name in names]
        closed = [name for name in bare if known or _CLOSED.match(name)]
        for name in dict.fromkeys([*names, *closed, *(name.replace(".", "-") for name in closed)]):
            makers = (each for each in lists if each.model_match)
            tries += [(each, name) for each in makers if each.model_match.is_match(name)][:1]  # type: ignore[union-attr]
        for maker in (each for each in lists if each.id in _UNCLAIMED):
            tries += [(maker, name) for name in bare if _UNCLAIMED[maker.id].match(name)]
    for provider, name in tries:
        if model := provider.find_model(name, all_providers=lists):
            return Listed(provider, model)
    return None
