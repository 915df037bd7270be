import os
import shutil
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import click

from tracer.analysis.figures import count
from tracer.cli import options
from tracer.cli.output.terminal import say
from tracer.cli.runtime import process
from tracer.cli.runtime.isolation import Isolation
from tracer.errors import TracerError
from tracer.formats.atomic import check_writable
from tracer.matching.library import Source
from tracer.options import Options
from tracer.policy import Mode, Policy
from tracer.proxy.on_demand import serve_gateway
from tracer.replay.sources import load_sources
from tracer.replay.tally import listed
from tracer.server.access import token_for, urls_of
from tracer.server.gateway import gateway_to
from tracer.server.listeners import address, in_background
from tracer.sessions.program import Program
from tracer.sessions.recording_file import RecordingFile
from tracer.sessions.session import Session, Storage
from tracer.sessions.verdict import BY_FLAGS, Verdict, masked_note, passed_note
from tracer.settings import Settings, load_settings

_NOT_RUN_OR_STOPPED = 126
"""Exit codes from this one up mean that the command was not run or was stopped by a signal."""
_GONE_ROUND = (
    "no recorded step was requested. The client may have {}. "
    "Give it a base URL on the gateway, such as $TRACER_URL/openai/v1{}."
)


@click.command(cls=options.WrapperCommand)
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option("--live", is_flag=True, help="Send misses upstream, and save the whole as a session.")
@click.option("--update", is_flag=True, help="Send misses upstream, and rewrite the one SOURCE.")
@click.option("--drop-unused", is_flag=True, help="With --update: remove what is not requested.")
@click.option("--accept", is_flag=True, help="Keep the answers for a reworded prompt, in SOURCE.")
@click.option("--step", is_flag=True, help="Stop before each answer, at a prompt.")
@click.option("--ui", is_flag=True, help="With --step: decide in a browser, not at the prompt.")
@click.option("--proxy", is_flag=True, help="Also serve as a forward proxy, as with a COMMAND.")
@click.option(
    "--isolate", is_flag=True, help="Run COMMAND on a network that holds only Tracer (Linux)."
)
@options.session_flags(
    "live_from",
    "live_tools",
    "repeat",
    "exact",
    "portable",
    "speed",
    "fault",
    "block_network",
    "keep_behaviour",
    "expect_errors",
    "allow_unused",
    "max_cost",
    "max_steps",
    *options.NETWORK,
)
@options.host
@options.port
@options.database
def command(
    sources: tuple[str, ...],
    live: bool,
    update: bool,
    drop_unused: bool,
    accept: bool,
    step: bool,
    ui: bool,
    proxy: bool,
    isolate: bool,
    chosen: Options,
    host: str,
    port: int | None,
    db: Path,
    command: tuple[str, ...],
) -> None:
    """Serve recorded answers as a fake provider.

    A SOURCE is a file, a folder of files, or a reference: e12, r7, t3, s2, a session's name or
    `last`.
    """
    if isolate and not command:
        raise click.UsageError("--isolate needs a command to isolate: -- COMMAND")
    if ui and not step:
        raise click.UsageError("--ui goes with --step.")
    if accept and (live or update or chosen.live_from):
        raise click.UsageError("--accept calls nobody, so it goes with no flag that goes live.")
    of_an_update = {
        "--keep-behaviour": chosen.keep_behaviour,
        "--expect-errors": chosen.expect_errors,
        "--drop-unused": drop_unused,
    }
    if not update and (flag := next(filter(of_an_update.get, of_an_update), None)):
        raise click.UsageError(f"{flag} goes with --update.")
    isolation = Isolation() if isolate else None
    mode: Mode = "update" if live or update else "accept" if accept else "replay"
    # A live call may need others, such as the one that fetches its token.
    if isolate and not Policy(mode, chosen).may_go_live:
        chosen = chosen.replace(block_network=True)
    policy = Policy(mode, chosen, has_file=update or accept, stepping=step)
    settings, port, file = load_settings(), options.port_for(port, command), None
    wording = BY_FLAGS.replace(
        update="add --live to tracer replay", allow_unused="add --allow-unused"
    )
    if policy.has_file:
        path, in_part = _to_update(sources, step), update and not drop_unused
        file = RecordingFile(path, chosen.added_to(settings), in_part=in_part)
        wording = BY_FLAGS.replace(update="use tracer replay --update")
    loaded = file.sources if file else _load(sources, db, settings)
    if command and not (loaded or policy.goes_live()):
        raise TracerError(f"{', '.join(sources)} holds no recording.")
    origin = ", ".join(source.origin or source.name for source in loaded)
    storage = Storage(db, f"{Path(sources[0]).stem}-replay", origin)
    program = Program(os.environ, own_port=port, wording=wording)
    session = Session(policy, settings, program, file or loaded, storage)
    policy, journal = session.policy, session.journal
    file = file if policy.has_file else None
    served, code = [*map(Path, filter(os.path.exists, sources))], 0
    token = token_for(host)
    with closing(session), ExitStack() as stack:
        session.ready()
        if session.stepper and ui:
            from tracer.cli.runtime.step_page import step_page

            stack.enter_context(step_page(db, session.stepper))
        elif session.stepper:
            from tracer.cli.runtime.prompt import Prompt

            Prompt(session.stepper)
        if command or proxy or policy.may_go_live or chosen.block_network or chosen.live_tools:
            from tracer.cli.runtime.proxy import run_proxy
            from tracer.proxy.environment import describe_access

            gateway = gateway_to(session, settings, served, describe_access, token)
            code = run_proxy(gateway, session, host, port, command, isolation)
        else:
            gateway = gateway_to(session, settings, served, token=token)
            with in_background(lambda: serve_gateway(gateway, host, port)) as bound:
                process.settle_memory()
                process.serve_until_stopped(urls_of(address(host, bound), token)[0])
    _report(verdict := session.finish(passed=code == 0))
    if command and code < _NOT_RUN_OR_STOPPED and _was_passed_by(session, verdict):
        strict = chosen.block_network or isolate
        said = "gone round Tracer, to the provider", ", or make sure with --isolate"
        said = ("tried to go round Tracer", "") if isolate else said
        say(f"{'Error' if strict else 'Warning'}: {_GONE_ROUND.format(*said)}")
        code = code or int(strict)
    if journal or file:
        from tracer.cli.output import narration

        if journal:
            narration.report(journal, code)
        if file:
            narration.report_file(verdict, file)
    if verdict.problem and not file:
        say(f"Error: {verdict.problem}")
    has_failed = verdict.tally.miss_count or verdict.problem or (accept and not verdict.ok)
    sys.exit(code or int(bool(has_failed)))


def _to_update(sources: tuple[str, ...], step: bool) -> Path:
    if sources[1:] or step:
        raise click.UsageError("--update and --accept take one recording file, and no --step.")
    if not ((path := Path(sources[0])).is_file() or path.name.endswith((".json", ".json.age"))):
        raise TracerError(
            f"{path} is no file. --update rewrites a recording, or starts a new .json."
        )
    check_writable(path)
    return path


def _load(sources: tuple[str, ...], db: Path, settings: Settings) -> list[Source]:
    try:
        return load_sources(sources, db, settings)
    except TracerError as error:
        if any(map(shutil.which, sources[1:])):
            raise TracerError(f"{error}\n{options.DASHES}") from None
        raise


def _was_passed_by(session: Session, verdict: Verdict) -> bool:
    """Say whether the client went round Tracer. A miss or a failed download shows otherwise."""
    tally, entries = verdict.tally, session.player.library.entries if session.player else []
    came = tally.served or tally.live or tally.miss_count or any(e.requested for e in entries)
    return any(entry.is_expected for entry in entries) and not (came or tally.troubles)


def _report(verdict: Verdict) -> None:
    tally = verdict.tally
    for line in listed(tally.notes, 10) + listed(tally.messages(), 3) + listed(tally.troubles, 3):
        say(line)
    if tally.passed:
        say(f"{passed_note(tally.passed)}.")
    if tally.masked:
        say(f"{masked_note(tally.masked)}.")
    outcome = [f"Replayed {count(tally.served, 'exchange')}", count(tally.miss_count, "miss")]
    if tally.accepted:
        outcome.append(f"{tally.accepted} accepted")
    if tally.live:
        outcome.append(f"{tally.live} live")
    if tally.tools_served or tally.tools_live:
        tools = count(tally.tools_served, "tool call")
        outcome.append(f"{tools} replayed and {tally.tools_live} run")
    if verdict.unused and not tally.live:
        outcome.append(f"{len(verdict.unused)} recorded but never requested")
    say(", ".join(outcome) + ".")
