import os
import re
import sys
from contextlib import closing
from pathlib import Path

import click

from tracer.cli import options
from tracer.cli.output import narration
from tracer.cli.output.terminal import say
from tracer.cli.runtime import otlp_flags
from tracer.cli.runtime.proxy import run_proxy
from tracer.errors import TracerError
from tracer.formats.age_files import on_disk
from tracer.formats.atomic import check_writable
from tracer.formats.files import is_foreign
from tracer.options import Options
from tracer.policy import Policy
from tracer.proxy.environment import describe_access
from tracer.replay.tally import listed
from tracer.server.access import token_for
from tracer.server.gateway import gateway_to
from tracer.sessions.program import Program
from tracer.sessions.recording_file import RecordingFile
from tracer.sessions.reuse import Terms
from tracer.sessions.session import Session, Storage
from tracer.sessions.verdict import BY_FLAGS, masked_note
from tracer.settings import load_settings

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def _seconds(age: str) -> float:
    if not (found := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", age.strip().lower())):
        raise click.BadParameter(f"{age!r} should be a number and a unit: 90s, 30m, 12h, 7d or 2w.")
    return float(found[1]) * _UNITS[found[2]]


@click.command(cls=options.WrapperCommand)
@click.option("--name", help="The session's name. Default: that of the script or program.")
@click.option("-o", "--output", metavar="RECORDING", type=Path, help="Also write a recording file.")
@click.option(
    "--reuse", is_flag=True, help="Answer a model call from the database, where it can be."
)
@click.option(
    "--live-from",
    metavar="STEP",
    type=click.IntRange(1),
    help="With --reuse: ask again from there.",
)
@click.option(
    "--max-age",
    metavar="AGE",
    callback=lambda context, option, value: None if value is None else _seconds(value),
    help="With --reuse: no older answer than 90s, 30m, 12h or 7d.",
)
@options.host
@options.port
@options.session_flags("expect_errors", "max_cost", "max_steps", *options.NETWORK)
@otlp_flags.url
@otlp_flags.history
@options.database
def command(
    name: str | None,
    output: Path | None,
    reuse: bool,
    live_from: int | None,
    max_age: float | None,
    host: str,
    port: int | None,
    chosen: Options,
    otlp: str | None,
    otlp_history: bool,
    db: Path,
    command: tuple[str, ...],
) -> None:
    settings, port, file = load_settings(), options.port_for(port, command), None
    if not reuse and (live_from or max_age is not None):
        raise click.UsageError("--live-from and --max-age go with --reuse.")
    if output:
        check_writable(output)
        file = RecordingFile(output, settings, shared=False, anew=True)
        if is_foreign(file.path):
            raise TracerError(f"{output} is not a JSON recording, which is what -o writes.")
    narrator = narration.Narrator(quoting=not settings.encrypt)
    watch = None if command else lambda uid, step: narrator.tell(step)
    # A command's arguments may hold secrets of any shape, so only its program is kept.
    storage = Storage(db, name or _name_of(command), command[0] if command else None, watch)
    program = Program(os.environ, own_port=port, wording=BY_FLAGS)
    session = Session(Policy("record", chosen, bool(file)), settings, program, file or (), storage)
    journal = session.journal
    assert journal
    with otlp_flags.forwarded(db, otlp, otlp_history) as follow:
        with closing(narrator), closing(session):
            follow(journal.open().row.uid)
            if reuse:
                session.reuses(Terms(db, live_from, max_age))
            gateway = gateway_to(
                session, settings, describe_access=describe_access, token=token_for(host)
            )
            code = run_proxy(gateway, session, host, port, command)
        # A failure is worth recording too, so long as it replaces nothing.
        verdict = session.finish(passed=code == 0 or not (output and on_disk(output).is_file()))
        for line in listed(
            verdict.tally.notes + verdict.tally.troubles + verdict.tally.messages(), 10
        ):
            say(line)
        narration.report(journal, code)
        if reuse:
            narration.report_reuse(journal)
        if file:
            narration.report_file(verdict, file)
            if verdict.tally.masked:
                say(f"{masked_note(verdict.tally.masked)}.")
    sys.exit(code or int(not verdict.ok))


def _name_of(command: tuple[str, ...]) -> str:
    scripts = filter(re.compile(r"[^\s=]+\.(py|[cm]?js|ts|rb|sh)").fullmatch, command[1:])
    return Path([*scripts, *command, "proxy"][0]).stem
