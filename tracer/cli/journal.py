"""Saving a session's traffic, and telling the user what came of it."""

from collections import Counter
from pathlib import Path

from tracer.cli.terminal import count, say
from tracer.protocols.step import Step
from tracer.store.recorder import Recorder
from tracer.store.writer import Session

_NOTHING = """Nothing was recorded: no model call came through Tracer. Things to try:
  - A client that ignores proxy variables needs a base URL on the gateway, such as /openai/v1.
  - A program that Tracer did not start needs the variables of `tracer env`.
  - Traffic that is not shaped like a model call needs --include-host."""


class Journal:
    def __init__(self, db: Path, session: Session, keep: bool = False) -> None:
        self._db = db
        self._recorder = Recorder(db, session)
        self._kept: dict[str, Step] | None = {} if keep else None
        self._statuses: Counter[str] = Counter()
        self._recent: dict[str, None] = {}
        self._waiting = 0

    @property
    def steps(self) -> list[Step]:
        return sorted((self._kept or {}).values(), key=lambda step: step.exchange.started_at)

    def save(self, step: Step) -> None:
        self._recorder.save(step)
        uid = step.exchange.uid
        if self._kept is not None:
            self._kept[uid] = Step(step.exchange)
        # An answer is saved a second time when bytes follow its last event.
        if step.status != "streaming" and uid not in self._recent:
            self._recent[uid] = None
            if len(self._recent) > 1000:
                del self._recent[next(iter(self._recent))]
            self._statuses[step.status] += 1

    def close(self) -> None:
        self._waiting = self._recorder.close()

    def report(self) -> None:
        total, name = self._statuses.total(), self._recorder.session.name
        if not total:
            say(_NOTHING)
            return
        kinds = ", ".join(f"{number} {status}" for status, number in self._statuses.most_common())
        say(f"Recorded {count(total, 'exchange')} ({kinds}) as {name!r} in {self._db}.")
        if lost := len(self._recorder.lost):
            say(f"Of those, {lost} could NOT be written, for lack of space or permission.")
        if self._waiting:
            say(f"{self._waiting} wait in a spool, to be stored when the database is next opened.")
