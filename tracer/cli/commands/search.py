from pathlib import Path

import click

from tracer.analysis.figures import count
from tracer.cli import options
from tracer.cli.output.screen import Screen
from tracer.cli.output.terminal import print_json, say, suggestion
from tracer.matching.text_diff import shorten
from tracer.model.runs import ListedRun
from tracer.settings import load_settings
from tracer.store.read.lists import Filters, find_calls, find_runs
from tracer.store.sqlite.database import Row
from tracer.store.store import open_writer


def _print_run(screen: Screen, run: ListedRun) -> None:
    facts = [
        run.variant_of and f"variant of {run.variant_of}",
        run.status,
        count(run.step_count, "step"),
        shorten(run.model or "", 32),
        f"{run.session_id} {shorten(run.session, 24)}",
        shorten(run.input or "", 60),
    ]
    screen.line((f"{run.id} ", "bold"), (" ".join(" · ".join(filter(None, facts)).split()), "dim"))
    for hit in run.hits:
        place = f"step {hit.step} {hit.exchange} "
        screen.line((place, "bold"), (f"{hit.role}: ", "blue"), hit.excerpt, indent=2)
    if run.more_hits:
        screen.line((f"and {count(run.more_hits, 'more step')}", "dim"), indent=2)


def _call(call: Row) -> list[str]:
    status = call["status"] + (f" {call['http_status']}" if call["http_status"] else "")
    what = call["tool"] or call["model"] or call["url"] or ""
    said = (call["provider"] or "", shorten(what, 50), status, shorten(call["error"] or "", 80))
    return [f"e{call['id']}", *said]


@click.command()
@click.argument("text", nargs=-1, required=True)
@options.limit
@options.as_json
@options.database
def command(text: tuple[str, ...], limit: int, as_json: bool, db: Path) -> None:
    """Find the steps in which one message or error has all the words, and runs by their model.

    The start of a word is enough. Words in double quotes must be whole, and stand together.

    --json prints only runs, and names on standard error the calls that are in no run.
    """
    filters, screen = Filters(text=" ".join(text)), Screen()
    with open_writer(db, load_settings()) as writer:
        runs = find_runs(writer.db, filters, limit + 1)
        calls = find_calls(writer.db, filters, limit + 1)
    if as_json:
        print_json([run.model_dump() for run in runs[:limit]])
        if refs := ", ".join(f"e{call['id']}" for call in calls[:limit]):
            say(f"These calls are in no run, and match too: {refs}.")
    else:
        for run in runs[:limit]:
            _print_run(screen, run)
        if runs and calls:
            screen.line()
        if calls:
            headings = ("call", "provider", "what", "status", "error")
            screen.table(headings, map(_call, calls[:limit]), "error")
        if not (runs or calls):
            say(f"No run in {db} matches.")
        if first := next((run for run in runs[:limit] if run.hits), None):
            show = suggestion("show", first.id, "--steps", str(first.hits[0].step))
            say(f"To read a step: {show}")
    if runs[limit:] or calls[limit:]:
        say(f"There are older {'runs' if runs[limit:] else 'calls'}: raise --limit to see them.")
