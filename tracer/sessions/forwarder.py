"""A forwarder sends each run to an OTLP receiver when the run ends.

A thread reads the runs back from the database, so no call waits for the receiver, and all that
piles up while it is down is their numbers.
"""

import logging
import re
import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from tracer.errors import TracerError
from tracer.formats.otlp.receiver import Receiver, UnavailableError, batches
from tracer.formats.otlp.spans import spans_of
from tracer.model.runs import Run
from tracer.store.read import queries
from tracer.store.read.origin import StoredOrigin
from tracer.store.read.refs import Ref
from tracer.store.sqlite.cipher import errors
from tracer.store.sqlite.connection import reader
from tracer.store.sqlite.database import Database, Row

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
ANSWERED_SECONDS = 2.0
"""An answered run waits this long for a further step, since a receiver takes its span only once."""
FAILED_SECONDS = 60.0
WAITING_SECONDS = 600.0
LONGEST_PAUSE_SECONDS = 30.0
PATIENCE_SECONDS = 5.0

_ACTION = re.compile(r"^\W*Action\W*:", re.MULTILINE)
_CHANGED = "select id, revision from runs where session_id = ? and revision > ? order by id"
_CALLER = """select c.run_id from runs r join threads t on t.id = r.thread_id
    join tool_calls c on c.id = t.started_by where r.id = ?"""
_LAST_STEP = """select status, finish_reason,
        expects_results and exists (select 1 from tool_calls
            where exchange_id = e.id and result is null and not provider_run) as waits,
        (select text from messages where exchange_id = e.id and is_answer) as text
    from exchanges e join link_states s on s.exchange_id = e.id
    where run_id = ? order by id desc limit 1"""


def _quiet_needed(last: Row | None) -> float:
    """Return how long a run must lie still, since nothing on the wire says that it has ended."""
    if last is None:
        return 0
    if last["status"] == "streaming":
        return float("inf")
    if last["status"] != "complete":
        return FAILED_SECONDS
    if last["waits"] or _ACTION.search(last["text"] or ""):
        return WAITING_SECONDS
    return FAILED_SECONDS if last["finish_reason"] in (None, "other") else ANSWERED_SECONDS


@dataclass
class _Followed:
    revision: int = -1
    changed: dict[int, float] = field(default_factory=dict)
    """This maps each run with something to send to the time when it last changed."""
    sent: dict[int, set[bytes]] = field(default_factory=dict)
    """For each run that is a trace, this holds the ids of the spans that the receiver took."""
    is_whole: bool = True


class Forwarder:
    def __init__(self, db: Path, receiver: Receiver, history: bool = False) -> None:
        self.receiver = receiver
        self.runs_sent = 0
        self._path, self._history = db, history
        self._sessions: dict[str, _Followed] = {}
        self._incomplete: list[str] = []
        self._trouble: str | None = None
        self._progress = 0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def follow(self, session_uid: str) -> None:
        """Forward this session's runs. It is cheap enough to say at each step."""
        if session_uid not in self._sessions:
            self._sessions[session_uid] = _Followed()

    def close(self) -> list[str]:
        """Send the rest while the receiver takes it, and name the sessions not sent whole."""
        self._closing.set()
        before = None
        while self._thread.is_alive() and before != self._progress:
            before = self._progress
            self._thread.join(PATIENCE_SECONDS)
        behind, query = [], "select 's' || id from sessions where uid = ?"
        with suppress(*errors()), self._reading() as db:
            behind = [db.value(query, uid) for uid in (*self._incomplete, *self._sessions)]
        return [*filter(None, behind)]

    def _reading(self) -> closing[Database]:
        """Open the database anew each time, since the recorder replaces a deleted file."""
        return closing(reader(self._path))

    def _work(self) -> None:
        pause, is_last = POLL_SECONDS, False
        while not is_last:
            is_last = self._closing.wait(pause)
            try:
                for uid in list(self._sessions):
                    self._catch_up(uid, is_last)
                pause = POLL_SECONDS
            except errors(UnavailableError) as error:
                self._complain(str(error))
                pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
        self.receiver.close()

    def _complain(self, trouble: str) -> None:
        if trouble != self._trouble:
            log.warning("Runs are recorded, but not forwarded: %s", trouble)
        self._trouble = trouble

    def _catch_up(self, uid: str, is_last: bool) -> None:
        session, now = self._sessions[uid], time.monotonic()
        with self._reading() as db, db.snapshot():
            if (row := db.row("select id, ended from sessions where uid = ?", uid)) is None:
                return
            for run_id, revision in db.execute(_CHANGED, row["id"], session.revision).fetchall():
                session.changed[run_id] = now
                session.revision = max(session.revision, revision)
            is_over = is_last or row["ended"]
            families: dict[int, list[int]] = {}
            for run_id in session.changed:
                families.setdefault(_root(db, run_id, session), []).append(run_id)
            due = [each for each in families.items() if is_over or _is_quiet(db, *each, session)]
        for root, members in due:
            self._forward(root, session)
            for member in members:
                del session.changed[member]
        if is_over:
            if not session.is_whole:
                self._incomplete.append(uid)
            del self._sessions[uid]

    def _forward(self, root: int, session: _Followed) -> None:
        """Send a run and its sub-agents. If it went on after it was sent, only new spans go."""
        sent, spans = session.sent.get(root, set()), []
        try:
            with self._reading() as db, db.snapshot():
                runs = _family(db, root, session)
                for span in spans_of(runs, StoredOrigin(db), self._history):
                    if span.span_id not in sent:
                        spans.append(span)
                    self._progress += 1
                    time.sleep(0)  # Lets a call that is waiting for the interpreter have it.
            for batch in batches(spans):
                self.receiver.send(batch)
                self.runs_sent += 0 if sent else len(runs)
                sent.update(span.span_id for span in batch)
                session.sent[root], self._trouble = sent, None
                self._progress += 1
        except errors(UnavailableError, name="OperationalError"):
            raise
        except Exception as error:
            # One run that is refused, or that we fail on, must not hold up the runs after it.
            session.is_whole = False
            said = str(error) if isinstance(error, TracerError) else f"{type(error).__name__}."
            self._complain(said)


def _is_quiet(db: Database, root: int, members: list[int], session: _Followed) -> bool:
    still = time.monotonic() - max(session.changed[member] for member in members)
    return all(still >= _quiet_needed(db.row(_LAST_STEP, each)) for each in {root, *members})


def _root(db: Database, run_id: int, session: _Followed) -> int:
    """Return the top caller that a sub-agent goes with, unless it was already sent on its own."""
    line = [run_id]
    while line[-1] not in session.sent and (caller := db.value(_CALLER, line[-1])):
        if caller in line:
            break
        line.append(caller)
    return line[-1]


def _family(db: Database, root: int, session: _Followed) -> list[Run]:
    runs, seen = queries.runs_of(db, Ref("run", root)), {root}
    for run in runs:
        for number in (int(ref[1:]) for use in run.tool_calls for ref in use.sub_runs):
            if number not in seen and number not in session.sent:
                seen.add(number)
                runs += queries.runs_of(db, Ref("run", number))
    return runs
