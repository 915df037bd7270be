from contextlib import closing
from pathlib import Path

import click

from tracer.cli import options
from tracer.cli.render import Screen
from tracer.cli.terminal import print_json, say
from tracer.store import queries
from tracer.store.store import open_writer


@click.command()
@click.option("--limit", type=click.IntRange(1, 10**9), default=50, help="How many. Default: 50.")
@options.as_json
@options.database
def command(limit: int, as_json: bool, db: Path) -> None:
    with closing(open_writer(db).db) as database:
        runs = queries.recent_runs(database, limit + 1)
    if as_json:
        print_json([run.model_dump() for run in runs[:limit]])
    elif runs:
        Screen().run_list(runs[:limit])
    else:
        say(f"There are no runs in {db}.")
    if len(runs) > limit:
        say("There are older runs: raise --limit to see them.")
