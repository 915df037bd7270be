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


def _figures(row: Row) -> list[str]:
    return [
        figures.number(row["calls"]),
        figures.number(row["errors"]),
        figures.tokens(row["input_tokens"], row["output_tokens"]),
        figures.number(row["cache_read_tokens"]),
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
    tables = {
        ("model", *_HEADINGS): [[shorten(r["model"], 50), *_figures(r)] for r in found["models"]],
        ("session", *_HEADINGS): [
            [f"s{r['session_id']} {shorten(r['name'], 40)}", *_figures(r)]
            for r in found["sessions"]
        ],
        ("tool", "calls", "errors", "time"): [
            [
                shorten(r["name"], 50),
                str(r["calls"]),
                str(r["errors"]),
                figures.duration(r["mean_duration_ms"]),
            ]
            for r in found["tools"]
        ],
        ("finding", "count"): [
            [r["kind"].replace("_", " "), str(r["count"])] for r in found["findings"]
        ],
    }
    screen = Screen()
    for headings, rows in tables.items():
        if rows or headings[0] == "model":
            screen.table(headings, rows, wide=headings[0])
            screen.line()
