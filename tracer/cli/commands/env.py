import os
import re
import shlex
from collections.abc import Callable

import click

from tracer.cli import options
from tracer.options import Options
from tracer.proxy.environment import client_variables
from tracer.server.access import chosen_token, urls_of
from tracer.server.listeners import address
from tracer.sessions.scope import Hosts
from tracer.settings import load_settings
from tracer.upstreams import Upstreams

SHELLS: dict[str, Callable[[str, str], str]] = {
    "sh": lambda name, value: f"export {name}={shlex.quote(value)}",
    "fish": lambda name, value: f"set -gx {name} '{re.sub(r"[\\']", r'\\\g<0>', value)}'",
    "powershell": lambda name, value: f"$env:{name} = '{re.sub("['‘’]", r'\g<0>\g<0>', value)}'",
}


def _usual_shell() -> str:
    if os.name == "nt":
        return "powershell"
    return "fish" if "fish" in os.environ.get("SHELL", "") else "sh"


@click.command()
@click.option(
    "--shell",
    type=click.Choice(list(SHELLS), case_sensitive=False),
    help="Default: that of $SHELL.",
)
@click.option("--host", default="127.0.0.1", help="The server's address. Default: loopback.")
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    help=f"The server's port. Default: {options.PROXY_PORT}.",
)
@options.session_flags("upstreams")
def command(shell: str | None, host: str, port: int | None, chosen: Options) -> None:
    """Print the variables that send another shell's traffic to a running Tracer.

    Give it the same options as the server. In sh: eval "$(tracer env)"
    """
    urls = urls_of(address(host, options.port_for(port)), chosen_token())
    settings = chosen.added_to(load_settings())
    upstreams, ignored = Upstreams(settings.upstreams), Hosts(settings.ignore_hosts).patterns
    for name, value in client_variables(*urls, upstreams, ignored, os.environ).items():
        click.echo(SHELLS[shell or _usual_shell()](name, value))
