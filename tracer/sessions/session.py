"""A session is one use of Tracer, from its first request to its verdict."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tracer.analysis.cost import cost_of
from tracer.errors import FormatError
from tracer.formats import age_files
from tracer.matching.library import Library, Source
from tracer.matching.misses import Miss
from tracer.matching.routes import host_of
from tracer.matching.text_diff import shorten
from tracer.model.exchange import STOPPED, Ending
from tracer.options import Options
from tracer.policy import Policy
from tracer.protocols.bills import bill_of
from tracer.protocols.steps.step import Step
from tracer.redaction.redactor import Redaction, Redactor
from tracer.replay.live import GoLive
from tracer.replay.player import Hooks, Paused, Player
from tracer.replay.reply import Reply, refusal
from tracer.replay.served import Served
from tracer.replay.sockets.peers import Hear
from tracer.replay.stepper import Stepper
from tracer.replay.tally import Tally, tally
from tracer.sessions.recording_file import RecordingFile
from tracer.sessions.rewrite import Rewrite
from tracer.sessions.scope import Scope
from tracer.sessions.surroundings import surroundings_of
from tracer.sessions.tools import Tools
from tracer.sessions.traffic import Traffic
from tracer.sessions.verdict import Verdict, Wording
from tracer.settings import Settings, dotenv
from tracer.store.live.relay import Relay
from tracer.upstreams import NOWHERE, Upstreams

if TYPE_CHECKING:
    from tracer.sessions.journal import Journal


@dataclass(frozen=True)
class Program:
    """A session knows this much of the application that it serves."""

    environment: Mapping[str, str] = field(default_factory=dict)
    folder: str | None = None
    secrets: Mapping[str, str] = field(default_factory=dict)
    test: str = ""
    own_port: int = 0
    """The program reaches Tracer on this port, which is therefore no upstream."""
    wording: Wording = field(default_factory=Wording)
    reads_traffic: bool = False
    """The program may ask for the session's exchanges, so they are kept in memory."""


class Storage(NamedTuple):
    """The session is stored here under this name, if its policy stores it."""

    db: Path
    name: str
    source: str | None = None
    watch: Callable[[str, Step], None] | None = None
    """This function is told the session's uid and each step that has ended."""


@dataclass
class Onward:
    """This sends a request upstream. With no field set, the request is only passed on."""

    url: str | None = None
    """A request that came to the gateway is sent to this URL."""
    live: GoLive | None = None
    """This is set for a call that goes live in the middle of a replay."""
    capture: Relay | None = None
    on_close: Callable[[Relay], None] = lambda capture: None

    def close(self, ending: Ending, note: str | None = None) -> Reply | None:
        """End the exchange, and return the client's reply where a fault is due."""
        if self.capture is None:
            return None
        self.capture.finish(ending, note)
        self.on_close(self.capture)
        fail = self.live and self.live.fail
        return fail(self.capture.saved) if fail and self.capture.saved else None


type Outcome = Reply | Onward | Paused[Reply | Onward]


class Session:
    """A session decides what each of its requests gets, judges the whole, and saves it.

    It shares no state with others. It plays `recorded`, and only `finish` writes that, if it is a
    file. Live calls go to the journal.
    """

    def __init__(
        self,
        policy: Policy,
        settings: Settings,
        program: Program | None = None,
        recorded: RecordingFile | Sequence[Source] = (),
        storage: Storage | None = None,
    ) -> None:
        self.policy, self.program = policy, (program := program or Program())
        self.file = file = recorded if isinstance(recorded, RecordingFile) else None
        self.stepper = Stepper() if policy.stepping else None
        self.journal = _journal(policy, settings, storage) if storage and policy.stores else None
        self._settings = policy.options.added_to(settings)
        self._redactor = Redactor(settings)
        self.note_secrets({**(dotenv(program.folder) if program.folder else {}), **program.secrets})
        self._known_at_first = self._redactor.masks.echoes
        environment = program.environment or os.environ
        self.surroundings = surroundings_of(environment, program.folder, self._redactor)
        self._keeps = policy.writes or (policy.rules.keeps and program.reads_traffic)
        self.traffic = Traffic(self._redactor)
        self._rewrite: Rewrite | None = None
        if file and policy.writes:
            if file.is_sealed:
                # A missing key is an error before anything is paid for.
                age_files.recipients(settings)
            self._rewrite = Rewrite(
                file, self.traffic, self._settings, policy.options, policy.starts_anew
            )
        self.upstreams = Upstreams(self._settings.upstreams, program.environment, program.own_port)
        self.scope = Scope(self._settings, self.upstreams.hosts | (file.hosts if file else set()))
        self._open: set[Relay] = set()
        self._earlier = Tally()
        self._reported: Counter[Miss] = Counter()
        self._used_at = time.monotonic()
        self.player: Player | None = None
        self._searching = bool(file and file.orphans)
        player, tallied, advice = lambda: self.player, lambda: self._tally, self._advice()
        where = self.surroundings
        self.tools = Tools(policy, self._redactor, where, player, tallied, self._keep_live, advice)
        if policy.needs_a_player:
            sources = recorded.sources if isinstance(recorded, RecordingFile) else recorded
            self.play([*sources] if policy.rules.plays else [], policy.options)

    def ready(self) -> "Session":
        """Raise now if the database cannot be used. Otherwise that shows at the first live call."""
        if self.journal:
            self.journal.open()
        return self

    def note_secrets(self, variables: Mapping[str, str]) -> None:
        self._redactor.note_variables(variables)

    @property
    def _late_redactor(self) -> Redactor | None:
        """Return the redactor if it has since learnt a secret, which earlier steps may show."""
        return self._redactor if self._redactor.masks.echoes is not self._known_at_first else None

    def play(self, sources: list[Source], options: Options) -> None:
        """Start playing these sources. What happened so far still counts in `whole_tally`."""
        keep = self._keep_served if self._keeps or self.journal else None
        rewrites = self.policy.writes or bool(self.file and self.file.orphans)
        hooks = Hooks(self.stepper, keep, self._capturing, self._advice(), rewrites)
        library = Library(sources, self._settings, self.surroundings)
        player = Player(library, self._redactor, replace(self.policy, options=options), hooks)
        self._earlier, self.player = self.whole_tally, player
        self.scope.hosts |= player.library.hosts

    def _advice(self) -> str:
        if self.policy.offline and (self.policy.rules.calls or not self.file):
            return "This run is offline, so no call may go live."
        action = "record" if self.file else "go live"
        return f"To {action} from this step on: {self.program.wording.update}"

    @property
    def _tally(self) -> Tally:
        return self.player.tally if self.player else self._earlier

    @property
    def whole_tally(self) -> Tally:
        return self._earlier + self.player.tally if self.player else self._earlier

    @property
    def goes_live(self) -> bool:
        """Say whether a model call that has no recorded answer would go upstream just now."""
        return self.player.live if self.player else self.policy.goes_live()

    @property
    def idle_seconds(self) -> float:
        if self._open or self.tools.one_is_running:
            self.touch()
        return time.monotonic() - self._used_at

    def touch(self) -> None:
        self._used_at = time.monotonic()

    def decide(
        self, step: Step, target: tuple[str, int] | None, problem: FormatError | None = None
    ) -> Outcome:
        """Decide on a request. `target` is where a proxied one goes; `problem` its body's error."""
        by_proxy = target is not None
        if target and not self.scope.covers(step, *target):
            return self._outside(step)
        if self.tools.one_is_running:
            step = step.replace(inside_tool=True)
        self.look_for_a_file(step, by_proxy)
        if (player := self.player) is None:
            return self._onward(step, None, by_proxy)
        if problem and not player.live:
            return player.refuse(problem)

        def carried_out(how: Reply | GoLive) -> Reply | Onward:
            return how if isinstance(how, Reply) else self._onward(step, how, by_proxy)

        found = player.answer(step, by_proxy)
        if isinstance(found, Paused):
            resume = found.resume
            return Paused(step, found.pause, lambda how: carried_out(resume(how)), found.release)
        return carried_out(found)

    def look_for_a_file(self, first: Step, by_proxy: bool = True) -> None:
        if self._searching and self.file:
            self._searching = False
            self.file.narrow_to(first, by_proxy)
            self.play(self.file.sources, self.policy.options)

    def _outside(self, incoming: Step) -> Reply | Onward:
        if self.player and self.policy.options.block_network:
            step = Redaction(self._redactor).request(incoming)
            what = f"{step.exchange.method} {shorten(step.exchange.url, 200)}"
            advice = f"To record such calls: --include-host {host_of(step)}"
            return self.player.miss(step, Miss("blocked", what, advice=advice))
        tally(self.scope.passed, host_of(incoming))
        if not self.policy.writes:
            return Onward()
        # If a model call goes to this host later, a replay will be asked for this one too.
        capture = Relay(incoming, self._redactor, self.traffic.set_aside)
        self.traffic.arrive(incoming.exchange.uid)
        return Onward(capture=capture)

    def _onward(self, step: Step, live: GoLive | None, by_proxy: bool) -> Reply | Onward:
        if not by_proxy and host_of(step) == NOWHERE:
            return refusal(step.codec, 404, self.upstreams.nowhere(step.call.path), "no_upstream")
        url = None if by_proxy else step.exchange.url
        if not self.policy.rules.keeps:
            return Onward(url)
        if live is None:
            self._earlier.live += 1
        if self._keeps:
            self.traffic.arrive(step.exchange.uid)
        self._open.add(capture := Relay(step, self._redactor, self._keep_live))
        if self.journal:
            self.journal.follow(capture)
        return Onward(url, live, capture, self._open.discard)

    @contextmanager
    def _capturing(self, socket: Step) -> Iterator[Hear]:
        onward = self._onward(socket.replace(response_body=b""), GoLive(), by_proxy=True)
        assert isinstance(onward, Onward) and onward.capture
        onward.capture.begin(101, socket.exchange.response_headers)
        try:
            yield onward.capture.hear
        finally:
            onward.close("closed")

    def _keep_live(self, step: Step) -> None:
        if self.journal:
            self.journal.save(step)
        if self._keeps:
            self.traffic.keep(step)

    def _keep_served(self, served: Served) -> None:
        if self.journal:
            self.journal.save(self._redactor.redact(served.as_instant()))
        if self._keeps:
            self.traffic.arrive(served)

    def settle(self) -> None:
        """Give the calls that are just ending a moment. This blocks, so keep it off the loop."""
        for _ in range(100):
            if self._open:
                time.sleep(0.003)
        if self.journal:
            self.journal.flush()

    def verdict(self, passed: bool = True) -> Verdict:
        """Return the verdict on how the session has gone so far."""
        borrowed = self.file is not None and self.file.borrowed
        return Verdict(
            self._tally,
            self.player.unused() if self.player and not borrowed else [],
            self.policy.expects_every_step,
            self.program.wording,
            passed,
            self._reported,
            problem=self._misplaced(),
            kept=self.journal.reference if self.journal else None,
            file=self.file.name if self.file else None,
        )

    def check(self, passed: bool) -> Verdict:
        """Judge a test's body. Calls from now on are its teardown's, and may yet come."""
        self.settle()
        self.traffic.begin_teardown()
        verdict = self.verdict(passed)
        verdict.unused = [e for e in verdict.unused if not e.step.exchange.in_teardown]
        self._reported = verdict.tally.misses.copy()
        if self._rewrite:
            self._rewrite.check(verdict, self.player)
        return verdict

    def finish(self, passed: bool) -> Verdict:
        """Judge the session, and write its file if it has changed and all went well."""
        self.settle()
        self.close()
        verdict = replace(self.verdict(passed), tally=self.whole_tally)
        if passed and not verdict.tally.misses:
            verdict.problem = verdict.problem or self.tools.never_struck
        if self._rewrite:
            self._rewrite.finish(verdict, self.player, self._late_redactor)
        for step in self.traffic.live:
            if not step.is_poll and step.status != "failed" and (bill := bill_of(step)):
                verdict.spent.add(bill.usage, cost_of(step, self._settings.prices, bill))
        return verdict

    def close(self) -> None:
        """End the session with no file written. Its live calls stay in the database."""
        while self._open:
            self._open.pop().finish("broken", STOPPED)
        self.tools.close()
        if self.journal:
            self.journal.close(self._late_redactor)

    def _misplaced(self) -> str | None:
        """Return a message if a replay was served from an orphan, as the test still has no file."""
        if self.policy.writes or not (self.file and self.file.orphans and self.player):
            return None
        if not (served := [entry for entry in self.player.library.entries if entry.requested]):
            return None
        last = max(served, key=lambda entry: entry.number or 0)
        return (
            f"There is no {self.file.name}, but this test's calls are in {last.source}, "
            f"which no test uses.\nTo move it, with no live call: {self.program.wording.update}"
        )


def _journal(policy: Policy, settings: Settings, storage: Storage) -> "Journal":
    # A replay that stores nothing starts without the database's libraries.
    from tracer.sessions.journal import Journal
    from tracer.store.writer import SessionRow

    kind = "replay" if policy.rules.plays else "record"
    row = SessionRow(name=storage.name, kind=kind, source=storage.source)
    lazy = policy.stores_only_if_live
    return Journal(storage.db, settings, row, only_if_live=lazy, watch=storage.watch)
