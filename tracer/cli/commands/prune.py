import time
from pathlib import Path

import click

from tracer.cli import options
from tracer.cli.commands.delete import remove
from tracer.settings import load_settings
from tracer.store.store import open_writer
from tracer.store.upkeep.maintenance import old_sessions


@click.command()
@click.option(
    "--older-than",
    metavar="DAYS",
    type=options.Number(0, 10_000),
    help="Those with no call for so long.",
)
@click.option("--keep", metavar="N", type=click.IntRange(0, 10**9), help="Never the newest N.")
@options.database
def command(older_than: float | None, keep: int | None, db: Path) -> None:
    if older_than is None and keep is None:
        raise click.UsageError(
            "Say which sessions to delete: --older-than DAYS, --keep N, or both."
        )
    idle_since = None if older_than is None else time.time() - older_than * 86400
    with open_writer(db, load_settings()) as writer:
        remove(writer, old_sessions(writer.db, idle_since, keep or 0))
