"""These functions speak to the user at a terminal."""

import json
import shlex
import sys
import threading
from typing import Any

import click

from tracer.model.printable import printable
from tracer.settings import database_path

_LONGEST_NAME = 40
"""No text of this length is cut in JSON, so that ids, times and statuses stay whole."""


def say(text: str) -> None:
    """Print Tracer's own words to stderr, since stdout may belong to a command or hold data."""
    click.echo(printable(text), err=True)


def cut(text: str, most: int, way: str) -> str:
    """Return the start of a long text, with the flags that give the rest."""
    if len(text) <= most:
        return text
    return f"{text[:most]}… ({len(text) - most:,} more characters: {way} shows them)"


def _with_texts_cut(value: Any, most: int) -> Any:
    if isinstance(value, dict):
        return {key: _with_texts_cut(item, most) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_texts_cut(item, most) for item in value]
    is_long = isinstance(value, str) and len(value) > max(most, _LONGEST_NAME)
    return cut(value, most, "--full") if is_long else value


def print_json(value: Any, most: int | None = None) -> None:
    click.echo(json.dumps(_with_texts_cut(value, most) if most else value, indent=2))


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
