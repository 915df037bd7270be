from pathlib import Path

import click

from tracer.cli import options
from tracer.cli.commands.list import list_runs
from tracer.store.listing import Filters


@click.command()
@click.argument("text", nargs=-1, required=True)
@options.limit
@options.as_json
@options.database
def command(text: tuple[str, ...], limit: int, as_json: bool, db: Path) -> None:
    """Find the runs in which one message has all the words, or whose model is named so.

    Words in double quotes must stand together.
    """
    list_runs(db, Filters(text=" ".join(text)), limit, as_json)
