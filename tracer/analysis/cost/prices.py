"""One pass of a model is priced here, by the user's own price or by the list's.

A call on a cheaper tier that genai-prices does not list stays unknown, since the usual price would
overstate it. A region's surcharge counts only if it is listed. The tokens that people are shown
leave out further passes, such as compaction and advisors, though the cost includes them.
"""

from datetime import UTC, datetime, time
from decimal import Decimal
from typing import TYPE_CHECKING, NamedTuple

from tracer.analysis.cost.lists import Listed
from tracer.protocols.bills.bill import Counts
from tracer.settings import Price

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice, TieredPrices

_MILLION = 1_000_000
_FEES = ("web_searches", "social_searches", "storage_searches", "code_executions")
_PLAIN = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", *_FEES)
_AS_TEXT = ("input_text", "output_text", "cache_text_read", "output_reasoning")
_TEXT = {f"{unit}_tokens" for unit in ("input", "output", "cache_read", "cache_write", *_AS_TEXT)}
_NOT_PLAIN = {"requests_kcount", *(f"{unit}_mtok" for unit in _AS_TEXT)}
_DEARER = {"priority", "fast", "ultrafast", "performance"}
_CHEAPER = {"flex", "batch"}
# A count, and the rates of which a list must have one for the call to be priced at all.
_BASES = {
    "input_tokens": ("input_mtok",),
    "input_characters": ("input_mchars",),
    "audio_seconds": ("audio_hours", "input_audio_hours"),
    "input_document_pages": ("input_document_kpages",),
    "rerank_searches": ("rerank_searches_kcount",),
}


class Cost(NamedTuple):
    dollars: float | None = None
    """The amount is None where nothing has a price."""
    is_floor: bool = False
    """A part has no price, so the bill is at least this."""

    @property
    def is_unpriced(self) -> bool:
        """Say whether a price is missing, for the whole or for a part."""
        return self.dollars is None or self.is_floor


def by_own_price(price: Price, counts: Counts) -> Cost:
    if "input_tokens" not in counts:
        return Cost()
    read, written = counts.get("cache_read_tokens", 0), counts.get("cache_write_tokens", 0)
    dollars = (
        max(0, counts["input_tokens"] - read - written) * price.input
        + read * (price.input if price.cache_read is None else price.cache_read)
        + written * (price.input if price.cache_write is None else price.cache_write)
        + counts.get("output_tokens", 0) * price.output
    ) / _MILLION
    return Cost(dollars, any(counts.get(fee) for fee in _FEES))


def by_the_list(listed: Listed, counts: Counts, terms: dict[str, str], when: datetime) -> Cost:
    from genai_prices import Usage

    provider, model = listed
    is_usual = (_DEARER | _CHEAPER).isdisjoint(terms.values())
    if is_usual and (dollars := _of_plain_text(model.get_prices(when), counts)) is not None:
        return Cost(dollars)
    # A model that a cloud resells has its maker's rates, but not its maker's tiers.
    context = terms if terms and any(model is own for own in provider.models) else {}
    when = _when_listed(listed, context, when) if context else when
    usual = model.get_prices(when)
    listed_terms = {k for k, v in context.items() if model.get_prices(when, {k: v}) != usual}
    unlisted = {terms[key] for key in terms.keys() - listed_terms}
    rates = {key for key, rate in vars(usual).items() if rate is not None}
    is_free = not rates
    if not (is_free or any(rates.intersection(_BASES.get(unit, ())) for unit in counts)):
        return Cost()
    if unlisted & _CHEAPER and provider.id != "groq":  # Groq's flex tier has the usual rates.
        return Cost()
    is_floor = bool(unlisted & _DEARER) or _lacks_a_rate(provider.id, rates, counts)
    plain = {unit: counts[unit] for unit in _PLAIN if unit in counts}
    for given in (_with_overlaps(counts), plain):
        try:
            price = model.calc_price(
                Usage(**given), provider, genai_request_timestamp=when, price_context=context
            )
        except ValueError:  # The counts contradict one another.
            continue
        return Cost(float(price.total_price), is_floor or given is plain)
    return Cost()


def _of_plain_text(rates: "ModelPrice", counts: Counts) -> float | None:
    """Price the usual call directly, as genai-prices would spend most of pricing's time on it."""
    listed = vars(rates)
    sent, read = counts.get("input_tokens", -1), counts.get("cache_read_tokens", 0)
    written = counts.get("cache_write_tokens", 0)
    if sent < read + written or any(count and unit not in _TEXT for unit, count in counts.items()):
        return None
    if not _NOT_PLAIN.isdisjoint(listed):
        return None
    used = {
        "input_mtok": sent - read - written,
        "cache_read_mtok": read,
        "cache_write_mtok": written,
        "output_mtok": counts.get("output_tokens", 0),
    }
    charged = [(_flat(listed.get(rate), sent), count) for rate, count in used.items() if count]
    flat = [rate * Decimal(count) for rate, count in charged if rate is not None]
    return float(sum(flat) / _MILLION) if flat and len(flat) == len(charged) else None


def _flat(rate: "Decimal | TieredPrices | None", sent: float) -> Decimal | None:
    """Return a rate as one number. One with tiers is its base if the prompt reaches none."""
    if rate is None or isinstance(rate, Decimal):
        return rate
    base = getattr(rate, "base", None)
    return base if base is not None and all(sent < tier.start for tier in rate.tiers) else None


def _when_listed(listed: Listed, terms: dict[str, str], when: datetime) -> datetime:
    """Return the date to price at. A tier's rates date from their first check, not their start.

    They hold for an earlier call too, as long as the model's usual rates were the same.
    """
    starts = [
        getattr(variant.constraint, "start_date", when.date())
        for variant in listed.model.price_variants or ()
        if variant.when.items() <= terms.items()
    ]
    if not starts or min(starts) <= when.date():
        return when
    first = datetime.combine(min(starts), time(), UTC)
    return first if listed.model.get_prices(first) == listed.model.get_prices(when) else when


def _lacks_a_rate(provider: str, rates: set[str], counts: Counts) -> bool:
    """Say whether a rate is missing. genai-prices would skip the fee, or take the plain rate."""
    needed = {fee: f"{fee}_kcount" for fee in _FEES if "requests_kcount" not in rates}
    needed["cache_write_1h_tokens"] = "cache_write_1h_mtok"
    if "input_text_messages_kcount" in rates:  # No answer counts them.
        return True
    if provider in ("openai", "azure"):
        needed |= {f"{way}_audio_tokens": f"{way}_audio_mtok" for way in ("input", "output")}
    return any(counts.get(unit) and rate not in rates for unit, rate in needed.items())


def _with_overlaps(counts: Counts) -> Counts:
    """Add counts of cached media. Cached tokens of no stated kind are text, as far as possible."""
    overlaps = {}
    for kind in ("audio", "image", "video"):
        if sent := counts.get(f"input_{kind}_tokens"):
            others = counts.get("input_tokens", 0) - sent
            beyond = counts.get("cache_read_tokens", 0) - others
            overlaps[f"cache_{kind}_read_tokens"] = max(0, beyond)
    return overlaps | counts
