from pathlib import Path

import click

from tracer.analysis.script import script_of
from tracer.cli import options
from tracer.cli.output.context import show_context
from tracer.cli.output.render import RunScreen
from tracer.cli.output.screen import Screen
from tracer.cli.output.terminal import print_json
from tracer.errors import TracerError
from tracer.formats.age_files import existing
from tracer.formats.files import read_steps
from tracer.matching.library import Library, Source
from tracer.protocols.steps.step import Step
from tracer.protocols.steps.turns import turns_of
from tracer.redaction.redactor import Redactor
from tracer.settings import load_settings
from tracer.store.derived.contexts import read_context
from tracer.store.read import queries
from tracer.store.read.refs import Ref, resolve
from tracer.store.store import add_session, open_writer, runs_in
from tracer.store.writer import SessionRow


@click.command()
@click.argument("ref")
@click.option("--full", is_flag=True, help="Do not shorten long prompts, reasoning and results.")
@click.option("--context", is_flag=True, help="Show what fills each step's input, and its cost.")
@options.as_json
@options.database
def command(ref: str, full: bool, context: bool, as_json: bool, db: Path) -> None:
    """Print a run, thread, session, exchange or file.

    REF is e12, r7, t3, s2, a session's name, `last`, or the path of a recording.
    """
    path = existing(ref)
    if not (path and path.is_file() and (Path(ref).suffix or Path(ref).name != ref)):
        path = None
    if context:
        _show_contexts(ref, path, db, full, as_json)
        return
    if path:
        _show_file(path, as_json)
        return
    with open_writer(db, load_settings()) as writer:
        found = resolve(writer.db, ref)
        runs, others = queries.runs_of(writer.db, found), queries.other_exchanges(writer.db, found)
        tool = Step(writer.wire.read(found.id)).tool if found.kind == "exchange" else None
    if as_json:
        others = [row | {"id": f"e{row['id']}"} for row in others]
        print_json({"ref": str(found), "runs": [run.model_dump() for run in runs], "other": others})
        return
    screen = RunScreen(full)
    for run in runs:
        screen.run(run, only=str(found) if found.kind == "exchange" else None)
    for row in others:
        what, end = f"{row['method']} {row['url']}", row["http_status"]
        if row["tool"]:
            what, end = f"{row['server'] or 'function'}: {row['tool']}", row["error"]
        outcome = f" {what} → {end or row['status']}"
        screen.line((f"e{row['id']}", "bold"), outcome, (f"  {row['problem'] or ''}", "dim"))
    if tool:
        screen.tool(tool)


def _show_contexts(ref: str, file: Path | None, db: Path, full: bool, as_json: bool) -> None:
    settings = load_settings()
    with open_writer(None if file else db, settings) as writer:
        if file:
            steps = read_steps(file, Redactor(settings))
            found = Ref("session", add_session(writer, SessionRow(name=file.stem), steps))
        else:
            found = resolve(writer.db, ref)
        with writer.db.snapshot():
            runs = queries.runs_of(writer.db, found)
            contexts = [read_context(writer.db, run, settings.prices) for run in runs]
    if as_json:
        print_json({"ref": str(file or found), "runs": [each.model_dump() for each in contexts]})
        return
    if not contexts:
        raise TracerError(f"{ref} has no run, so no context. `tracer list` shows the runs.")
    for context in contexts:
        show_context(Screen(), context, full)


def _show_file(path: Path, as_json: bool) -> None:
    """Print a file without reading its media, as git hands a `textconv` a copy that has none."""
    settings = load_settings()
    steps = list(read_steps(path, Redactor(settings), with_media=False))
    if as_json:
        runs = [run.model_dump() for run in runs_in(steps, path.stem, settings)] if steps else []
        print_json({"ref": str(path), "runs": runs, "other": []})
        return
    screen = RunScreen()
    turns = [turn for step in steps for turn in turns_of(step) or [step]]
    for label, text in script_of(Library([Source(str(path), turns)], settings)):
        if text:
            screen.line((f"{label} ", "bold blue"), text, indent=2)
        else:
            screen.line((label, "bold"))
