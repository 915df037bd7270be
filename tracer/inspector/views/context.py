"""This page shows what fills a run's context."""

from functools import partial

from datasette import Request, Response

from tracer.analysis import figures
from tracer.analysis.context import StepInput, peaks
from tracer.inspector.charts import COLOURS
from tracer.inspector.site import Site
from tracer.store.derived.contexts import read_context
from tracer.store.read import queries
from tracer.store.read.refs import resolve
from tracer.store.sqlite.database import Database, Row

_MOST_BARS = 100


async def show(site: Site, request: Request, ref: str) -> Response:
    return await site.page("context", request, partial(_load, site, ref))


def _load(site: Site, name: str, db: Database) -> Row:
    [run] = queries.runs_of(db, resolve(db, name))
    context = read_context(db, run, site.settings.prices)
    sources = [share.source for share in context.sources]
    named = sources if len(sources) <= COLOURS else sources[: COLOURS - 1]

    def by_colour(step: StepInput) -> list[int]:
        shares = [step.sources.get(source, 0) for source in named]
        return shares if named == sources else [*shares, step.tokens - sum(shares)]

    return {
        "run": run,
        "filled": context,
        "legend": named if named == sources else [*named, "all others"],
        "by_colour": by_colour,
        "bars": peaks(context.steps, _MOST_BARS),
        "top": max((step.tokens for step in context.steps), default=0) or 1,
        "percent": figures.percent,
    }
