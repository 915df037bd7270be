import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import click

from tracer.cli import options
from tracer.cli.output.terminal import say
from tracer.cli.runtime import otlp_flags, process
from tracer.options import Options
from tracer.proxy.environment import describe_access, wanted_from_clients
from tracer.proxy.server import serve_proxy
from tracer.server.access import token_for
from tracer.server.gateway import Gateway
from tracer.server.listeners import address, in_background
from tracer.server.sessions_api import serving_gateway
from tracer.sessions.registry import IDLE_SECONDS, Sessions
from tracer.settings import load_settings
from tracer.upstreams import Upstreams


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default="recordings")
@click.option(
    "--idle",
    metavar="SECONDS",
    type=options.Number(0.1),
    default=IDLE_SECONDS,
    help=f"Drop a session that is unused for so long. Default: {IDLE_SECONDS}.",
)
@click.option(
    "--exit-with", metavar="PID", type=click.IntRange(1), help="Stop when that process has ended."
)
@options.host
@options.port
@options.session_flags(*options.NETWORK)
@otlp_flags.url
@otlp_flags.history
@options.database
def command(
    folder: Path,
    idle: float,
    exit_with: int | None,
    host: str,
    port: int | None,
    chosen: Options,
    otlp: str | None,
    otlp_history: bool,
    db: Path,
) -> None:
    """Serve many tests at once, each in a session of its own.

    Their recordings lie in FOLDER, which is `recordings` by default.
    """
    settings = chosen.added_to(load_settings())
    Upstreams(settings.upstreams)  # A bad one is an error now, and not in each test.
    token = os.environ.get("TRACER_TOKEN")
    if not token and (token := token_for(host)):
        say(f"Token: {token}")
    port = options.port_for(port)
    with otlp_flags.forwarded(db, otlp, otlp_history) as follow:
        sessions = Sessions(folder, settings, db, dict(os.environ), idle, follow)
        gateway = serving_gateway(sessions, settings, describe_access, wanted_from_clients(), token)
        with in_background(lambda: _serve(gateway, sessions, host, port)) as bound:
            process.settle_memory()
            process.serve_until_stopped(address(host, bound), exit_with)


@asynccontextmanager
async def _serve(gateway: Gateway, sessions: Sessions, host: str, port: int) -> AsyncIterator[int]:
    async def drop(idle_for: float) -> None:
        for session in sessions.take_idle(idle_for):
            await asyncio.to_thread(session.close)

    async def sweep() -> None:
        while True:
            await asyncio.sleep(min(sessions.idle_seconds / 4, 60))
            await drop(sessions.idle_seconds)

    async with serve_proxy(gateway, host, port) as bound:
        sweeping = asyncio.create_task(sweep())
        try:
            yield bound
        finally:
            sweeping.cancel()
            await drop(0)
