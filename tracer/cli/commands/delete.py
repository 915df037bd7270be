from pathlib import Path

import click

from tracer.analysis.figures import count
from tracer.cli import options
from tracer.cli.output.terminal import say
from tracer.settings import load_settings
from tracer.store.read.refs import Ref, resolve
from tracer.store.store import open_writer
from tracer.store.upkeep import maintenance
from tracer.store.writer import Writer


@click.command()
@click.argument("refs", metavar="REF...", nargs=-1, required=True)
@options.database
def command(refs: tuple[str, ...], db: Path) -> None:
    with open_writer(db, load_settings()) as writer:
        chosen = [resolve(writer.db, ref) for ref in refs]
        heirs = ", ".join(map(str, maintenance.threads_that_resend(writer.db, chosen)))
        remove(writer, chosen)
    if heirs:
        say(f"Later requests of {heirs} resend that history, and so still hold its text.")


def remove(writer: Writer, refs: list[Ref]) -> None:
    say(f"Deleted {count(maintenance.delete(writer, refs), 'exchange')}.")
    if not maintenance.scrub(writer.db):
        say("Another program is reading the database, so its log holds the content until it stops.")
