from pathlib import Path

import click

from tracer.analysis.figures import count
from tracer.cli import options
from tracer.cli.output.terminal import say
from tracer.settings import load_settings
from tracer.store.store import open_writer
from tracer.store.upkeep.maintenance import reindex_session


@click.command()
@options.database
def command(db: Path) -> None:
    total = 0
    with open_writer(db, load_settings()) as writer:
        for session_id in writer.db.column("select id from sessions order by id"):
            with writer.transaction():
                total += reindex_session(writer, session_id)
    say(f"Reindexed {count(total, 'exchange')}.")
