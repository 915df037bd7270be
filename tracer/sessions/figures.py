"""A test sees the tokens and the cost of what was recorded, though a replay costs nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tracer.analysis.cost import Cost, Spent, price_of
from tracer.model.exchange import Exchange
from tracer.model.runs import Run, ToolUse
from tracer.protocols.bills import bill_of
from tracer.protocols.steps.step import Step
from tracer.settings import Settings
from tracer.store.read import queries, refs
from tracer.store.store import add_session, open_writer
from tracer.store.writer import SessionRow


@dataclass
class Figures:
    runs: list[Run] = field(default_factory=list)
    total: Spent = field(default_factory=Spent)
    """The total includes the calls that are no step, such as those for embeddings."""
    uncounted: int = 0
    """The provider did not say how many tokens this many calls used."""

    @property
    def tool_calls(self) -> list[tuple[int, ToolUse]]:
        """Return the application's calls in the order in which they were asked for, by step."""
        steps = sorted(
            (step for run in self.runs for step in run.steps), key=lambda it: int(it.id[1:])
        )
        uses = ((number, use) for number, step in enumerate(steps, 1) for use in step.tool_calls)
        return [(number, use) for number, use in uses if not use.call.provider_run]


def figures_of(
    steps: list[Step], origins: Mapping[str, Exchange], name: str, settings: Settings
) -> Figures:
    """Work the figures out in a database in memory. `origins` has what was replayed."""
    figures, costs = Figures(), dict[str, Cost]()
    with open_writer(None, settings) as writer:
        session_id = add_session(writer, SessionRow(name=name), steps)
        for number in writer.db.column(
            "select id from exchanges where status != 'failed' and poll_of is null"
        ):
            step = Step(writer.wire.read(number))
            if origin := origins.get(step.exchange.uid):
                # A price depends on the host and on the day.
                url = origin.url if Step(origin).protocol == step.protocol else step.exchange.url
                step = step.replace(started_at=origin.started_at, url=url)
            if bill := bill_of(step):
                costs[f"e{number}"] = cost = price_of(step, settings.prices, bill)
                figures.total.add(bill.usage, cost)
                figures.uncounted += step.codec is not None and bill.usage.input_tokens is None
        runs = queries.runs_of(writer.db, refs.Ref("session", session_id))
    figures.runs = [_priced(run, costs) for run in runs]
    return figures


def _priced(run: Run, costs: Mapping[str, Cost]) -> Run:
    steps, total = [], Spent()
    for step in run.steps:
        if (cost := costs.get(step.id)) is not None:
            total.add(step.usage, cost)
            step = step.replace(cost=cost.dollars, cost_is_floor=cost.is_floor)
        steps.append(step)
    has_a_price = any(step.cost is not None for step in steps if step.id in costs)
    tokens = {"input_tokens": total.input_tokens, "output_tokens": total.output_tokens}
    cost_of_all = total.cost if has_a_price else None
    return run.replace(steps=steps, **tokens, cost=cost_of_all, unpriced_steps=total.unpriced_calls)
