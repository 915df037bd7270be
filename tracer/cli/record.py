import re
import sys
from pathlib import Path

import click

from tracer.cli import options
from tracer.cli.options import Network
from tracer.cli.proxying import run_proxy
from tracer.cli.terminal import count, say
from tracer.protocols.step import Step
from tracer.proxy.addon import Addon
from tracer.redaction.redactor import Redactor
from tracer.settings import load_settings
from tracer.store.recorder import Recorder
from tracer.store.writer import Session


@click.command(cls=options.Wrapping)
@click.option("--name", help="The session's name. Default: that of the script or program.")
@options.network
@options.database
def command(name: str | None, network: Network, db: Path, command: tuple[str, ...]) -> None:
    sys.exit(record(name, network, db, command))


def record(name: str | None, network: Network, db: Path, command: tuple[str, ...]) -> int:
    settings = load_settings()
    redactor, routes = Redactor(settings), network.routes(settings)
    # A command's arguments may hold secrets of any shape, so only its program is kept.
    session = Session(name=name or _name_of(command), source=command[0] if command else None)
    recorder = Recorder(db, session)
    seen: dict[str, str] = {}

    def save(step: Step) -> None:
        recorder.save(step)
        seen[step.exchange.uid] = step.status

    try:
        code = run_proxy(Addon(routes, redactor, save), routes, network, command)
    finally:
        recorder.close()
    say(f"Recorded {count(len(seen), 'exchange')} as {session.name!r} in {db}.")
    return code


def _name_of(command: tuple[str, ...]) -> str:
    scripts = [
        word for word in command[1:] if re.fullmatch(r"[^\s=]+\.(py|[cm]?js|ts|rb|sh)", word)
    ]
    return Path([*scripts, *command, "proxy"][0]).stem
