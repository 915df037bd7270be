"""Saving a session's traffic, and telling the user what came of it."""

import queue
import threading
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

from cachetools import LRUCache

from tracer.analysis import figures
from tracer.analysis.figures import count
from tracer.cli.terminal import say
from tracer.matching.text_diff import shorten
from tracer.protocols.decoding.step import Step
from tracer.store.database import connect
from tracer.store.listing import session_totals
from tracer.store.recorder import Recorder
from tracer.store.writer import SessionRow

_NOTHING = """Nothing was recorded: no model call came through Tracer. Things to try:
  - A client that ignores proxy variables needs a base URL on the gateway, such as /openai/v1.
  - A program that Tracer did not start needs the variables of `tracer env`.
  - Traffic that is not shaped like a model call needs --include-host."""
_FAILED = """Nothing was recorded, and the command failed. If it did call a model, give its client a
base URL on the gateway, such as /openai/v1."""
_RECENT = 1000


def _line(step: Step) -> str:
    exchange, response = step.exchange, step.response
    facts = [step.model or f"{exchange.method} {shorten(exchange.url, 80)}", step.status]
    facts += ["replayed"] if exchange.replayed else [figures.duration(exchange.duration_ms)]
    if response and response.usage:
        facts.append(
            f"tokens {figures.tokens(response.usage.input_tokens, response.usage.output_tokens)}"
        )
    calls = figures.chain([call.name for call in response.tool_calls], 3) if response else ""
    said = step.error.message if step.error else calls or (response.text if response else "")
    return " · ".join(filter(None, [*facts, shorten(" ".join(said[:200].split()), 80)]))


class Journal:
    def __init__(
        self,
        db: Path,
        session: SessionRow,
        keep: bool = False,
        narrate: bool = False,
        only_if_changed: bool = False,
    ) -> None:
        self._db = db
        self._recorder = Recorder(db, session)
        self._kept: dict[str, Step] | None = {} if keep else None
        self._statuses: Counter[str] = Counter()
        self._recent: LRUCache[str, None] = LRUCache(_RECENT)
        self._waiting = 0
        self._unchanged: list[Step] | None = [] if only_if_changed else None
        # A pipe that nobody reads would block a write, and with it the traffic.
        self._lines: queue.Queue[str | None] | None = queue.Queue(_RECENT) if narrate else None
        self._narrator = threading.Thread(target=self._narrate, daemon=True)
        self._narrator.start()

    @property
    def steps(self) -> list[Step]:
        return sorted((self._kept or {}).values(), key=lambda step: step.exchange.started_at)

    def save(self, step: Step) -> None:
        if self._unchanged is not None:
            # A replay is worth keeping only from the moment that it goes live or is edited.
            self._unchanged.append(step)
            if step.exchange.replayed in (None, "edited"):
                held, self._unchanged = self._unchanged, None
                for earlier in held:
                    self.save(earlier)
            return
        self._recorder.save(step)
        uid = step.exchange.uid
        if self._kept is not None:
            self._kept[uid] = Step(step.exchange)
        # An answer is saved a second time when bytes follow its last event.
        if step.status != "streaming" and uid not in self._recent:
            self._recent[uid] = None
            self._statuses[step.status] += 1
            self._tell(_line(step) if self._lines else None)

    def _tell(self, line: str | None) -> None:
        if self._lines:
            with suppress(queue.Full):
                self._lines.put_nowait(line)

    def _narrate(self) -> None:
        while self._lines and (line := self._lines.get()):
            say(line)

    def close(self) -> None:
        self._waiting = self._recorder.close()
        self._tell(None)
        self._narrator.join(1)

    def report(self, exit_code: int) -> None:
        total, name = self._statuses.total(), self._recorder.session.name
        if self._unchanged is not None:
            return
        if not total:
            say(_FAILED if exit_code else _NOTHING)
            return
        kinds = ", ".join(f"{number} {status}" for status, number in self._statuses.most_common())
        lost = len(self._recorder.lost)
        verb = "Saw" if lost else "Recorded"
        say(f"{verb} {count(total, 'exchange')} ({kinds}) as {name!r} in {self._db}.")
        if lost:
            say(f"Of those, {lost} could NOT be written, for lack of space or permission.")
        if self._waiting:
            say(f"{self._waiting} wait in a spool, to be stored when the database is next opened.")
        if not (lost or self._waiting):
            self._report_totals()

    def _report_totals(self) -> None:
        with closing(connect(self._db)) as db:
            row = session_totals(db, self._recorder.session.uid)
        if row:
            facts = [
                count(row["runs"], "run"),
                f"tokens {figures.tokens(row['input_tokens'], row['output_tokens'])}",
                f"cost {figures.cost(row['cost'], row['unpriced_calls'])}",
                count(row["findings"], "finding"),
            ]
            say(f"{' · '.join(facts)}. To read it: tracer show s{row['session_id']}")
