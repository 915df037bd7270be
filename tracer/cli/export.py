import json
import sys
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path

import click

from tracer.cli import options
from tracer.formats import jsonl
from tracer.formats.atomic import replace_file
from tracer.formats.recording import write as recording
from tracer.protocols.step import Step
from tracer.store import queries
from tracer.store.refs import Ref, exchange_ids, resolve
from tracer.store.store import open_writer, wire_steps
from tracer.store.writer import Writer


def _jsonl(writer: Writer, refs: list[Ref]) -> Iterable[bytes]:
    for number in exchange_ids(writer.db, refs):
        step = Step(writer.wire.read(number))
        yield json.dumps(jsonl.describe(step, queries.place_of(writer.db, number))).encode() + b"\n"


def _recording(writer: Writer, refs: list[Ref]) -> Iterable[bytes]:
    yield recording.to_bytes(wire_steps(writer, refs))


FORMATS: dict[str, Callable[[Writer, list[Ref]], Iterable[bytes]]] = {
    "recording": _recording,
    "jsonl": _jsonl,
}


@click.command()
@click.argument("refs", metavar="[REF]...", nargs=-1)
@click.option("--format", "kind", type=click.Choice(list(FORMATS)), required=True)
@click.option("-o", "--output", metavar="FILE", default="-", help="Default: standard output.")
@options.database
def command(refs: tuple[str, ...], kind: str, output: str, db: Path) -> None:
    """Write exchanges out in another format. Without a REF, all of them."""
    writer = open_writer(db)
    with closing(writer.db):
        chosen = [resolve(writer.db, ref) for ref in refs]
        if output == "-":
            sys.stdout.buffer.writelines(FORMATS[kind](writer, chosen))
        elif kind == "recording":
            recording.write_recording(Path(output), wire_steps(writer, chosen))
        else:
            replace_file(Path(output), b"".join(FORMATS[kind](writer, chosen)))
