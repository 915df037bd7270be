import time
from contextlib import closing
from pathlib import Path

import click

from tracer.cli import options
from tracer.cli.delete import remove
from tracer.model.exchange import timestamp
from tracer.store.refs import Ref
from tracer.store.store import open_writer


@click.command()
@click.option(
    "--older-than",
    metavar="DAYS",
    type=click.FloatRange(0, 10_000),
    help="Those with no call for so long.",
)
@click.option("--keep", metavar="N", type=click.IntRange(0, 10**9), help="Never the newest N.")
@options.database
def command(older_than: float | None, keep: int | None, db: Path) -> None:
    if older_than is None and keep is None:
        raise click.UsageError(
            "Say which sessions to delete: --older-than DAYS, --keep N, or both."
        )
    cutoff = "9999" if older_than is None else timestamp(time.time() - older_than * 86400)
    writer = open_writer(db)
    with closing(writer.db):
        old = writer.db.column(
            """select id from sessions s
            where id not in (select id from sessions order by id desc limit ?)
                and (select max(started_at) from exchanges where session_id = s.id) <= ?""",
            keep or 0,
            cutoff,
        )
        remove(writer, [Ref("session", number) for number in old])
