"""Several commands share the options that are declared here."""

import math
import shlex
from collections.abc import Callable
from functools import wraps
from typing import Any

import click
from pydantic import ValidationError

from tracer.options import Options, spelling, takes_many
from tracer.settings import database_path

PROXY_PORT = 8484
INSPECTOR_PORT = 8485
DASHES = "If you meant to run a command, put -- before it."


class Number(click.FloatRange):
    """This range refuses NaN and infinity, which click's own lets through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not math.isfinite(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a number.", param, ctx)
        return number


database = click.option(
    "--db",
    metavar="FILE",
    callback=lambda context, option, value: database_path(value),
    help="The database. Default: $TRACER_DB, else recordings/tracer.db.",
)
limit = click.option("--limit", type=click.IntRange(1, 10**9), default=50, help="Default: 50 runs.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
max_chars = click.option(
    "--max-chars", type=click.IntRange(1), metavar="N", help="Cut each value to N characters."
)


def destination[F: Callable[..., None]](function: F) -> F:
    """Add the flags that send a recorded request somewhere else."""
    for flag, metavar, meaning in (
        ("--protocol", "NAME", "Convert to another protocol."),
        ("--upstream", "URL", "Send there, or to a provider of that name."),
        ("--model", "M", "Ask another model."),
    ):
        function = click.option(flag, metavar=metavar, help=meaning)(function)
    return function


host = click.option(
    "--host",
    default="127.0.0.1",
    help="The address to listen on. Default: loopback. Any other needs the printed token.",
)


port = click.option(
    "--port",
    type=click.IntRange(0, 65535),
    help=f"0 picks a free one. Default: {PROXY_PORT}, or a free one with a COMMAND.",
)


def _checked(context: click.Context, option: click.Parameter, value: Any) -> Any:
    try:
        Options.model_validate({option.name: value})
    except ValidationError as error:
        raise click.BadParameter(error.errors()[0]["msg"]) from None
    return value


def session_flags(*fields: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add a flag for each of these fields of `Options`, and pass their values on as `chosen`."""

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        @wraps(function)
        def gathered(**arguments: Any) -> None:
            given = {name: arguments.pop(name) for name in map(spelling, fields)}
            function(chosen=Options.model_validate(given), **arguments)

        command: Callable[..., None] = gathered
        for name in reversed(fields):
            field = Options.model_fields[name]
            command = click.option(
                f"--{spelling(name).replace('_', '-')}",
                is_flag=field.annotation is bool,
                multiple=takes_many(name),
                type=Number(0) if field.annotation == float | None else None,
                metavar=field.title,
                help=field.description,
                callback=_checked,
            )(command)
        return command

    return decorate


NETWORK = ("upstreams", "include_hosts", "ignore_hosts")


def port_for(port: int | None, command: tuple[str, ...] = ()) -> int:
    return port if port is not None else 0 if command else PROXY_PORT


class VerdictCommand(click.Command):
    """This kind of command exits with 1 for a finding, and so with 2 for an error."""

    error_code = 2


class WrapperCommand(click.Command):
    """This kind of command takes another after `--`, and passes it on as `command`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        if split == len(args) - 1:
            raise click.UsageError("There is no command after --.", ctx)
        ctx.allow_extra_args = True
        try:
            rest = super().parse_args(ctx, args[:split])
        except click.NoSuchOption as error:
            if split == len(args):
                raise click.UsageError(f"{error.format_message()}\n{DASHES}", ctx) from None
            raise
        if rest:
            raise click.UsageError(f"Put -- before the command: -- {shlex.join(rest)}", ctx)
        ctx.params["command"] = tuple(args[split + 1 :])
        return []

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]
