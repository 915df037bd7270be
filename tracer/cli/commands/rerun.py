import sys
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from tracer.analysis import figures
from tracer.analysis.behaviour import Shift
from tracer.analysis.figures import count
from tracer.cli import options
from tracer.cli.output.screen import Screen
from tracer.cli.output.terminal import print_json, say, suggestion
from tracer.errors import TracerError
from tracer.formats.age_files import existing
from tracer.model.jsonio import JsonObject
from tracer.rerun.outcome import outcome_of
from tracer.rerun.plan import Plan, plan
from tracer.rerun.sender import Sender
from tracer.rerun.variant import Changes
from tracer.settings import load_settings
from tracer.store.store import open_writer
from tracer.utf8 import read_text


@click.command(cls=options.VerdictCommand)
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@options.destination
@click.option("--system", metavar="FILE", type=Path, help="Use its text as the system prompt.")
@click.option(
    "--replace", metavar="OLD NEW", nargs=2, multiple=True, help="In each request's text."
)
@click.option("--times", metavar="N", type=click.IntRange(1, 1000), default=1, help="Ask N times.")
@click.option(
    "--jobs", metavar="N", type=click.IntRange(1, 256), default=1, help="N calls at once."
)
@click.option(
    "--max-cost", metavar="USD", type=options.Number(0), help="Stop before it costs more."
)
@options.as_json
@options.database
def command(
    sources: tuple[str, ...],
    system: Path | None,
    times: int,
    jobs: int,
    max_cost: float | None,
    as_json: bool,
    db: Path,
    **chosen: Any,
) -> None:
    """Send every recorded step again, and say what the model now does differently.

    Exits 0 if the behaviour is the same, 1 if it has changed, and 2 on trouble.

    Files are imported, and each answer is stored as it comes, so Ctrl-C keeps what is done. Steps
    that failed when they were recorded, embeddings and the turns of a WebSocket are left out.
    --max-cost goes by an estimate, which a longer answer can pass. --replace leaves names and ids
    alone. After a rate limit all jobs wait, and a call is tried ten times.
    """
    if not all(old for old, _ in chosen["replace"]):
        raise click.UsageError("--replace needs an OLD that is not empty.")
    settings = load_settings()
    changes = Changes(**chosen, system=_text_of(system) if system else None, alone=True)
    with open_writer(db, settings, create=any(map(existing, sources))) as writer:
        planned = plan(writer, sources, settings, changes)
        _announce(planned, times, max_cost)
        calls = planned.steps * times
        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        hidden = not sys.stderr.isatty()
        try:
            with Progress(*columns, console=Console(stderr=True), disable=hidden) as bar:
                advance = partial(bar.advance, bar.add_task("Asking", total=len(calls)))
                stopped = Sender(writer, settings, jobs, max_cost).run(calls, advance)
        except KeyboardInterrupt:
            stopped = "it was interrupted"
    outcome = outcome_of(planned.steps, settings, stopped)
    (print_json if as_json else _print)(outcome)
    if stopped or any(step.errors for step in planned.steps):
        sys.exit(2)
    sys.exit(outcome["same"] < outcome["answered"])


def _text_of(path: Path) -> str:
    if "\0" in (text := read_text(path).rstrip()):
        raise TracerError(f"{path} holds NUL characters, as UTF-16 does. Save it as UTF-8.")
    if not text:
        say(f"{path} is empty, so the requests go without a system prompt.")
    return text


def _announce(planned: Plan, times: int, max_cost: float | None) -> None:
    steps = planned.steps
    unpriced = [step for step in steps if step.estimate is None]
    if unpriced and max_cost is not None:
        raise TracerError(
            f"--max-cost cannot work: step {unpriced[0].number} of {unpriced[0].source} has no "
            "recorded usage, or its model no known price. The setting `prices` gives one."
        )
    for warning in dict.fromkeys(said for step in steps for said in step.variant.warnings):
        say(warning)
    if planned.on_sockets:
        say(f"Left out: {count(planned.on_sockets, 'step')} on WebSockets.")
    hosts = ", ".join(dict.fromkeys(str(urlsplit(step.variant.url).hostname) for step in steps))
    tokens = sum(step.variant.original.usage.input_tokens or 0 for step in steps) * times
    estimate = figures.cost(sum(step.estimate or 0 for step in steps) * times, len(unpriced))
    say(
        f"{count(len(steps) * times, 'call')} to {hosts}. "
        f"Estimate: {figures.number(tokens or None)} tokens in, cost {estimate}."
    )


def _print(outcome: JsonObject) -> None:
    screen, answered = Screen(), outcome["answered"]
    if answered:
        share = f"{count(answered, 'step')} ({outcome['same'] * 100 // answered}%)"
        screen.line((f"The same behaviour in {outcome['same']} of {share}.", "bold"))
    for step in sorted(outcome["steps"], key=lambda step: not step["changed"]):
        place, answers = f"{step['source']}, step {step['step']}", step["answers"]
        if step["differing"]:
            often = f" in {step['differing']} of {len(answers)} answers" if answers[1:] else ""
            other = next(answer["exchange"] for answer in answers if answer["behaviour"])
            how = "changed" if step["changed"] else "varies"
            diff = suggestion("diff", step["exchange"], other)
            screen.line((f"{place}: {how}{often}", "yellow"), (f" ({diff})", "dim"))
        shifts = Counter(str(Shift(**each)) for answer in answers for each in answer["behaviour"])
        for shift, times in shifts.most_common():
            screen.line(shift + (f" ({times} times)" if times > 1 else ""), indent=2)
        for error in dict.fromkeys(step["errors"]):
            screen.line((f"{place}: error: {error}", "red"))
    if answered:
        columns = [
            (
                figures.tokens(side["input_tokens"], side["output_tokens"]),
                figures.cost(side["cost"], side["unpriced_calls"]),
                figures.duration(side["mean_latency_ms"]),
            )
            for side in (outcome["before"], outcome["after"])
        ]
        screen.line()
        rows = zip(("tokens", "cost", "mean latency"), *columns, strict=True)
        screen.table(("", "before", "after"), rows)
    if outcome["stopped"]:
        left = count(len(outcome["steps"]) - answered, "step")
        screen.line((f"Stopped, with {left} unanswered: {outcome['stopped'].rstrip('.')}.", "red"))
