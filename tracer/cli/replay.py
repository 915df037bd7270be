import sys
from pathlib import Path

import click

from tracer.cli import options, process
from tracer.cli.options import Network
from tracer.cli.terminal import count, say
from tracer.redaction.redactor import Redactor
from tracer.replay.app import ReplayApp
from tracer.replay.player import Player
from tracer.replay.serving import address, in_background, serve_app
from tracer.replay.sources import load_sources
from tracer.settings import load_settings


@click.command(cls=options.Wrapping)
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option("--repeat", is_flag=True, help="Start over when a request's answers are used up.")
@click.option("--proxy", is_flag=True, help="Also serve as a forward proxy, as with a COMMAND.")
@options.network
@options.database
def command(
    sources: tuple[str, ...],
    repeat: bool,
    proxy: bool,
    network: Network,
    db: Path,
    command: tuple[str, ...],
) -> None:
    """Serve recorded answers as a fake provider.

    A SOURCE is a file, a folder of files, or a reference: e12, r7, t3, s2, a session's name or
    `last`.
    """
    settings = load_settings()
    redactor, routes = Redactor(settings), network.routes(settings)
    player = Player(load_sources(sources, db, redactor), settings, repeat)
    app, code = ReplayApp(player, routes), 0
    if command or proxy:
        from tracer.cli.proxying import run_proxy
        from tracer.proxy.addon import Addon

        code = run_proxy(Addon(routes, redactor), routes, network, command, app)
    else:
        with in_background(lambda: serve_app(app, network.host, network.port_for(command))) as port:
            process.serve_until_stopped(address(network.host, port))
    for miss in player.misses:
        say(miss)
    say(f"Replayed {count(player.served, 'exchange')}, with {count(len(player.misses), 'miss')}.")
    sys.exit(code or bool(player.misses))
