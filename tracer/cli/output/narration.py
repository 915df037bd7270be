"""This module tells the user what is being recorded, and what came of it."""

import queue
import threading
from contextlib import closing, suppress

from tracer.analysis import figures
from tracer.analysis.figures import count
from tracer.cli.output.terminal import say, suggestion
from tracer.matching.text_diff import brief, first_few, shorten
from tracer.protocols.steps.step import Step
from tracer.sessions.journal import Journal
from tracer.sessions.recording_file import RecordingFile
from tracer.sessions.verdict import Verdict
from tracer.store.read.lists import session_totals
from tracer.store.read.usage import reused_and_paid
from tracer.store.sqlite.connection import connect

_NOTHING = """Nothing was recorded: no model call came through Tracer. Things to try:
  - A client that ignores proxy variables needs a base URL on the gateway, such as /openai/v1.
  - A program that Tracer did not start needs the variables of `tracer env`.
  - A call to loopback that is not shaped like a model call needs --include-host."""
_FAILED = """Nothing was recorded, and the command failed. If it did call a model, give its client a
base URL on the gateway, such as /openai/v1."""
_MOST_WAITING = 1000


def _line(step: Step, quoting: bool) -> str:
    exchange, response = step.exchange, step.response
    what = step.model or str(step.tool or "") or f"{exchange.method} {shorten(exchange.url, 80)}"
    facts = [what, step.status]
    facts += ["replayed"] if exchange.replayed else [figures.duration(exchange.duration_ms)]
    if response and (usage := response.usage):
        facts.append(f"tokens {figures.tokens(usage.input_tokens, usage.output_tokens)}")
    calls = figures.chain([call.name for call in response.tool_calls], 3) if response else ""
    said = step.error.message if step.error else calls or (response.text if response else "")
    return " · ".join(filter(None, [*facts, brief(said, 80) if quoting else ""]))


class Narrator:
    """A narrator prints a line for each exchange, and never lets an unread pipe hold up traffic.

    The lines often end up in a log, so under encryption they quote no answer.
    """

    def __init__(self, quoting: bool) -> None:
        self._quoting = quoting
        self._lines: queue.Queue[str | None] = queue.Queue(_MOST_WAITING)
        self._thread = threading.Thread(target=self._narrate, daemon=True)
        self._thread.start()

    def tell(self, step: Step | None) -> None:
        with suppress(queue.Full):
            self._lines.put_nowait(_line(step, self._quoting) if step else None)

    def _narrate(self) -> None:
        while line := self._lines.get():
            say(line)

    def close(self) -> None:
        self.tell(None)
        self._thread.join(1)


def report(journal: Journal, exit_code: int) -> None:
    if not journal.is_wanted:
        return
    if not (total := journal.statuses.total()):
        say(_FAILED if exit_code else _NOTHING)
        return
    kinds = ", ".join(f"{number} {status}" for status, number in journal.statuses.most_common())
    verb = "Saw" if journal.lost else "Recorded"
    say(f"{verb} {count(total, 'exchange')} ({kinds}) as {journal.row.name!r} in {journal.db}.")
    if journal.lost:
        say(f"Of those, {len(journal.lost)} could NOT be written: {journal.why_lost}.")
    if journal.waiting:
        say(f"{journal.waiting} wait in a spool, to be stored when the database is next opened.")
    if not (journal.lost or journal.waiting):
        _report_totals(journal)


def _report_totals(journal: Journal) -> None:
    with closing(connect(journal.db, journal.settings)) as db:
        row = session_totals(db, journal.row.uid)
    if row:
        tokens = figures.tokens(row["input_tokens"], row["output_tokens"], row["uncounted_calls"])
        facts = [
            count(row["runs"], "run"),
            f"tokens {tokens}",
            f"cost {figures.cost(row['cost'], row['unpriced_calls'])}",
            count(row["findings"], "finding"),
        ]
        show = suggestion("show", f"s{row['session_id']}")
        say(f"{' · '.join(facts)}. To read it: {show}")


def report_reuse(journal: Journal) -> None:
    if journal.lost or journal.waiting or not journal.statuses:
        return
    with closing(connect(journal.db, journal.settings)) as db:
        (reused, saved), (paid, cost) = (
            (count(calls, "call"), figures.cost(dollars if calls else 0, unpriced))
            for calls, dollars, unpriced in reused_and_paid(db, journal.row.uid)
        )
    say(f"Reused {reused}, which saved {saved}. Paid for {paid}, which cost {cost}.")


def report_file(verdict: Verdict, file: RecordingFile) -> None:
    if kept := verdict.staying:
        say(f"{file.name} keeps what was not requested, since no live call replaced it:")
        for line in first_few(kept, 10):
            say(f"  {line}")
        say("To remove it, add --drop-unused.")
    if verdict.saved and (review := verdict.review):
        say(review[0].upper() + review[1:] + ("" if "\n" in review else "."))
    elif verdict.problem or verdict.unsaved:
        say(verdict.problem or f"{file.name} stays as it was: {verdict.why_unsaved('command')}.")
        if verdict.kept:
            export = suggestion("export", verdict.kept, "--format", "recording", "-o", "FILE.json")
            say(f"The new calls are in {verdict.kept}. To write them: {export}")
