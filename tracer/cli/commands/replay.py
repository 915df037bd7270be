import os
import shutil
import sys
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

import click

from tracer.analysis.figures import count
from tracer.cli import options, process
from tracer.cli.options import Network
from tracer.cli.terminal import say
from tracer.errors import TracerError
from tracer.matching.library import Source
from tracer.matching.options import Options
from tracer.redaction.redactor import Redactor
from tracer.replay.deck import Deck
from tracer.replay.faults import KINDS
from tracer.replay.player import Player
from tracer.replay.sources import load_sources
from tracer.replay.stepper import Stepper
from tracer.replay.verdict import listed
from tracer.server.app import ReplayApp
from tracer.server.guard import guarded
from tracer.server.serving import address, in_background, serve_app
from tracer.settings import Settings, load_settings


@click.command(cls=options.Wrapping)
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option("--repeat", is_flag=True, help="Start over when a request's answers are used up.")
@click.option("--exact", is_flag=True, help="Tolerate no drift, not even a new date or UUID.")
@click.option("--portable", is_flag=True, help="Also answer a client of another protocol.")
@click.option(
    "--speed",
    metavar="X",
    type=options.Number(0.001),
    help="Keep the recorded pace, X times as fast. Default: answer at once.",
)
@click.option(
    "--fault",
    metavar="STEP:KIND[:N]",
    multiple=True,
    help=f"Fail a step, N times. KIND is {KINDS}.",
)
@click.option("--live", is_flag=True, help="Send misses upstream, and save the whole as a session.")
@click.option(
    "--live-from",
    metavar="STEP",
    type=click.IntRange(1),
    help="Replay the steps before STEP, then go upstream.",
)
@click.option("--step", is_flag=True, help="Stop before each answer, at a prompt.")
@click.option("--proxy", is_flag=True, help="Also serve as a forward proxy, as with a COMMAND.")
@click.option("--block-network", is_flag=True, help="Refuse all traffic that is not recorded.")
@options.network
@options.database
def command(
    sources: tuple[str, ...],
    live: bool,
    live_from: int | None,
    step: bool,
    proxy: bool,
    block_network: bool,
    network: Network,
    db: Path,
    command: tuple[str, ...],
    **chosen: Any,
) -> None:
    """Serve recorded answers as a fake provider.

    A SOURCE is a file, a folder of files, or a reference: e12, r7, t3, s2, a session's name or
    `last`.
    """
    if not command:
        # pydantic would search every installed package for plugins. A command would inherit this.
        os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    settings = load_settings()
    redactor, routes = Redactor(settings), network.routes(settings)
    loaded, journal = _load(sources, db, redactor), None
    if command and not (loaded or live):
        raise TracerError(f"{', '.join(sources)} holds no recording.")
    may_fork, stepper = bool(live or live_from or step), Stepper() if step else None
    if may_fork:
        from tracer.cli.journal import Journal
        from tracer.store.writer import SessionRow

        session = SessionRow(
            name=f"{Path(sources[0]).stem}-replay",
            kind="replay",
            source=", ".join(source.origin or source.name for source in loaded),
        )
        journal = Journal(db, session, only_if_changed=not live)
    if stepper:
        from tracer.cli.prompt import Prompt

        Prompt(stepper)

    def make_player(sources: list[Source], settings: Settings, options: Options) -> Player:
        player = Player(sources, settings, options, live=live, live_from=live_from)
        player.stepper = stepper
        if journal:
            player.on_served = lambda served: journal.save(redactor.redact(served.as_instant()))
        return player

    deck = Deck(
        settings, Options(**chosen), map(Path, filter(os.path.exists, sources)), make_player
    )
    app, code = ReplayApp(deck, routes), 0
    with closing(journal) if journal else nullcontext():
        deck.play(loaded)
        if command or proxy or may_fork or block_network:
            from tracer.cli.proxying import run_proxy
            from tracer.proxy.addon import Addon

            addon = Addon(routes, settings, journal.save if journal else None, app)
            code = run_proxy(addon, settings, network, command, block_network)
        else:
            with in_background(
                lambda: serve_app(guarded(app, settings), network.host, network.port_for(command))
            ) as port:
                process.settle_memory()
                process.serve_until_stopped(address(network.host, port))
    missed = _report(deck)
    if journal:
        journal.report(code)
    sys.exit(code or missed)


def _load(sources: tuple[str, ...], db: Path, redactor: Redactor) -> list[Source]:
    try:
        return load_sources(sources, db, redactor)
    except TracerError as error:
        if any(map(shutil.which, sources[1:])):
            raise TracerError(f"{error}\n{options.DASHES}") from None
        raise


def _report(deck: Deck) -> int:
    verdict, unused = deck.whole_verdict(), deck.player.unused() if deck.player else []
    for line in listed(verdict.notes, 10) + listed(verdict.misses, 3):
        say(line)
    outcome = [f"Replayed {count(verdict.served, 'exchange')}", count(verdict.miss_count, "miss")]
    if verdict.live:
        outcome.append(f"{verdict.live} live")
    if unused and not verdict.live:
        outcome.append(f"{len(unused)} recorded but never requested")
    say(", ".join(outcome) + ".")
    return int(verdict.miss_count > 0)
