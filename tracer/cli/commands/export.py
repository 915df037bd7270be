import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import click

from tracer.analysis.figures import count
from tracer.cli import options
from tracer.cli.output.terminal import say
from tracer.cli.runtime import otlp_flags
from tracer.errors import TracerError
from tracer.formats import ag_ui, age_files, har_export, jsonl, scripts
from tracer.formats.atomic import locked
from tracer.formats.recording import write as recording
from tracer.formats.recording.shape import BY_A_COMMAND, Owner
from tracer.model.runs import Run
from tracer.protocols.steps.step import Step
from tracer.settings import load_settings
from tracer.store.read import queries
from tracer.store.read.families import or_everything, runs_of_all, with_sub_agents
from tracer.store.read.refs import Ref, exchange_ids, resolve
from tracer.store.read.side_calls import with_side_calls
from tracer.store.store import open_writer, wire_steps
from tracer.store.writer import Writer
from tracer.upstreams import checked_url

_RETRY_SECONDS = (0.5, 1, 2)
_OWNER = Owner(runner=BY_A_COMMAND)


def _jsonl(writer: Writer, refs: list[Ref]) -> Iterable[bytes]:
    for number in exchange_ids(writer.db, refs):
        step = Step(writer.wire.read(number))
        yield json.dumps(jsonl.describe(step, queries.place_of(writer.db, number))).encode() + b"\n"


def _replayable(writer: Writer, refs: list[Ref]) -> list[Step]:
    """Return the steps with their sub-agents' and side calls, without which a replay would miss."""
    return wire_steps(writer.db, with_side_calls(writer.db, refs))


def _recording(writer: Writer, refs: list[Ref]) -> Iterable[bytes]:
    yield recording.to_bytes(_replayable(writer, refs), owner=_OWNER)


def _runs(writer: Writer, refs: list[Ref]) -> list[Run]:
    return runs_of_all(writer.db, or_everything(writer.db, refs))


def _har(writer: Writer, refs: list[Ref]) -> Iterable[bytes]:
    yield har_export.to_bytes(_replayable(writer, refs))


def _script(writer: Writer, refs: list[Ref]) -> Iterable[bytes]:
    yield scripts.to_bytes(_replayable(writer, refs))


def _ag_ui(writer: Writer, refs: list[Ref]) -> Iterable[bytes]:
    return (frame for run in _runs(writer, refs) for frame in ag_ui.stream(run))


def _spans(writer: Writer, refs: list[Ref], history: bool) -> Iterator[Any]:
    from tracer.formats.otlp.spans import spans_of
    from tracer.store.read.origin import StoredOrigin

    runs = _runs(writer, with_sub_agents(writer.db, refs))
    return spans_of(runs, StoredOrigin(writer.db), history)


def _otlp(writer: Writer, refs: list[Ref], history: bool = False) -> Iterable[bytes]:
    from tracer.formats.otlp import receiver

    yield receiver.to_bytes(_spans(writer, refs, history))


def _send(writer: Writer, refs: list[Ref], endpoint: str, history: bool) -> int:
    """Send the runs' spans to a receiver, with retries, and return how many were sent."""
    from tracer.formats.otlp import receiver

    made, sent = _spans(writer, refs, history), 0
    with closing(receiver.Receiver(endpoint)) as target:
        for batch in receiver.batches(made):
            for pause in (*_RETRY_SECONDS, None):
                try:
                    target.send(batch)
                    break
                except TracerError as error:
                    if pause is None or not isinstance(error, receiver.UnavailableError):
                        raise TracerError(f"{error} It had taken {count(sent, 'span')}.") from None
                    time.sleep(pause)
            sent += len(batch)
    return sent


def _html(writer: Writer, refs: list[Ref]) -> Iterable[bytes]:
    from tracer.inspector.report import report

    yield report(writer.db, refs).encode()


FORMATS: dict[str, Callable[[Writer, list[Ref]], Iterable[bytes]]] = {
    "recording": _recording,
    "script": _script,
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
@click.option("--clear", is_flag=True, help="Do not encrypt FILE, although the data is encrypted.")
@otlp_flags.history
@options.database
def command(
    refs: tuple[str, ...],
    kind: str,
    output: str,
    endpoint: str | None,
    clear: bool,
    otlp_history: bool,
    db: Path,
) -> None:
    """Write exchanges out in another format. Without a REF, it exports all."""
    if endpoint and (kind != "otlp" or output != "-"):
        raise click.UsageError("--endpoint goes with --format otlp, and without -o.")
    if otlp_history and kind != "otlp":
        raise click.UsageError("--otlp-history goes with --format otlp.")
    write = partial(_otlp, history=True) if otlp_history else FORMATS[kind]
    if os.path.exists(output) and db.exists() and db.samefile(output):
        raise click.UsageError("-o names the database itself.")
    with open_writer(db, load_settings()) as writer:
        chosen = [resolve(writer.db, ref) for ref in refs]
        path, encrypted = Path(output), bool(writer.db.key or writer.settings.encrypt)
        is_file = not (endpoint or output == "-" or (path.exists() and not path.is_file()))
        if clear and path.suffix == age_files.SUFFIX:
            raise click.UsageError("--clear does not go with a name that ends in .age.")
        stays_sealed = encrypted or age_files.on_disk(path).suffix == age_files.SUFFIX
        sealed = is_file and stays_sealed and not clear
        path = age_files.sealed_name(path) if sealed else path
        if endpoint:
            sent = _send(writer, chosen, checked_url(endpoint, "--endpoint"), otlp_history)
            say(f"Sent {count(sent, 'span')}.")
        elif output == "-":
            sys.stdout.buffer.writelines(write(writer, chosen))
        elif kind == "recording":
            steps = _replayable(writer, chosen)
            with locked(path.parent):
                recording.write_recording(
                    path, steps, writer.settings, owner=_OWNER, clear=not sealed, private=True
                )
        else:
            content = b"".join(write(writer, chosen))
            age_files.write(path, content, sealed, writer.settings, private=True)
    if sealed:
        say(f"Wrote {path}, encrypted. For a file that anyone can read, add --clear.")
    elif encrypted:
        say("This export is in the clear.")
