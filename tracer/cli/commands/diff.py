import os
import sys
from contextlib import suppress
from pathlib import Path

import click

from tracer.analysis.sources import compare_sources
from tracer.cli import options
from tracer.cli.output.diff_report import Compared, Report
from tracer.cli.output.terminal import print_json
from tracer.cli.revisions import as_of
from tracer.errors import FormatError, TracerError, UnknownFormatError
from tracer.formats.age_files import on_disk, plain_name
from tracer.formats.files import files_in
from tracer.matching.library import Source
from tracer.redaction.redactor import Redactor
from tracer.replay.sources import file_source, load_sources, mended_by
from tracer.settings import Settings, load_settings


@click.command(cls=options.VerdictCommand)
@click.argument("a", required=False)
@click.argument("b", required=False)
@click.option("--git", "revision", metavar="REV", help="Compare A, or recordings/, with REV.")
@click.option("--behaviour", is_flag=True, help="Leave wording out, of the exit code too.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "markdown", "json"]),
    default="text",
    help="markdown gives a comment for a pull request.",
)
@options.as_json
@options.database
def command(
    a: str | None,
    b: str | None,
    revision: str | None,
    behaviour: bool,
    form: str,
    as_json: bool,
    db: Path,
) -> None:
    """Compare two runs, sessions, files or folders. Exits 1 if they differ, and 2 on trouble."""
    settings = load_settings()
    if revision is not None and b is None:
        a, b = revision, a or "recordings"
        with as_of(revision, Path(b)) as old:
            try:
                compared = _file_by_file(old, Path(b), settings)
            except FormatError as error:
                raise FormatError(str(error).replace(str(old), f"{revision}:{b}")) from None
    elif revision is not None or a is None or b is None:
        raise click.UsageError("Name A and B, or give --git REV and at most one path.")
    elif os.path.isdir(a) and os.path.isdir(b):
        compared = _file_by_file(Path(a), Path(b), settings)
    else:
        first, second = (load_sources([name], db, settings) for name in (a, b))
        compared = [Compared(compare_sources(first, second, settings))]
    if not compared:
        raise TracerError(f"Neither {a} nor {b} holds a recording.")
    report = Report(compared, (a, b), behaviour)
    if as_json or form == "json":
        print_json(report.as_json())
    elif form == "markdown":
        click.echo(report.as_markdown())
    else:
        report.print()
    sys.exit(bool(report.differing))


def _file_by_file(a: Path, b: Path, settings: Settings) -> list[Compared]:
    redactor = Redactor(settings)

    def read(file: Path) -> list[Source]:
        # A folder may hold other JSON too.
        with suppress(UnknownFormatError), mended_by("run its test in update mode"):
            return [file_source(file, redactor)] if on_disk(file).is_file() else []
        return []

    compared = []
    names = {plain_name(file.relative_to(top)) for top in (a, b) for file in files_in(top)}
    for name in sorted(names):
        old, new = read(a / name), read(b / name)
        if old or new:
            only = None if old and new else "A" if old else "B"
            shown = name.as_posix() if name.parts else b.name
            compared.append(Compared(compare_sources(old, new, settings), shown, only))
    return compared
