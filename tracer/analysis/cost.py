"""What a step cost, in US dollars. The prices ship with genai-prices, so nothing is fetched."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from tracer.analysis import figures
from tracer.model.messages import Usage
from tracer.protocols.decoding.step import Step
from tracer.protocols.providers import provider_at
from tracer.settings import Price

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

_MILLION = 1_000_000


@lru_cache(maxsize=256)
def _listed(model: str, origin: str) -> "PriceCalculation | None":
    """Behind a host that is no known provider, such as a gateway, the model's name decides."""
    import genai_prices

    url = urlsplit(origin)
    api_urls: list[str | None] = [origin, f"{origin}/v1"]
    if (provider := provider_at(url.hostname, url.port)) is None or provider.resells:
        api_urls.append(None)
    for api_url in api_urls:
        try:
            return genai_prices.calc_price(genai_prices.Usage(), model, provider_api_url=api_url)
        except (LookupError, ValueError):
            continue
    return None


def warm_up() -> None:
    """Loading the prices takes most of a second, which no call should have to wait for."""
    _listed("gpt-4o", "https://api.openai.com")


def _own(price: Price, usage: Usage) -> float:
    read, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
    return (
        max(0, (usage.input_tokens or 0) - read - written) * price.input
        + read * (price.input if price.cache_read is None else price.cache_read)
        + written * (price.input if price.cache_write is None else price.cache_write)
        + (usage.output_tokens or 0) * price.output
    ) / _MILLION


def cost_of(step: Step, prices: Mapping[str, Price]) -> float | None:
    """None where the usage or the price is unknown. What was replayed cost nothing."""
    return 0 if step.exchange.replayed else price_of(step, step.usage, prices)


def price_of(step: Step, usage: Usage, prices: Mapping[str, Price]) -> float | None:
    """What this usage costs with the model and provider of `step`."""
    if not ((model := step.model) and step.codec) or usage.input_tokens is None:
        return None
    names = [model, (step.request.model if step.request else None) or model]
    exact = (prices[name] for name in names if name in prices)
    alike = (
        price for pattern, price in prices.items() for name in names if fnmatchcase(name, pattern)
    )
    if price := next(exact, None) or next(alike, None):
        return _own(price, usage)
    origin = "://".join(urlsplit(step.exchange.url)[:2])
    listed = _listed(names[0][:200], origin) or _listed(names[1][:200], origin)
    return _by_the_list(listed, usage, step.exchange.started_at) if listed else None


def _by_the_list(listed: "PriceCalculation", usage: Usage, moment: float) -> float | None:
    import genai_prices

    names = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
    counts = {name: count for name in names if (count := getattr(usage, name))}
    try:
        when = datetime.fromtimestamp(moment, UTC)
        price = listed.model.calc_price(
            genai_prices.Usage(**counts), listed.provider, genai_request_timestamp=when
        )
    except ValueError:  # The counts contradict one another.
        return None
    return float(price.total_price)


@dataclass
class Spent:
    calls: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float = 0
    unpriced_calls: int = 0

    def add(self, usage: Usage, cost: float | None) -> None:
        self += Spent(1, usage.input_tokens, usage.output_tokens, cost or 0, int(cost is None))

    def __iadd__(self, other: "Spent") -> "Spent":
        for name, more in vars(other).items():
            if more is not None:
                setattr(self, name, (getattr(self, name) or 0) + more)
        return self

    def __str__(self) -> str:
        tokens = figures.tokens(self.input_tokens, self.output_tokens)
        return f"tokens {tokens} · cost {figures.cost(self.cost, self.unpriced_calls)}"
