import sys
from pathlib import Path

import click

from tracer.cli import options
from tracer.cli.terminal import count, say
from tracer.errors import FormatError
from tracer.formats.files import files_in, read_file
from tracer.protocols.step import Step
from tracer.redaction.redactor import Redactor
from tracer.settings import load_settings
from tracer.store.store import add_session, open_writer
from tracer.store.writer import Session


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=Path)
@options.database
def command(files: tuple[Path, ...], db: Path) -> None:
    redactor, writer = Redactor(load_settings()), open_writer(db, create=True)
    failed = False
    for path in [file for given in files for file in files_in(given)]:
        try:
            exchanges = read_file(path)
        except FormatError as error:
            say(f"Error: {error}")
            failed = True
            continue
        session = Session(name=path.stem, kind="import", source=path.name)
        number = add_session(writer, session, (redactor.redact(Step(e)) for e in exchanges))
        say(f"{path}: {count(len(exchanges), 'exchange')}, as s{number}")
    writer.db.close()
    sys.exit(failed)
