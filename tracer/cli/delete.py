from contextlib import closing
from pathlib import Path

import click

from tracer.analysis.figures import count
from tracer.cli import options
from tracer.cli.terminal import say
from tracer.store import maintenance
from tracer.store.refs import Ref, exchange_ids, resolve
from tracer.store.store import open_writer
from tracer.store.writer import Writer


@click.command()
@click.argument("refs", metavar="REF...", nargs=-1, required=True)
@options.database
def command(refs: tuple[str, ...], db: Path) -> None:
    writer = open_writer(db)
    with closing(writer.db):
        chosen = [resolve(writer.db, ref) for ref in refs]
        listed = "select value from json_each(?1)"
        heirs = writer.db.column(
            f"""select distinct 't' || thread_id from exchanges
            where (parent_id in ({listed}) or retry_of in ({listed})) and id not in ({listed})""",
            str(exchange_ids(writer.db, chosen)),
        )
        remove(writer, chosen)
    if heirs:
        say(
            f"Later requests of {', '.join(heirs)} resend that history, and so still hold its text."
        )


def remove(writer: Writer, refs: list[Ref]) -> None:
    say(f"Deleted {count(maintenance.delete(writer, refs), 'exchange')}.")
    if not maintenance.scrub(writer.db):
        say("Another program is reading the database, so its log holds the content until it stops.")
