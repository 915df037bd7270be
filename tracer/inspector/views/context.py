"""The page that shows what fills a run's context."""

from functools import partial

from datasette import Request, Response

from tracer.analysis import figures
from tracer.analysis.context import StepInput, peaks
from tracer.inspector.charts import COLOURS
from tracer.inspector.site import Site, View
from tracer.store.derived.contexts import read_context
from tracer.store.read import queries
from tracer.store.read.refs import resolve
from tracer.store.sqlite.database import Database, Row

_MOST_BARS = 100


class ContextPage:
    def __init__(self, site: Site) -> None:
        self._site = site

    def routes(self) -> dict[str, View]:
        return {r"/-/tracer/(?P<ref>r\d+)/context": self._show}

    async def _show(self, request: Request) -> Response:
        return await self._site.page(
            "context", request, partial(self._load, request.url_vars["ref"])
        )

    def _load(self, name: str, db: Database) -> Row:
        [run] = queries.runs_of(db, resolve(db, name))
        context = read_context(db, run, self._site.settings.prices)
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
