from pathlib import Path

import click

from tracer.cli import options
from tracer.cli.output.render import RunScreen
from tracer.cli.output.terminal import print_json, say
from tracer.matching.text_diff import shorten
from tracer.settings import load_settings
from tracer.store.read.lists import Filters, find_calls, find_runs
from tracer.store.sqlite.database import Row
from tracer.store.store import open_writer


@click.command()
@options.limit
@options.as_json
@options.database
def command(limit: int, as_json: bool, db: Path) -> None:
    list_runs(db, Filters(), limit, as_json)


def _call(call: Row) -> list[str]:
    status = call["status"] + (f" {call['http_status']}" if call["http_status"] else "")
    what = call["tool"] or call["model"] or call["url"] or ""
    said = (call["provider"] or "", shorten(what, 50), status, shorten(call["error"] or "", 80))
    return [f"e{call['id']}", *said]


def list_runs(db: Path, filters: Filters, limit: int, as_json: bool) -> None:
    with open_writer(db, load_settings()) as writer:
        runs = find_runs(writer.db, filters, limit + 1)
        calls = find_calls(writer.db, filters, limit + 1) if filters.text else []
    screen = RunScreen()
    if as_json:
        print_json([run.model_dump() for run in runs[:limit]])
    elif runs:
        screen.run_list(runs[:limit])
    elif not calls:
        say(f"No run in {db} matches." if filters.text else f"There are no runs in {db}.")
    if calls and as_json:
        refs = ", ".join(f"e{call['id']}" for call in calls[:limit])
        say(f"These calls are in no run, and match too: {refs}.")
    elif calls:
        if runs:
            screen.line()
        headings = ("call", "provider", "what", "status", "error")
        screen.table(headings, map(_call, calls[:limit]), "error")
    if len(runs) > limit or len(calls) > limit:
        say(f"There are older {'runs' if runs[limit:] else 'calls'}: raise --limit to see them.")
