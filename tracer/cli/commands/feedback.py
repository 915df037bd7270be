from pathlib import Path

import click

from tracer.cli import options
from tracer.cli.output.terminal import say
from tracer.redaction.redactor import Redactor
from tracer.settings import load_settings
from tracer.store.feedback import RATINGS, give_feedback
from tracer.store.read.refs import resolve
from tracer.store.store import open_writer


@click.command()
@click.argument("ref")
@click.argument("rating", type=click.Choice(RATINGS))
@click.option("--note", metavar="TEXT", default="", help="Why.")
@options.database
def command(ref: str, rating: str, note: str, db: Path) -> None:
    """Rate a run or a step, in place of any earlier rating. `none` takes that back.

    A thread or a session stands for its last run.
    """
    if note and rating == "none":
        raise click.UsageError("`none` takes back a rating with its note, so it takes no --note.")
    settings = load_settings()
    note = Redactor(settings).text(note)
    with open_writer(db, settings) as writer:
        rated = give_feedback(writer.db, resolve(writer.db, ref), rating, note)
    say(f"{rated} has no rating now." if rating == "none" else f"Rated {rated} {rating}.")
