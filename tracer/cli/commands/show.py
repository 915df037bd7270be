import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click

from tracer.analysis.dialogue import dialogue_of
from tracer.analysis.figures import count
from tracer.analysis.outline import outline
from tracer.cli import options
from tracer.cli.output.context import show_context
from tracer.cli.output.render import EVERY_STEP, OUTLINED, RunScreen
from tracer.cli.output.screen import Screen
from tracer.cli.output.terminal import print_json
from tracer.errors import TracerError
from tracer.formats.age_files import existing
from tracer.formats.files import read_steps
from tracer.formats.jsonl import describe
from tracer.matching.library import Library, Source
from tracer.model.runs import Run
from tracer.protocols.steps.step import Step
from tracer.protocols.steps.turns import turns_of
from tracer.redaction.redactor import Redactor
from tracer.settings import load_settings
from tracer.store.derived.contexts import read_context
from tracer.store.read import queries
from tracer.store.read.refs import Ref, resolve
from tracer.store.sqlite.database import Row
from tracer.store.store import add_session, open_writer, runs_in
from tracer.store.writer import SessionRow, Writer


def _range(context: click.Context, option: click.Parameter, text: str | None) -> range:
    if text is None:
        return EVERY_STEP
    if found := re.fullmatch(r"([0-9]{0,9})(\.\.([0-9]{0,9}))?", text.strip()):
        first = int(found[1] or 1)
        last = int(found[3] or EVERY_STEP[-1]) if found[2] else first
        if text.strip() and 0 < first <= last:
            return range(first, last + 1)
    raise click.BadParameter("Give a step or a range from 1 up, as in 97, 95..98 or 95.. .")


@dataclass
class _View:
    """A view holds how the user asked to see runs."""

    outline: bool
    steps: range
    full: bool
    max_chars: int | None
    as_json: bool

    def print(self, ref: str, runs: list[Run], others: list[Row]) -> None:
        if self.steps != EVERY_STEP:
            longest = max((len(run.steps) for run in runs), default=0)
            runs, others = [run for run in runs if len(run.steps) >= self.steps[0]], []
            if not runs:
                has = f"Its longest run has {count(longest, 'step')}."
                raise TracerError(f"{ref} has no step {self.steps[0]}. {has}")
        if self.as_json:
            others = [row | {"id": f"e{row['id']}"} for row in others]
            self.print_json({"ref": ref, "runs": [*map(self._data, runs)], "other": others})
            return
        screen = RunScreen(self.full, self.max_chars)
        for run in runs:
            (screen.outline if self.outline else screen.run)(run, self.steps)
        for row in others:
            screen.other(row)

    def print_json(self, value: Row) -> None:
        print_json(value, None if self.full else self.max_chars)

    def _data(self, run: Run) -> Row:
        if self.outline:
            lines = outline(run, self.steps, self.max_chars or OUTLINED)
            listed = {"outline": [line._asdict() for line in lines]}
            return run.model_dump(exclude={"steps", "tool_chain"}) | listed
        numbered = ((n, step) for n, step in enumerate(run.steps, 1) if n in self.steps)
        steps = [{"number": number, **step.model_dump()} for number, step in numbered]
        return run.model_dump(exclude={"steps"}) | {"steps": steps}


@click.command()
@click.argument("ref")
@click.option("--outline", is_flag=True, help="Give the findings, then a line for each step.")
@click.option("--steps", metavar="A..B", callback=_range, help="Show only these steps of a run.")
@options.max_chars
@click.option("--full", is_flag=True, help="Do not shorten long prompts, reasoning and results.")
@click.option("--context", is_flag=True, help="Show what fills each step's input, and its cost.")
@options.as_json
@options.database
def command(ref: str, context: bool, db: Path, **how: Any) -> None:
    """Print a run, thread, session, exchange or file.

    REF is e12, r7, t3, s2, a session's name, `last`, or the path of a recording.
    """
    view, path = _View(**how), existing(ref)
    if not (path and path.is_file() and (Path(ref).suffix or Path(ref).name != ref)):
        path = None
    if context and (view.outline or view.steps != EVERY_STEP or view.max_chars):
        raise click.UsageError("--context does not go with --outline, --steps or --max-chars.")
    if context:
        _show_contexts(ref, path, db, view.full, view.as_json)
    elif path:
        _show_file(path, view)
    else:
        with open_writer(db, load_settings()) as writer:
            found = resolve(writer.db, ref)
            runs = queries.runs_of(writer.db, found)
            others = queries.other_exchanges(writer.db, found)
            if found.kind == "exchange":
                _show_exchange(writer, found.id, runs, others, view)
                return
        view.print(str(found), runs, others)


def _show_exchange(
    writer: Writer, id: int, runs: list[Run], others: list[Row], view: _View
) -> None:
    """Print one exchange, or, if steps or an outline are asked for, those of its run."""
    step, place = Step(writer.wire.read(id)), queries.place_of(writer.db, id)
    steps = [each for run in runs for each in run.steps]
    number = next((n for n, s in enumerate(steps, 1) if s.id in (f"e{id}", place["poll_of"])), None)
    if view.steps != EVERY_STEP or (view.outline and runs):
        view.print(f"e{id}", runs, others)
    elif view.as_json:
        data = describe(step, place) | {"step": number, "code": step.exchange.code}
        if number:
            own = steps[number - 1].model_dump(include={"added", "tools", "tool_calls"})
            results = [
                use["result"] for use in own["tool_calls"] if not use["call"]["provider_run"]
            ]
            data |= {"messages": own["added"], "tools": own["tools"], "results": results}
        view.print_json(data)
    else:
        replace(view, steps=range(number, number + 1) if number else view.steps).print(
            f"e{id}", runs, others
        )
        if step.tool:
            RunScreen(view.full, view.max_chars).tool(step.tool)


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


def _show_file(path: Path, view: _View) -> None:
    """Print a file without reading its media, as git hands a `textconv` a copy that has none."""
    settings = load_settings()
    steps = list(read_steps(path, Redactor(settings), with_media=False))
    if view.as_json or view.outline or view.steps != EVERY_STEP:
        view.print(str(path), runs_in(steps, path.stem, settings) if steps else [], [])
        return
    screen = RunScreen(view.full or not view.max_chars, view.max_chars)
    turns = [turn for step in steps for turn in turns_of(step) or [step]]
    for label, text in dialogue_of(Library([Source(str(path), turns)], settings)):
        if text:
            screen.line((f"{label} ", "bold blue"), screen.cut(text), indent=2)
        else:
            screen.line((label, "bold"))
