"""Writing to a terminal."""

import json
import sys
from typing import Any

import click

from tracer.model.printable import printable


def say(text: str) -> None:
    """Tracer's own words go to stderr, since stdout may belong to a command or hold data."""
    click.echo(printable(text), err=True)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()
