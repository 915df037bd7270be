"""This module reads from the database what is needed to tell what fills a run's context."""

from collections.abc import Mapping
from functools import cache, partial

from tracer.analysis.context import Context, Detail, context_of
from tracer.analysis.cost.rates import rates_of
from tracer.model.messages import Request
from tracer.model.runs import Run
from tracer.protocols.steps.step import Step
from tracer.settings import Price
from tracer.store.derived.message_rows import tools_of
from tracer.store.sqlite.database import Database
from tracer.store.wire import Wire


def read_context(db: Database, run: Run, prices: Mapping[str, Price]) -> Context:
    wire, tools = Wire(db), cache(partial(tools_of, db))

    def request(number: int) -> Request:
        return Step(wire.read(number)).request or Request()

    rates: dict[tuple[str, str], Price | None] = {}
    details = {}
    query = "select id, toolset_id, provider, model, cost from exchanges where run_id = ?"
    for number, toolset, provider, model, cost in db.execute(query, int(run.id[1:])).fetchall():
        if cost and (provider, model) not in rates:
            rates[provider, model] = rates_of(Step(wire.read(number)), prices)
        details[f"e{number}"] = Detail(
            tools(toolset), rates.get((provider, model)), partial(request, number)
        )
    return context_of(run, details)
