import sys
from dataclasses import asdict
from pathlib import Path

import click

from tracer.analysis import reading
from tracer.analysis.comparing import compare_sources
from tracer.cli import options
from tracer.cli.screen import Screen
from tracer.cli.terminal import print_json, printable
from tracer.errors import TracerError
from tracer.matching.text_diff import in_context
from tracer.redaction.redactor import Redactor
from tracer.replay.sources import load_sources
from tracer.settings import load_settings

_MARKS = {"same": ("", "", ""), "removed": ("[-", "-]", "red"), "added": ("{+", "+}", "green")}


@click.command()
@click.argument("a")
@click.argument("b")
@options.as_json
@options.database
def command(a: str, b: str, as_json: bool, db: Path) -> None:
    """Compare two runs, sessions or files. Exits 1 if they differ, and 2 on trouble."""
    try:
        settings = load_settings()
        sources = [load_sources([name], db, Redactor(settings)) for name in (a, b)]
    except TracerError as error:
        raise click.UsageError(printable(str(error))) from None
    found = compare_sources(sources[0], sources[1], settings)
    first = found.divergence
    if as_json:
        cause = first and {"a": first.a, "b": first.b, "cause": first.changes[0].cause}
        print_json({"same": first is None, "first_divergence": cause, **asdict(found)})
        sys.exit(first is not None)
    screen = Screen()
    screen.line((found.verdict, "bold"))
    for pair in (pair for pair in found.pairs if pair.changes):
        screen.line()
        screen.line((f"step {pair.a or '–'} of A, {pair.b or '–'} of B", "bold"))
        for change in pair.changes:
            screen.line(change.label, (f" ({change.cause})", "dim"), indent=2)
            marked = ((_MARKS[kind], text) for kind, text in in_context(change.words, 60, 600))
            screen.line(
                *((start + text + end, style) for (start, end, style), text in marked), indent=4
            )
    screen.line()
    screen.table(("", f"A: {printable(a)}", f"B: {printable(b)}"), reading.compared_totals(found))
    sys.exit(first is not None)
