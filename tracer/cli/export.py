import json
from pathlib import Path

import click

from tracer.cli import options
from tracer.formats import jsonl
from tracer.protocols.step import Step
from tracer.store import queries
from tracer.store.refs import exchange_ids, resolve
from tracer.store.store import open_writer


@click.command()
@click.argument("refs", metavar="[REF]...", nargs=-1)
@click.option("--format", "kind", type=click.Choice(["jsonl"]), required=True)
@click.option("-o", "--output", metavar="FILE", default="-", help="Default: standard output.")
@options.database
def command(refs: tuple[str, ...], kind: str, output: str, db: Path) -> None:
    """Write exchanges out in another format. Without a REF, all of them."""
    writer = open_writer(db)
    chosen = exchange_ids(writer.db, [resolve(writer.db, ref) for ref in refs])
    with click.open_file(output, "wb") as file:
        for number in chosen:
            line = jsonl.describe(
                Step(writer.wire.read(number)), queries.place_of(writer.db, number)
            )
            file.write(json.dumps(line).encode() + b"\n")
