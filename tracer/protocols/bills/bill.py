"""This module defines a bill, less its prices, and reads what all providers' bills share."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tracer.model.jsonio import Json, JsonObject, dig
from tracer.model.messages import Usage

type Counts = dict[str, float]
"""Counts are keyed by the units of genai-prices. A narrower count is part of the wider one."""

_TICKS_IN_A_DOLLAR = 10**10
_MODALITIES = {kind: kind for kind in ("text", "audio", "image", "video")} | {"document": "image"}
# As Google's clients get them when they ask for numbers.
_NUMBERED = {"1": "text", "2": "image", "3": "video", "4": "audio", "5": "image"}
_INPUT, _CACHED, _OUTPUT = "input_{}_tokens", "cache_{}_read_tokens", "output_{}_tokens"
# Where tokens are told apart by modality: as an object of counts, or as a list of them.
_BY_MODALITY = {
    "prompt_tokens_details": _INPUT,
    "input_tokens_details": _INPUT,
    "input_token_details": _INPUT,
    "promptTokensDetails": _INPUT,
    "toolUsePromptTokensDetails": _INPUT,
    "input_tokens_by_modality": _INPUT,
    "tool_use_tokens_by_modality": _INPUT,
    "input_tokens_details.cached_tokens_details": _CACHED,
    "cacheTokensDetails": _CACHED,
    "cached_tokens_by_modality": _CACHED,
    "completion_tokens_details": _OUTPUT,
    "output_tokens_details": _OUTPUT,
    "candidatesTokensDetails": _OUTPUT,
    "responseTokensDetails": _OUTPUT,
    "output_tokens_by_modality": _OUTPUT,
}
_UNITS = {
    "cache_creation.ephemeral_1h_input_tokens": "cache_write_1h_tokens",
    "server_tool_use.web_search_requests": "web_searches",
    "server_tool_use_details.web_search_requests": "web_searches",
    "server_side_tool_usage_details.web_search_calls": "web_searches",
    "server_side_tool_usage_details.x_search_calls": "social_searches",
    "num_search_queries": "web_searches",
    "prompt_audio_seconds": "input_audio_seconds",
    "seconds": "input_audio_seconds",
    "billable_audio_seconds": "audio_seconds",
}


class Pass(NamedTuple):
    """A pass is one use of a model. A call may take several, and each has its own price."""

    counts: Counts
    model: str | None = None
    """The model is named where it may not be the call's own."""


@dataclass
class Bill:
    models: list[str]
    """The call's model has these names: first as it answered, then as it was asked for."""
    usage: Usage
    passes: list[Pass] = field(default_factory=list)
    """There are no passes where the answer does not say what was used."""
    terms: dict[str, str] = field(default_factory=dict)
    """The terms are whatever changes the rates, such as the service tier."""
    reported: float | None = None
    """The provider itself reported this cost, in US dollars."""
    has_more: bool = False
    """Something is charged that the passes do not count."""


def amount(value: Json, *paths: str) -> float | None:
    """Return the first sensible number at any of these dotted paths."""
    for path in paths if value else ():
        if type(found := dig(value, path)) in (int, float) and 0 <= found < 2**53:
            return found  # type: ignore[no-any-return]
    return None


def objects(value: Json) -> list[JsonObject]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def names(*values: Json) -> list[str]:
    return [*dict.fromkeys(value[:200] for value in values if value and isinstance(value, str))]


def _by_modality(details: Json) -> list[tuple[str, float | None]]:
    if isinstance(details, dict):
        return [(kind, amount(details, f"{kind}_tokens")) for kind in _MODALITIES]
    kinds = ((str(item.get("modality")).lower(), item) for item in objects(details))
    return [(kind, amount(item, "tokenCount", "tokens")) for kind, item in kinds]


def counts_of(usage: Usage) -> Counts:
    extra = usage.extra
    known = {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cache_read_tokens": usage.cache_read_tokens,
        "cache_write_tokens": usage.cache_write_tokens,
        "output_reasoning_tokens": usage.reasoning_tokens,
    }
    counts: Counts = {unit: count for unit, count in known.items() if count is not None}

    def add(unit: str, count: float | None) -> None:
        if count:
            counts[unit] = counts.get(unit, 0) + count

    for path, unit in _UNITS.items():
        add(unit, amount(extra, path))
    for path, unit in _BY_MODALITY.items():
        if path.partition(".")[0] in extra:
            for kind, count in _by_modality(dig(extra, path)):
                if modality := _MODALITIES.get(kind) or _NUMBERED.get(kind):
                    add(unit.format(modality), count)
    for written in objects(extra.get("cacheDetails")):
        if written.get("ttl") == "1h":
            add("cache_write_1h_tokens", amount(written, "inputTokens"))
    for grounding in objects(extra.get("grounding_tool_count")):
        searched = grounding.get("type") == "google_search"
        add("web_searches" if searched else "storage_searches", amount(grounding, "count"))
    # Perplexity counts these two outside the completion.
    for key in ("citation_tokens", "reasoning_tokens") if "citation_tokens" in extra else ():
        add(f"output_{key}", amount(extra, key))
        add("output_tokens", amount(extra, key))
    if "audio_seconds" not in counts:
        add("audio_seconds", counts.get("input_audio_seconds"))
    return counts


def reported_in(usage: Json) -> float | None:
    if (ticks := amount(usage, "cost_in_usd_ticks")) is not None:
        return ticks / _TICKS_IN_A_DOLLAR
    dollars = amount(usage, "cost", "cost.total_cost", "estimated_cost")
    if dollars is not None and dig(usage, "is_byok") is True:
        # With the user's own key a router reports only its fee, and the provider bills the rest.
        rest = amount(usage, "cost_details.upstream_inference_cost")
        return dollars + rest if rest else None
    return dollars
