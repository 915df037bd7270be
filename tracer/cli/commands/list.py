from pathlib import Path

import click

from tracer.cli import options
from tracer.cli.output.render import RunScreen
from tracer.cli.output.terminal import print_json, say
from tracer.settings import load_settings
from tracer.store.read.lists import Filters, find_runs
from tracer.store.store import open_writer


@click.command()
@options.limit
@options.as_json
@options.database
def command(limit: int, as_json: bool, db: Path) -> None:
    with open_writer(db, load_settings()) as writer:
        runs = find_runs(writer.db, Filters(), limit + 1)
    if as_json:
        print_json([run.model_dump(exclude={"hits", "more_hits"}) for run in runs[:limit]])
    elif runs:
        RunScreen().run_list([*runs[:limit]])
    else:
        say(f"There are no runs in {db}.")
    if runs[limit:]:
        say("There are older runs: raise --limit to see them.")
