"""These functions speak to the user at a terminal."""

import json
import shlex
import sys
import threading
from typing import Any

import click

from tracer.model.printable import printable
from tracer.settings import database_path


def say(text: str) -> None:
    """Print Tracer's own words to stderr, since stdout may belong to a command or hold data."""
    click.echo(printable(text), err=True)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def suggestion(*words: str) -> str:
    """Return a command to paste, which names this database, since `s1` differs in any other."""
    db = click.get_current_context().params["db"]
    return shlex.join(["tracer", *words, *(["--db", str(db)] if db != database_path() else [])])


def open_in_browser(url: str) -> None:
    """Open a URL from a thread, since opening a browser may wait until the browser is closed."""
    import webbrowser

    threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
