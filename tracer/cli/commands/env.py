import os
import re
import shlex
import sys
from collections.abc import Callable
from pathlib import PureWindowsPath

import click

from tracer.cli import options
from tracer.options import Options
from tracer.proxy.environment import client_variables
from tracer.server.access import chosen_token, urls_of
from tracer.server.listeners import address
from tracer.sessions.scope import Hosts
from tracer.settings import load_settings
from tracer.upstreams import Upstreams


def _for_powershell(name: str, value: str) -> str:
    """Return one line of ASCII, as PowerShell runs each by itself and guesses at the encoding."""

    def by_number(others: re.Match[str]) -> str:
        units = memoryview(others[0].encode("utf-16", "surrogatepass")).cast("H")[1:]
        return "'" + "".join(f" + [char]{unit}" for unit in units) + " + '"

    return f"$env:{name} = '{re.sub('[^ -~]+', by_number, value.replace("'", "''"))}'"


SHELLS: dict[str, Callable[[str, str], str]] = {
    "sh": lambda name, value: f"export {name}={shlex.quote(value)}",
    "fish": lambda name, value: f"set -gx {name} '{re.sub(r"[\\']", r'\\\g<0>', value)}'",
    "powershell": _for_powershell,
    # `for /f` runs a line without parsing it, so nothing is escaped. No line can hold a break.
    "cmd": lambda name, value: f'set "{name}={re.sub(r"[\r\n]", " ", value)}"',
}


def _usual_shell() -> str:
    """Go by $SHELL. On Windows only the likes of Git Bash set it."""
    name = PureWindowsPath(os.environ.get("SHELL", "")).stem.lower()
    if name.startswith(("pwsh", "powershell")) or (not name and sys.platform == "win32"):
        return "powershell"
    return "fish" if name.startswith("fish") else "sh"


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

    Give it the same options as the server.

    \b
    sh          eval "$(tracer env)"
    fish        tracer env | source
    PowerShell  tracer env | Invoke-Expression
    cmd         for /f "delims=" %i in ('tracer env --shell cmd') do @%i
    """
    urls = urls_of(address(host, options.port_for(port)), chosen_token())
    settings = chosen.added_to(load_settings())
    upstreams, ignored = Upstreams(settings.upstreams), Hosts(settings.ignore_hosts).patterns
    for name, value in client_variables(*urls, upstreams, ignored, os.environ).items():
        # As bytes, a line gets no carriage return on Windows, which sh would take into the value.
        click.echo(os.fsencode(SHELLS[shell or _usual_shell()](name, value)))
