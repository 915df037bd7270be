"""These pages cover the whole database: one lists the runs, and one shows usage."""

from collections import Counter
from collections.abc import Iterable
from datetime import date
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import get_args

from datasette import Request, Response

from tracer.analysis.figures import at_least
from tracer.inspector import charts
from tracer.inspector.outline import STEPS_PER_PAGE
from tracer.inspector.site import Site, number_in
from tracer.model.messages import Status
from tracer.store.read import lists
from tracer.store.read.usage import latest_days, total, usage_between
from tracer.store.sqlite.database import Database, Row

RUNS_PER_LIST = 50


def _options(values: Iterable[str], chosen: str) -> list[tuple[str, str]]:
    """Return a menu's options, always with the chosen one, so the form agrees with the rows."""
    return [(value, value) for value in dict.fromkeys((*values, chosen)) if value]


def _sessions(db: Database, chosen: int) -> list[tuple[int, str]]:
    names = dict(db.execute("select id, name from sessions order by id desc").fetchall())
    if chosen:
        names.setdefault(chosen, f"s{chosen}")
    uses = Counter(names.values())
    return [(n, name if uses[name] == 1 else f"s{n} {name}") for n, name in names.items()]


def home(filters: lists.Filters, page: int, db: Database) -> Row:
    window, filtered = (RUNS_PER_LIST + 1, (page - 1) * RUNS_PER_LIST), filters != lists.Filters()
    runs = lists.find_runs(db, filters, *window)
    with_calls = filtered or not db.value("select 1 from runs limit 1")
    calls = lists.find_calls(db, filters, *window) if with_calls else []
    return {
        "runs": runs[:RUNS_PER_LIST],
        "notes": {run.id: lists.about_steps(db, int(run.id[1:])) for run in runs},
        "calls": calls[:RUNS_PER_LIST],
        "steps_per_page": STEPS_PER_PAGE,
        "page": page,
        "more": max(len(runs), len(calls)) > RUNS_PER_LIST,
        "filters": filters,
        "filtered": filtered,
        "statuses": _options(("waiting", *get_args(Status.__value__)), filters.status),
        "providers": _options(lists.used(db, "provider"), filters.provider),
        "models": _options(lists.used(db, "model"), filters.model),
        "sessions": _sessions(db, filters.session_id),
    }


def _day(text: str | None) -> str:
    try:
        return date.fromisoformat(text or "").isoformat()
    except ValueError:
        return ""


def usage(first: str, last: str, db: Database) -> Row:
    if not (first and last) and (latest := latest_days(db, last or "9999")):
        first, last = first or latest[-1], last or max(first, latest[0])
    first, last = sorted((first or last, last or first))
    figures = usage_between(db, first, last)
    models = [row["model"] for row in figures["models"]]
    days = [(day, [*rows]) for day, rows in groupby(figures["days"], itemgetter("day"))]
    return figures | {
        "first": first,
        "last": last,
        "total": total(figures["models"]),
        "days": [(day, rows, total(rows)) for day, rows in reversed(days)],
        "charts": charts.usage_charts(days, models),
        "at_least": at_least,
        "colours": charts.COLOURS,
    }


async def show_home(site: Site, request: Request) -> Response:
    args = request.args
    chosen = {name: args.get(name, "") for name in ("status", "model", "provider")}
    session, findings = number_in(args.get("session")), bool(args.get("findings"))
    filters = lists.Filters(args.get("q", ""), session_id=session, with_findings=findings, **chosen)
    page = number_in(args.get("page")) or 1
    return await site.page("home", request, partial(home, filters, page))


async def show_usage(site: Site, request: Request) -> Response:
    first, last = (_day(request.args.get(name)) for name in ("from", "to"))
    return await site.page("usage", request, partial(usage, first, last))
