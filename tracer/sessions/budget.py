"""A budget stops a loop that has run away, in one session or in all the sessions of a server."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from tracer.analysis.cost import Cost, price_of
from tracer.analysis.figures import count
from tracer.matching.misses import Miss
from tracer.protocols.bills import bill_of
from tracer.protocols.steps.step import Step
from tracer.settings import Price


class Limits(NamedTuple):
    cost: float | None = None
    steps: int | None = None


@dataclass
class Budget:
    whose: str
    steps: int = 0
    _costs: dict[str, Cost] = field(default_factory=dict)

    def pay(self, step: Step, prices: Mapping[str, Price]) -> None:
        """Note a live call that has ended. It may come again, with more of its answer."""
        is_answered = step.status not in ("failed", "streaming") and step.exchange.http_status
        if is_answered and not step.is_poll and (bill := bill_of(step)):
            self._costs[step.exchange.uid] = price_of(step, prices, bill)

    def past_its_cost(self, most: float | None) -> Miss | None:
        costs = list(self._costs.values())
        spent = sum(cost.dollars or 0 for cost in costs)
        if most is not None and spent >= most:
            return Miss("over_budget", f"{self.whose} has spent its max_cost of ${most:g}")
        if most is not None and any(cost.dollars is None for cost in costs):
            advice = "Ask a stream for its usage, or give the model a price in the setting `prices`"
            unknown = f"{self.whose} has a max_cost, and a call's tokens or price are unknown"
            return Miss("over_budget", unknown, causes=(advice,))
        return None

    def take_a_step(self, most: int | None) -> Miss | None:
        if most is not None and self.steps >= most:
            return Miss(
                "over_budget", f"{self.whose} has taken its max_steps, {count(most, 'step')}"
            )
        self.steps += 1
        return None
