from pathlib import Path

import click

from tracer.analysis import figures
from tracer.cli import options
from tracer.cli.output.screen import Screen
from tracer.cli.output.terminal import print_json
from tracer.matching.text_diff import shorten
from tracer.settings import load_settings
from tracer.store.read.usage import statistics
from tracer.store.sqlite.database import Row
from tracer.store.store import open_writer

_HEADINGS = ("calls", "errors", "tokens", "cached", "cost", "latency", "first token", "tokens/s")


def _tool(row: Row) -> list[str]:
    took = figures.duration(row["mean_duration_ms"])
    return [shorten(row["name"], 50), str(row["calls"]), str(row["errors"]), took]


def _figures(row: Row) -> list[str]:
    return [
        figures.number(row["calls"]),
        figures.number(row["errors"]),
        figures.tokens(row["input_tokens"], row["output_tokens"], row["uncounted_calls"]),
        figures.at_least(figures.number(row["cache_read_tokens"]), row["uncounted_calls"]),
        figures.cost(row["cost"], row["unpriced_calls"]),
        figures.duration(row["mean_duration_ms"]),
        figures.duration(row["mean_first_token_ms"]),
        figures.number(row["mean_tokens_per_second"]),
    ]


@click.command()
@options.as_json
@options.database
def command(as_json: bool, db: Path) -> None:
    with open_writer(db, load_settings()) as writer:
        found = statistics(writer.db)
    if as_json:
        print_json(found)
        return
    models = [[shorten(r["model"], 50), *_figures(r)] for r in found["models"]]
    sessions = [
        [f"s{r['session_id']} {shorten(r['name'], 40)}", *_figures(r)] for r in found["sessions"]
    ]
    findings = [[r["kind"].replace("_", " "), str(r["count"])] for r in found["findings"]]
    screen = Screen()
    for headings, rows in (
        (("model", *_HEADINGS), models),
        (("session", *_HEADINGS), sessions),
        (("tool", "calls", "errors", "time"), [*map(_tool, found["tools"])]),
        (("finding", "count"), findings),
    ):
        if rows or rows is models:
            screen.table(headings, rows, wide=headings[0])
            screen.line()
