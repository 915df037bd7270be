import json
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import click

from tracer.analysis.figures import count
from tracer.cli import options
from tracer.cli.terminal import say
from tracer.formats import ag_ui, har_export, jsonl
from tracer.formats.atomic import replace_file
from tracer.formats.recording import write as recording
from tracer.model.runs import Run
from tracer.protocols.decoding.step import Step
from tracer.store import queries
from tracer.store.refs import Ref, exchange_ids, resolve
from tracer.store.store import open_writer, wire_steps
from tracer.store.writer import Writer
from tracer.upstreams import checked_url


def _jsonl(writer: Writer, refs: list[Ref]) -> Iterable[bytes]:
    for number in exchange_ids(writer.db, refs):
        step = Step(writer.wire.read(number))
        yield json.dumps(jsonl.describe(step, queries.place_of(writer.db, number))).encode() + b"\n"


def _recording(writer: Writer, refs: list[Ref]) -> Iterable[bytes]:
    yield recording.to_bytes(wire_steps(writer.db, refs))


def _runs(writer: Writer, refs: list[Ref]) -> list[Run]:
    everything = [
        Ref("session", n) for n in writer.db.column("select id from sessions order by id")
    ]
    found = {run.id: run for ref in refs or everything for run in queries.runs_of(writer.db, ref)}
    return list(found.values())


def _har(writer: Writer, refs: list[Ref]) -> Iterable[bytes]:
    yield har_export.to_bytes(wire_steps(writer.db, refs))


def _ag_ui(writer: Writer, refs: list[Ref]) -> Iterable[bytes]:
    return (frame for run in _runs(writer, refs) for frame in ag_ui.stream(run))


def _otlp(writer: Writer, refs: list[Ref]) -> Iterable[bytes]:
    from tracer.formats import otlp

    yield otlp.to_bytes(_runs(writer, refs))


def _html(writer: Writer, refs: list[Ref]) -> Iterable[bytes]:
    from tracer.inspector.rendering import standalone_page

    yield standalone_page(_runs(writer, refs)).encode()


FORMATS: dict[str, Callable[[Writer, list[Ref]], Iterable[bytes]]] = {
    "recording": _recording,
    "jsonl": _jsonl,
    "har": _har,
    "ag-ui": _ag_ui,
    "otlp": _otlp,
    "html": _html,
}


@click.command()
@click.argument("refs", metavar="[REF]...", nargs=-1)
@click.option("--format", "kind", type=click.Choice(list(FORMATS)), required=True)
@click.option("-o", "--output", metavar="FILE", default="-", help="Default: standard output.")
@click.option("--endpoint", metavar="URL", help="For otlp: send the spans to this HTTP receiver.")
@options.database
def command(refs: tuple[str, ...], kind: str, output: str, endpoint: str | None, db: Path) -> None:
    """Write exchanges out in another format. Without a REF, all of them."""
    if endpoint and (kind != "otlp" or output != "-"):
        raise click.UsageError("--endpoint goes with --format otlp, and without -o.")
    if os.path.exists(output) and db.exists() and db.samefile(output):
        raise click.UsageError("-o names the database itself.")
    with open_writer(db) as writer:
        chosen = [resolve(writer.db, ref) for ref in refs]
        if endpoint:
            from tracer.formats import otlp

            sent = otlp.send(_runs(writer, chosen), checked_url(endpoint, "--endpoint"))
            say(f"Sent {count(sent, 'span')}.")
        elif output == "-":
            sys.stdout.buffer.writelines(FORMATS[kind](writer, chosen))
        elif kind == "recording":
            recording.write_recording(Path(output), wire_steps(writer.db, chosen))
        else:
            replace_file(Path(output), b"".join(FORMATS[kind](writer, chosen)))
