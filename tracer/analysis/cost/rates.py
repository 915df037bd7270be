"""A model's plain rates tell how a step's cost divides among its tokens."""

from collections.abc import Mapping

from tracer.analysis.cost import price_of
from tracer.protocols.bills.bill import Bill, Counts, Pass, names
from tracer.protocols.steps.step import Step
from tracer.settings import Price

_SAMPLE = 1000


def rates_of(step: Step, prices: Mapping[str, Price]) -> Price | None:
    models = names(step.model, step.request and step.request.model)

    def rate(*units: str) -> float | None:
        counts: Counts = {"input_tokens": 0} | dict.fromkeys(units, _SAMPLE)
        dollars = price_of(step, prices, Bill(models, step.usage, [Pass(counts)])).dollars
        return None if dollars is None else dollars * 1_000_000 / _SAMPLE

    if (plain := rate("input_tokens")) is None:
        return None
    return Price(
        input=plain,
        output=rate("output_tokens") or 0,
        cache_read=rate("input_tokens", "cache_read_tokens"),
        cache_write=rate("input_tokens", "cache_write_tokens"),
    )
