"""This package is the `tracer` command. A subcommand's module is imported only when it is used."""

import gc
import logging
import os
import sys
from importlib import import_module
from io import TextIOWrapper
from typing import Any

import click

from tracer.errors import TracerError

COMMANDS = {
    "demo": "Record, replay and show a small agent, with no key and no network.",
    "record": "Record a command's LLM traffic, or serve as a recording proxy.",
    "replay": "Serve recorded answers as a fake provider.",
    "learn": "Run a command twice, offline, and let what differs between the runs vary.",
    "serve": "Serve many tests at once, each in a session of its own.",
    "mcp": "Run an MCP server on stdio, so that it is recorded and replayed.",
    "ui": "Open the inspector.",
    "list": "List recent runs.",
    "show": "Print a run, thread, session, exchange or file.",
    "search": "Find runs by their text.",
    "sql": "Query the database, read-only.",
    "stats": "Sum up tokens, cost, time and errors.",
    "diff": "Compare two runs, sessions, files or folders.",
    "resend": "Send a recorded request again.",
    "rerun": "Send every recorded step again, and say what the model now does differently.",
    "bisect": "Find the step whose live answer decides whether a command passes.",
    "feedback": "Rate a run or a step.",
    "import": "Store the exchanges of files, a session for each file.",
    "export": "Write exchanges out in another format.",
    "skill": "Print or install the guide to Tracer for coding agents.",
    "env": "Print the variables that send another shell's traffic to Tracer.",
    "redact": "Apply today's settings to what is already stored.",
    "keygen": "Print a new key for encryption.",
    "encrypt": "Encrypt a database and its recordings, or change their key.",
    "decrypt": "Turn a database and its recordings back into the clear.",
    "delete": "Remove exchanges, runs, threads or sessions for good.",
    "prune": "Remove old sessions for good.",
    "reindex": "Rebuild all that is derived from the raw exchanges.",
}


_ALLOCATIONS_PER_COLLECTION = 20_000


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*COMMANDS]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"tracer.cli.commands.{cmd_name}").command
        command.help = command.help or COMMANDS[cmd_name]
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([*COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        from tracer.model.printable import printable

        # At its usual pace the collector would take a tenth of the time that the imports take.
        gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except TracerError as error:
            message = str(error)
        except OSError as error:
            message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        except MemoryError:
            message = "There is not enough memory for this input."
        except Exception as error:
            if not hasattr(error, "sqlite_errorname"):  # Of either driver.
                raise
            message = f"The database cannot be used: {error}."
        failure = click.ClickException(printable(message))
        command = self.get_command(ctx, ctx.invoked_subcommand or "")
        vars(failure)["exit_code"] = getattr(command, "error_code", 1)
        raise failure


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tracer-proxy", prog_name="tracer")
def main() -> None:
    """Record, inspect and replay LLM traffic."""
    logging.basicConfig(format="tracer: %(message)s", level=logging.WARNING)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            # On Windows a pipe or a file would get a legacy code page, and CRLF.
            chosen = stream.isatty() or os.environ.get("PYTHONIOENCODING")
            encoding = stream.encoding if chosen else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace", newline="\n")
