"""This module lays out the waterfall and the usage charts, in percentages for the templates."""

from collections.abc import Callable
from datetime import date, datetime
from operator import itemgetter
from typing import NamedTuple

from tracer.analysis import figures
from tracer.model.runs import Run, RunStep
from tracer.store.sqlite.database import Row

COLOURS = 8


class Bar(NamedTuple):
    kind: str
    left: float
    width: float
    title: str


def waterfall(run: Run) -> list[tuple[RunStep, list[Bar]]]:
    """Return each step's bars: the wait for its first token, the rest of its answer, its tools."""
    if not run.duration_ms or not any(step.duration_ms for step in run.steps):
        return []
    origin, scale = datetime.fromisoformat(run.started_at), 100 / run.duration_ms
    rows = []
    for step in run.steps:
        at = (datetime.fromisoformat(step.started_at) - origin).total_seconds() * 1000
        took = step.duration_ms or 0
        waited = min(step.first_token_ms or 0, took) if step.streamed else 0
        tools = max((use.duration_ms or 0 for use in step.tool_calls), default=0)
        model = "model" if step.status in ("complete", "streaming") else "failed"
        bars = []
        for kind, length, label in (
            ("wait", waited, "To the first token"),
            (model, took - waited, "Model"),
            ("tool", tools, "Tools"),
        ):
            left = min(max(at * scale, 0), 100)
            title = f"{label}: {figures.duration(length)}"
            if length > 0:
                width = min(length * scale, 100 - left)
                bars.append(Bar(kind, round(left, 2), round(width, 2), title))
            at += length
        rows.append((step, bars))
    return rows


class Segment(NamedTuple):
    colour: int
    height: float
    title: str


class Chart(NamedTuple):
    title: str
    top: str
    stacked: bool
    days: list[tuple[str, int, list[Segment]]]
    """Each day comes with its distance from the first, in days."""


def _total_tokens(row: Row) -> float:
    return float((row["input_tokens"] or 0) + (row["output_tokens"] or 0))


def _count(amount: float, missing: int) -> str:
    return figures.at_least(figures.number(amount), missing)


def _days_between(first: str, last: str) -> int:
    return (date.fromisoformat(last) - date.fromisoformat(first)).days


def usage_charts(days: list[tuple[str, list[Row]]], models: list[str]) -> list[Chart]:
    """Chart the days, which have a row for each model. Models past the last colour share it."""

    def chart(
        title: str,
        value: Callable[[Row], float | None],
        show: Callable[[float, int], str],
        missing: str = "",
        stacked: bool = True,
    ) -> Chart:
        """The column `missing` counts the calls that a figure lacks, which `show` is told."""

        def label(amount: float, *about: Row) -> str:
            return show(amount, sum(row.get(missing, 0) for row in about))

        def segment(row: Row, amount: float) -> Segment:
            colour = min(models.index(row["model"]), COLOURS - 1)
            title = f"{row['model']}: {label(amount, row)}"
            return Segment(colour, round(100 * amount / top, 2), title)

        by_day = {day: [(row, value(row) or 0) for row in rows] for day, rows in days}
        heights = [(sum if stacked else max)([v for _, v in own]) for own in by_day.values()]
        top = max(heights, default=0)
        columns = [
            (day, _days_between(days[0][0], day), sorted(segment(r, v) for r, v in own if v))
            for day, own in by_day.items()
        ]
        scale = label(top, *(row for _, rows in days for row in rows)) if top else ""
        return Chart(title, scale, stacked, columns)

    return [
        chart("Tokens", _total_tokens, _count, "uncounted_calls"),
        chart("Cost", itemgetter("cost"), figures.cost, "unpriced_calls"),
        chart(
            "Mean latency",
            itemgetter("mean_duration_ms"),
            lambda milliseconds, _: figures.duration(milliseconds),
            stacked=False,
        ),
        chart("Errors", itemgetter("errors"), _count),
    ]
