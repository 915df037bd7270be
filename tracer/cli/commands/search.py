from pathlib import Path

import click

from tracer.cli import options
from tracer.cli.commands.list import list_runs
from tracer.store.read.lists import Filters


@click.command()
@click.argument("text", nargs=-1, required=True)
@options.limit
@options.as_json
@options.database
def command(text: tuple[str, ...], limit: int, as_json: bool, db: Path) -> None:
    """Find the runs in which one message or error has all the words, or whose model is named so.

    The start of a word is enough. Words in double quotes must be whole, and stand together.
    """
    list_runs(db, Filters(text=" ".join(text)), limit, as_json)
