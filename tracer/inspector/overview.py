"""The pages about the whole database: the list of runs, and usage."""

import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import get_args

from datasette import Request, Response

from tracer.inspector import charts
from tracer.model.messages import Status
from tracer.server.asgi import Receive, Send
from tracer.store import listing
from tracer.store.database import Database, Row

RUNS_PER_LIST = 50

type Page = Callable[[str, Request, Callable[[Database], Row]], Awaitable[Response]]


def _number(text: str | None) -> int:
    return int(found[1]) if (found := re.fullmatch(r"s?([0-9]{1,15})", text or "")) else 0


def home(filters: listing.Filters, page: int, db: Database) -> Row:
    runs = listing.find_runs(db, filters, RUNS_PER_LIST + 1, (page - 1) * RUNS_PER_LIST)
    return {
        "runs": runs[:RUNS_PER_LIST],
        "page": page,
        "more": len(runs) > RUNS_PER_LIST,
        "filtered": filters != listing.Filters(),
        "statuses": [(status, status) for status in get_args(Status.__value__)],
        "models": [(model, model) for model in listing.models(db)],
        "sessions": db.execute(
            "select id, name from sessions order by id desc limit 100"
        ).fetchall(),
    }


def usage(db: Database) -> Row:
    figures = listing.statistics(db)
    models = [row["model"] for row in figures["models"]]
    return figures | {
        "charts": charts.usage_charts(figures["days"], models),
        "colours": charts.COLOURS,
    }


class Overview:
    def __init__(self, page: Page) -> None:
        self._page = page

    async def home(self, request: Request, receive: Receive, send: Send) -> Response:
        args = request.args
        filters = listing.Filters(
            args.get("q", ""),
            args.get("status", ""),
            args.get("model", ""),
            _number(args.get("session")),
            bool(args.get("findings")),
        )
        page = _number(args.get("page")) or 1
        return await self._page("home", request, partial(home, filters, page))

    async def usage(self, request: Request, receive: Receive, send: Send) -> Response:
        return await self._page("usage", request, usage)
