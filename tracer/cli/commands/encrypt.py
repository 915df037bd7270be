from pathlib import Path

import click

from tracer import keys
from tracer.cli import encryption, options
from tracer.cli.output.terminal import say
from tracer.formats import age_files
from tracer.settings import load_settings
from tracer.store.sqlite.cipher import raw_key


@click.command()
@encryption.places
@click.option(
    "--old-key", metavar="FILE", help="The key that they have now, to change it to yours."
)
@options.database
def command(places: tuple[Path, ...], old_key: str | None, db: Path) -> None:
    """Encrypt a database and its recordings, or change their key.

    A PATH is a recording or a folder of them. The default is the folder `recordings`.
    """

    def seal(file: Path, content: bytes) -> bool:
        age_files.seal(file, content, settings)
        return True

    settings = load_settings()
    keys.also_read_with(old_key)
    key = raw_key(keys.identities("Tracer is to encrypt")[0])
    age_files.recipients(settings)
    say(f"Encrypted {encryption.convert_all(places, db, key, seal)}.")
    if not settings.encrypt:
        say("For new files to be encrypted too, set `encrypt = true` in Tracer's settings.")
