import re
import sys
from contextlib import closing
from pathlib import Path

import click

from tracer.cli import options
from tracer.cli.journal import Journal
from tracer.cli.options import Network
from tracer.cli.proxying import run_proxy
from tracer.cli.terminal import say
from tracer.formats.atomic import check_writable
from tracer.formats.recording.write import write_recording
from tracer.proxy.addon import Addon
from tracer.settings import load_settings
from tracer.store.writer import SessionRow


@click.command(cls=options.Wrapping)
@click.option("--name", help="The session's name. Default: that of the script or program.")
@click.option("-o", "--output", metavar="RECORDING", type=Path, help="Also write a recording file.")
@options.network
@options.database
def command(
    name: str | None, output: Path | None, network: Network, db: Path, command: tuple[str, ...]
) -> None:
    settings = load_settings()
    routes = network.routes(settings)
    if output:
        check_writable(output)
    # A command's arguments may hold secrets of any shape, so only its program is kept.
    session = SessionRow(name=name or _name_of(command), source=command[0] if command else None)
    with closing(Journal(db, session, keep=output is not None, narrate=not command)) as journal:
        code = run_proxy(Addon(routes, settings, journal.save), settings, network, command)
    journal.report(code)
    if output and journal.steps:
        write_recording(output, journal.steps)
        say(f"Wrote {output}.")
    sys.exit(code)


def _name_of(command: tuple[str, ...]) -> str:
    scripts = [
        word for word in command[1:] if re.fullmatch(r"[^\s=]+\.(py|[cm]?js|ts|rb|sh)", word)
    ]
    return Path([*scripts, *command, "proxy"][0]).stem
