import click

from tracer import shim
from tracer.cli import options


@click.command(cls=options.WrapperCommand)
@click.option("--name", help="The server's name in recordings. Default: its script or package.")
def command(name: str | None, command: tuple[str, ...]) -> None:
    """Run an MCP server on stdio, so that a session records and replays it.

    Put this where the server's command was. Outside a session it only runs the command.

    It finds its session by TRACER_URL, in its own environment or a parent's. Without --name, a
    server is known by its script, module or package and the plain words after it, so give a name
    where two servers differ only in other arguments.
    """
    if not command:
        raise click.UsageError("Name the server's command: tracer mcp -- COMMAND...")
    shim.run(name, list(command))
