from pathlib import Path

import click

from tracer.cli import converting, options
from tracer.cli.printing.terminal import say
from tracer.formats import sealing
from tracer.settings import load_settings


def _unseal(file: Path, content: bytes) -> bool:
    if file.suffix == sealing.SUFFIX:
        sealing.unseal(file, content)
    return file.suffix == sealing.SUFFIX


@click.command()
@converting.places
@options.database
def command(places: tuple[Path, ...], db: Path) -> None:
    """Turn a database and its recordings back into the clear.

    A PATH is a recording or a folder of them. The default is the folder `recordings`.
    """
    say(f"Now in the clear: {converting.convert_all(places, db, None, _unseal)}.")
    if load_settings().encrypt:
        say("To record into them as they are, remove `encrypt` from Tracer's settings.")
