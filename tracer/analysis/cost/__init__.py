"""A step's cost in US dollars comes from its provider, the user's prices, or the price lists."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from fnmatch import fnmatchcase

from tracer.analysis import figures
from tracer.analysis.cost import lists
from tracer.analysis.cost.prices import Cost, by_own_price, by_the_list
from tracer.model.messages import Usage
from tracer.protocols.bills import bill_of
from tracer.protocols.bills.bill import Bill, Pass
from tracer.protocols.steps.step import Step
from tracer.settings import Price

__all__ = ["Cost", "Spent", "cost_of", "estimate_of", "price_of", "warm_up"]


def warm_up() -> None:
    """Load the prices now. That takes most of a second, which no call should have to wait for."""
    if listed := lists.find(("gpt-4o",), "https://api.openai.com"):
        by_the_list(listed, {"input_tokens": 1, "web_searches": 1}, {}, datetime.now(UTC))


def cost_of(step: Step, prices: Mapping[str, Price], bill: Bill | None = None) -> Cost:
    """Return what a step cost, which is nothing if it was replayed."""
    return Cost(0) if step.exchange.replayed else price_of(step, prices, bill)


def price_of(step: Step, prices: Mapping[str, Price], bill: Bill | None = None) -> Cost:
    """Return what the step cost when a provider answered it. Give its `bill` if that is at hand."""
    if (bill := bill or bill_of(step)) is None:
        return Cost()
    if bill.reported is not None:
        return Cost(bill.reported)
    costs = [_price_of_pass(step, bill, each, prices) for each in bill.passes]
    if not (known := [cost.dollars for cost in costs if cost.dollars is not None]):
        return Cost()
    return Cost(sum(known), bill.has_more or any(cost.is_unpriced for cost in costs))


def estimate_of(unsent: Step, original: Step, prices: Mapping[str, Price]) -> float | None:
    """Return what a request will cost, if it uses as much as `original` did."""
    bill, used = bill_of(unsent), bill_of(original)
    if not (bill and used):
        return None
    if (bill.models[-1:], unsent.provider) == (used.models[-1:], original.provider):
        return price_of(unsent, prices, used).dollars
    passes = [Pass(each.counts) if each.model in used.models else each for each in used.passes]
    return price_of(unsent, prices, replace(bill, passes=passes)).dollars


def _price_of_pass(step: Step, bill: Bill, used: Pass, prices: Mapping[str, Price]) -> Cost:
    names = [used.model] if used.model and used.model not in bill.models else bill.models
    exact = (prices[name] for name in names if name in prices)
    alike = (prices[key] for key in prices for name in names if fnmatchcase(name, key))
    if price := next(exact, None) or next(alike, None):
        return by_own_price(price, used.counts)
    exchange = step.exchange
    routes = (value for name, value in exchange.response_headers if name == "x-inference-provider")
    address = exchange.url.partition("?")[0]
    if not (names and (listed := lists.find(tuple(names), address, next(routes, None)))):
        return Cost()
    when = datetime.fromtimestamp(exchange.started_at, UTC)
    return by_the_list(listed, used.counts, bill.terms, when)


@dataclass
class Spent:
    calls: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float = 0
    unpriced_calls: int = 0

    def add(self, usage: Usage, cost: Cost) -> None:
        tokens = usage.input_tokens, usage.output_tokens
        self += Spent(1, *tokens, cost.dollars or 0, int(cost.is_unpriced))

    def __iadd__(self, other: "Spent") -> "Spent":
        for name, more in vars(other).items():
            if more is not None:
                setattr(self, name, (getattr(self, name) or 0) + more)
        return self

    def __str__(self) -> str:
        tokens = figures.tokens(self.input_tokens, self.output_tokens)
        return f"tokens {tokens} · cost {figures.cost(self.cost, self.unpriced_calls)}"
