from pathlib import Path

import click

from tracer.cli import options
from tracer.cli.render import RunScreen
from tracer.cli.terminal import print_json, say
from tracer.store.listing import Filters, find_runs
from tracer.store.store import open_writer


@click.command()
@options.limit
@options.as_json
@options.database
def command(limit: int, as_json: bool, db: Path) -> None:
    list_runs(db, Filters(), limit, as_json)


def list_runs(db: Path, filters: Filters, limit: int, as_json: bool) -> None:
    with open_writer(db) as writer:
        runs = find_runs(writer.db, filters, limit + 1)
    if as_json:
        print_json([run.model_dump() for run in runs[:limit]])
    elif runs:
        RunScreen().run_list(runs[:limit])
    else:
        say(f"No run in {db} matches." if filters.text else f"There are no runs in {db}.")
    if len(runs) > limit:
        say("There are older runs: raise --limit to see them.")
