import sys
from functools import partial
from pathlib import Path

import click
from rich.console import Console
from rich.markup import escape
from rich.progress import track

from tracer.analysis.figures import count
from tracer.cli import options
from tracer.cli.output.terminal import say, suggestion
from tracer.errors import FormatError
from tracer.formats.files import files_in, unless_stray
from tracer.model.printable import printable
from tracer.redaction.redactor import Redactor
from tracer.settings import load_settings
from tracer.store.store import open_writer
from tracer.store.upkeep.imports import import_file
from tracer.store.writer import Writer


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=Path)
@options.database
def command(files: tuple[Path, ...], db: Path) -> None:
    """Store the exchanges of files, a session for each file.

    It reads recordings, HAR files, cassettes of vcrpy and Ruby's VCR, mitmproxy's flow files, and
    folders of those.
    """
    redactor, failed = Redactor(load_settings()), 0
    with open_writer(db, redactor.settings, create=True) as writer:
        for given in files:
            if not (found := files_in(given)):
                say(f"Error: {given} holds no file that Tracer reads.")
                failed += 1
            for path in found:
                try:
                    with unless_stray(path, given):
                        say(f"{path}: {_import(writer, redactor, path)}")
                except FormatError as error:
                    say(f"Error: {error}")
                    failed += 1
    sys.exit(bool(failed))


def _import(writer: Writer, redactor: Redactor, path: Path) -> str:
    label, console = escape(printable(path.name)), Console(stderr=True)
    progress = partial(
        track, description=label, console=console, transient=True, disable=not sys.stderr.isatty()
    )
    number, is_new = import_file(writer, redactor, path, progress)
    if number is None:
        return "no exchanges, so nothing was imported"
    if not is_new:
        return f"already imported, as s{number}"
    query = "select count(*), count(*) - count(problem) from exchanges where session_id = ?"
    total, decoded = writer.db.execute(query, number).fetchone()
    show = suggestion("show", f"s{number}")
    raw = f" ({total - decoded} not decoded: {show} says why)" if decoded < total else ""
    return f"{count(total, 'exchange')}, as s{number}{raw}"
