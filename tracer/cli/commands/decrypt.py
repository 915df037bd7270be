from pathlib import Path

import click

from tracer.cli import encryption, options
from tracer.cli.output.terminal import say
from tracer.formats import age_files
from tracer.settings import load_settings


def _unseal(file: Path, content: bytes) -> bool:
    if file.suffix == age_files.SUFFIX:
        age_files.unseal(file, content)
    return file.suffix == age_files.SUFFIX


@click.command()
@encryption.places
@options.database
def command(places: tuple[Path, ...], db: Path) -> None:
    """Turn a database and its recordings back into the clear.

    A PATH is a recording or a folder of them. The default is the folder `recordings`.
    """
    say(f"Now in the clear: {encryption.convert_all(places, db, None, _unseal)}.")
    if load_settings().encrypt:
        say("To record into them as they are, remove `encrypt` from Tracer's settings.")
