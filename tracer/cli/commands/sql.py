import math
from pathlib import Path
from typing import Any

import click

from tracer.cli import options
from tracer.cli.output.screen import Screen
from tracer.cli.output.terminal import cut, print_json, say
from tracer.settings import load_settings
from tracer.store.read import sql
from tracer.store.store import open_writer

_IN_A_TABLE = 120


@click.command()
@click.argument("query", required=False)
@click.option("--schema", is_flag=True, help="Describe the tables and their columns.")
@click.option("--limit", type=click.IntRange(1, 10**9), default=50, help="Default: 50 rows.")
@options.max_chars
@options.as_json
@options.database
def command(
    query: str | None, schema: bool, limit: int, max_chars: int | None, as_json: bool, db: Path
) -> None:
    """Run one SQL query, which may only read.

    For example: tracer sql "select name, count(*) from tool_calls group by 1"
    """
    if schema == bool(query and query.strip()):
        raise click.UsageError("Give either a QUERY or --schema.")
    with open_writer(db, load_settings()) as writer:
        if schema:
            return _describe(sql.schema(writer.db), as_json)
        found = sql.select(writer.db, query or "", limit)
    most = max_chars or (None if as_json else _IN_A_TABLE)
    rows = [[_cell(value, most) for value in row] for row in found.rows]
    if as_json:
        print_json([dict(zip(found.columns, row, strict=True)) for row in rows])
    elif rows:
        cells = (["null" if value is None else str(value) for value in row] for row in rows)
        Screen().table(found.columns, cells, " ".join(found.columns))
    else:
        say("No rows.")
    if found.has_more:
        say(f"There are more than {limit:,} rows: --limit shows them.")
    return None


def _cell(value: object, most: int | None) -> object:
    if isinstance(value, bytes):
        return f"({len(value):,} bytes)"
    if isinstance(value, float) and math.isinf(value):
        return str(value)
    if isinstance(value, str) and most:
        return cut(value, most, f"--max-chars {len(value)}")
    return value


def _describe(tables: dict[str, dict[str, Any]], as_json: bool) -> None:
    if as_json:
        return print_json(tables)
    screen = Screen()
    for name, table in tables.items():
        screen.line((name, "bold"), f": {table['about']}")
        plain = [column for column, meaning in table["columns"].items() if not meaning]
        screen.line(", ".join(plain), indent=2)
        for column, meaning in table["columns"].items():
            if meaning:
                screen.line(column, (f": {meaning}", "dim"), indent=2)
    return None
