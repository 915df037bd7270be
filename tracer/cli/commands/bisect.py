import os
import sys
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import click

from tracer.analysis.figures import count
from tracer.cli import options
from tracer.cli.output.render import RunScreen
from tracer.cli.output.terminal import say
from tracer.cli.runtime import process
from tracer.cli.runtime.proxy import variables_for
from tracer.errors import TracerError
from tracer.matching.library import Library, Source
from tracer.model.messages import Response
from tracer.options import Options
from tracer.policy import Policy
from tracer.protocols.steps.step import Step
from tracer.proxy.environment import describe_access
from tracer.proxy.server import serve_proxy
from tracer.replay.sources import load_sources
from tracer.rerun.plan import shifts_between
from tracer.server.gateway import gateway_to
from tracer.server.listeners import address, in_background
from tracer.sessions.program import Program
from tracer.sessions.session import Session, Storage
from tracer.sessions.verdict import Wording
from tracer.settings import Settings, load_settings


class _BisectCommand(options.WrapperCommand, options.VerdictCommand):
    pass


class _Trial(NamedTuple):
    passed: bool
    live: list[Step]
    kept: str | None


class _Trials:
    """Trials run the command again and again behind one proxy, each time in a new session."""

    def __init__(
        self, sources: list[Source], settings: Settings, chosen: Options, db: Path
    ) -> None:
        self._sources, self._settings, self._chosen, self._db = sources, settings, chosen, db
        self.session = Session(Policy("replay", Options()), settings)

    def run(self, command: tuple[str, ...], url: str, live_from: int | None) -> _Trial:
        origin = ", ".join(source.origin or source.name for source in self._sources)
        wording = Wording(update="use tracer replay --live")
        policy = Policy("replay", self._chosen.replace(live_from=live_from))
        program = Program(os.environ, wording=wording, reads_traffic=True)
        storage = Storage(self._db, f"bisect-{live_from}", origin)
        self.session = session = Session(policy, self._settings, program, self._sources, storage)
        with closing(session):
            variables = variables_for((url, url), session, session.scope.ignored.patterns)
            code = process.run(command, variables)
            verdict = session.finish(code == 0)
        live = [step for step in session.traffic.live if step.is_numbered]
        answered = [step for step in live if step.status == "complete"]
        if code in process.NO_VERDICT:
            raise TracerError("The command was stopped, or could not be run.")
        if miss := next(iter(verdict.tally.messages()), None):
            raise TracerError(f"The command does not follow the recording: {miss}")
        if live and not answered:
            cause = live[-1].error.message if live[-1].error else live[-1].status
            raise TracerError(f"The live model gave no answer: {cause}")
        what = f"Live from step {live_from}" if live_from else "On the recording"
        say(f"{what}: {'passes' if code == 0 else 'fails'}.")
        return _Trial(code == 0, answered, verdict.kept)


@click.command(cls=_BisectCommand)
@click.argument("source")
@click.option(
    "--times",
    metavar="N",
    type=click.IntRange(1, 1000),
    default=1,
    help="Try each fork up to N times, for an answer that comes only by chance.",
)
@options.session_flags("live_tools", *options.NETWORK)
@options.database
def command(source: str, times: int, chosen: Options, db: Path, command: tuple[str, ...]) -> None:
    """Find the step whose live answer decides whether a command passes.

    Exits 0 if it finds one, 1 if the command ends the same either way, and 2 on trouble.
    """
    if not command:
        raise click.UsageError("Name the command that passes or fails: -- COMMAND")
    settings = load_settings()
    sources = load_sources([source], db, settings)
    if not (steps := [entry.step for entry in Library(sources, settings).model_calls]):
        raise TracerError(f"{source} holds no model call.")
    trials = _Trials(sources, settings, chosen, db)
    gateway = gateway_to(lambda: trials.session, settings, describe_access=describe_access)
    with in_background(lambda: serve_proxy(gateway, "127.0.0.1", 0)) as port:
        url = address("127.0.0.1", port)
        recorded = trials.run(command, url, None).passed

        def turning(step: int) -> _Trial | None:
            tried = (trials.run(command, url, step) for _ in range(times))
            return next((trial for trial in tried if trial.passed != recorded), None)

        # Live from `low` the outcome turns, and live from `high` it does not.
        low, high, turned = 1, len(steps) + 1, turning(1)
        while turned and high - low > 1:
            if trial := turning(middle := (low + high) // 2):
                low, turned = middle, trial
            else:
                high = middle
    if not turned:
        click.echo(
            f"The command {'passes' if recorded else 'fails'} on the recording, and live too in "
            f"{count(times, 'run')}. No step decides it."
        )
        sys.exit(1)
    if not turned.live:
        raise TracerError("The outcome changed with no live call, so no answer decides it.")
    _show(low, steps[low - 1], turned)


def _show(number: int, recorded: Step, turned: _Trial) -> None:
    screen, both = RunScreen(), (recorded, turned.live[0])
    for title, step in zip(("Recorded", f"Live ({turned.kept})"), both, strict=True):
        screen.line((f"{title}:", "bold"))
        screen.message((step.response or Response()).message, indent=2)
    for shift in shifts_between(*both, number):
        screen.line((str(shift), "yellow"))
    outcome = "passes" if turned.passed else "fails"
    screen.line((f"The command {outcome} with the live answer at step {number}", "bold"))
