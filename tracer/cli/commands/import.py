import hashlib
import os
import sys
from contextlib import closing
from functools import partial
from itertools import chain
from pathlib import Path

import click
from rich.console import Console
from rich.markup import escape
from rich.progress import track

from tracer.analysis.figures import count
from tracer.cli import options
from tracer.cli.terminal import printable, say
from tracer.errors import FormatError, UnknownFormatError
from tracer.formats.files import files_in, read_steps
from tracer.redaction.redactor import Redactor
from tracer.settings import load_settings
from tracer.store.store import add_session, open_writer
from tracer.store.writer import SessionRow, Writer


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=Path)
@options.database
def command(files: tuple[Path, ...], db: Path) -> None:
    """Store the exchanges of files, a session for each file.

    It reads recordings, HAR files, cassettes of vcrpy and Ruby's VCR, mitmproxy's flow files, and
    folders of those.
    """
    redactor, failed = Redactor(load_settings()), 0
    with open_writer(db, create=True) as writer:
        for given in files:
            if not (found := files_in(given)):
                say(f"Error: {given} holds no file that Tracer reads.")
                failed += 1
            for path in found:
                try:
                    say(f"{path}: {_import(writer, redactor, path)}")
                except FormatError as error:
                    # A folder may hold other JSON and YAML too.
                    if path == given or not isinstance(error, UnknownFormatError):
                        say(f"Error: {error}")
                        failed += 1
    sys.exit(bool(failed))


def _import(writer: Writer, redactor: Redactor, path: Path) -> str:
    label, console = escape(printable(path.name)), Console(stderr=True)
    progress = partial(
        track, description=label, console=console, transient=True, disable=not sys.stderr.isatty()
    )
    steps = read_steps(path, redactor, progress)
    if (first := next(steps, None)) is None:
        return "no exchanges, so nothing was imported"
    name = Path(path.name.removesuffix(".gz")).stem
    # Git and editors change line endings, and that makes it no other file.
    fingerprint = hashlib.sha256(os.fsencode(name) + path.read_bytes().replace(b"\r\n", b"\n"))
    session = SessionRow(
        name=name, kind="import", source=path.name, uid=fingerprint.hexdigest()[:32]
    )
    with closing(steps):
        if known := writer.db.value("select id from sessions where uid = ?", session.uid):
            return f"already imported, as s{known}"
        number = add_session(writer, session, chain([first], steps))
    query = "select count(*), count(*) - count(problem) from exchanges where session_id = ?"
    total, decoded = writer.db.execute(query, number).fetchone()
    raw = (
        f" ({total - decoded} not decoded: tracer show s{number} says why)"
        if decoded < total
        else ""
    )
    return f"{count(total, 'exchange')}, as s{number}{raw}"
