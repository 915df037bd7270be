"""Writing to a terminal. Recorded text must not be able to steer it."""

import json
import re
import sys
from typing import Any

import click

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` with escape sequences and other control characters spelt out."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def say(text: str) -> None:
    """Tracer's own words go to stderr, since stdout may belong to a command or hold data."""
    click.echo(printable(text), err=True)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()
