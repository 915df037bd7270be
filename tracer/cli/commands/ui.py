from functools import partial
from pathlib import Path

import click

from tracer.cli import options
from tracer.cli.output.terminal import is_interactive, open_in_browser
from tracer.cli.runtime import process


@click.command()
@options.host
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=options.INSPECTOR_PORT,
    help=f"0 picks a free one. Default: {options.INSPECTOR_PORT}.",
)
@click.option("--no-open", is_flag=True, help="Do not open a browser.")
@options.database
def command(host: str, port: int, no_open: bool, db: Path) -> None:
    inspect(db, host, port, None if no_open or not is_interactive() else "/", trying=True)


def inspect(db: Path, host: str, port: int, open_at: str | None, trying: bool = False) -> None:
    from tracer.inspector.server import serve_inspector
    from tracer.server.access import token_for, urls_of
    from tracer.server.listeners import address, in_background

    token = token_for(host)
    serving = partial(serve_inspector, db, host, port, trying=trying, token=token)
    with in_background(serving) as bound:
        url = urls_of(address(host, bound), token)[0]
        if open_at:
            open_in_browser(url + open_at)
        process.serve_until_stopped(url)
