import json
import sys
from pathlib import Path
from typing import Any

import click

from tracer.cli import options
from tracer.cli.output.terminal import say, suggestion
from tracer.errors import FormatError
from tracer.model import jsonio
from tracer.model.events import PartDelta, PartStart
from tracer.model.fold import STREAMED_FIELD
from tracer.model.jsonio import JsonObject
from tracer.model.messages import Part, Reasoning, ToolCall
from tracer.model.printable import printable
from tracer.rerun.resend import resent
from tracer.rerun.variant import Changes
from tracer.store.sqlite.database import Row


def _in_editor(body: JsonObject) -> JsonObject:
    text = json.dumps(body, indent=2, ensure_ascii=False)
    while True:
        text = click.edit(text, extension=".json", require_save=False) or text
        try:
            if isinstance(edited := jsonio.loads(text), dict):
                return edited
            raise FormatError("not a JSON object")
        except FormatError as error:
            say(f"The edited request is {error}.")
            click.confirm("Edit it again?", default=True, abort=True, err=True)


def _label(part: Part) -> str:
    if isinstance(part, ToolCall):
        return f"→ {part.name} "
    return "reasoning: " if isinstance(part, Reasoning) else ""


@click.command()
@click.argument("exchange")
@options.destination
@click.option("--edit", is_flag=True, help="Change the request in $EDITOR first.")
@options.database
def command(exchange: str, edit: bool, db: Path, **chosen: Any) -> None:
    opening = ""
    rows: list[Row] = []
    for event in resent(exchange, db, Changes(**chosen), _in_editor if edit else None, rows.append):
        if isinstance(event, PartStart):
            part = event.part
            text = getattr(part, STREAMED_FIELD.get(type(part), ""), "")
            click.echo(printable(opening + _label(part) + text), nl=False)
            opening = "\n"
        elif isinstance(event, PartDelta):
            click.echo(printable(event.text), nl=False)
    click.echo(opening, nl=False)
    [row] = rows
    if row["error"]:
        say(f"Error: {row['error']}")
    stored = f"e{row['id']}"
    say(f"Stored as {stored}. To compare: {suggestion('diff', exchange, stored)}")
    sys.exit(row["status"] != "complete")
