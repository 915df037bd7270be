"""A session is one use of Tracer, from its first request to its verdict."""

import os
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tracer.analysis.cost import Spent, cost_of
from tracer.errors import FormatError
from tracer.formats import age_files
from tracer.matching.entries import Entry
from tracer.matching.library import Library, Source
from tracer.matching.misses import Miss
from tracer.matching.routes import host_of
from tracer.matching.text_diff import first_few
from tracer.model.exchange import (
    LARGEST_OUTSIDE,
    Exchange,
    Headers,
)
from tracer.model.hosts import target_of
from tracer.options import Options
from tracer.policy import Policy
from tracer.protocols.bills import bill_of
from tracer.protocols.steps.step import Step
from tracer.redaction.redactor import Redactor
from tracer.replay import trial
from tracer.replay.live import GoLive
from tracer.replay.player import Hooks, Paused, Player
from tracer.replay.reply import MARK, Reply, missed, recorded_reply, refusal
from tracer.replay.served import Served
from tracer.replay.stepper import Stepper
from tracer.replay.tally import Tally
from tracer.sessions.program import Program
from tracer.sessions.recorder import Onward, Recorder
from tracer.sessions.recording_file import RecordingFile
from tracer.sessions.rewrite import Rewrite
from tracer.sessions.scope import Scope
from tracer.sessions.side_calls import SideCalls
from tracer.sessions.surroundings import surroundings_of
from tracer.sessions.tools import Tools
from tracer.sessions.traffic import Traffic
from tracer.sessions.verdict import Verdict
from tracer.settings import Settings, dotenv
from tracer.upstreams import NOWHERE, Upstreams

if TYPE_CHECKING:
    from tracer.sessions.journal import Journal
    from tracer.sessions.reuse import Reuse, Terms


class Storage(NamedTuple):
    """The session is stored here under this name, if its policy stores it."""

    db: Path
    name: str
    source: str | None = None
    watch: Callable[[str, Step], None] | None = None
    """This function is told the session's uid and each step that has ended."""


type Outcome = Reply | Onward | Paused[Reply | Onward]


class Session:
    """A session decides what each of its requests gets, judges the whole, and saves it.

    It shares only its `commons` with others. It plays `recorded`, and only `finish` writes that,
    if it is a file. Live calls go to the journal.
    """

    def __init__(
        self,
        policy: Policy,
        settings: Settings,
        program: Program | None = None,
        recorded: RecordingFile | Sequence[Source] = (),
        storage: Storage | None = None,
    ) -> None:
        self.file = file = recorded if isinstance(recorded, RecordingFile) else None
        sources = recorded.sources if isinstance(recorded, RecordingFile) else recorded
        is_a_script = any(source.script is not None for source in sources)
        if is_a_script or policy.options.script is not None:
            policy = policy.scripted(by_its_file=is_a_script)
        self.policy, self.program = policy, (program := program or Program())
        self.stepper = Stepper() if policy.stepping else None
        self.journal = _journal(policy, settings, storage) if storage and policy.stores else None
        self._settings = policy.options.added_to(settings)
        self._redactor = Redactor(settings)
        self.note_secrets({**(dotenv(program.folder) if program.folder else {}), **program.secrets})
        self._known_at_first = self._redactor.masks.echoes
        environment = program.environment or os.environ
        self.surroundings = surroundings_of(environment, program.folder, self._redactor)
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
        self.scope = Scope(self._settings, self.upstreams.hosts)
        self.scope.know([step for each in (file.sources if file else ()) for step in each.steps])
        self._earlier = Tally()
        self._reported: Counter[Miss] = Counter()
        self._used_at = time.monotonic()
        self.player: Player | None = None
        self._reuse: Reuse | None = None
        player, tallied, advice = lambda: self.player, lambda: self._tally, self._advice(None)
        self._recorder = Recorder(
            policy, program, self._redactor, self.journal, self.traffic, tallied
        )
        where, keep = self.surroundings, self._recorder.keep
        self.tools = Tools(policy, self._redactor, where, player, tallied, keep, advice)
        told = self._redactor, program.wording, tallied, lambda: self.goes_live
        self.side_calls = SideCalls(policy, self.scope, *told)
        if policy.needs_a_player:
            unnamed = [Source("any file", [])] if policy.is_scripted else []
            self.play([*sources] if policy.rules.plays and sources else unnamed, policy.options)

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
        recorder = self._recorder
        keep = recorder.keep_served if recorder.remembers or self.journal else None
        rewrites = self.policy.writes or bool(self.file and self.file.orphans)
        folder = None if self.policy.may_go_live else self.program.environment.get(trial.FOLDER)
        note = partial(trial.note_in, folder, self.program.test) if folder else None
        two_sided = bool(self.file and self.file.is_conflicted)
        hooks = Hooks(
            self.stepper, keep, recorder.capturing, self._advice, rewrites, note, two_sided
        )
        library = Library(sources, self._settings, self.surroundings)
        player = Player(library, self._redactor, replace(self.policy, options=options), hooks)
        self._earlier, self.player = self.whole_tally, player
        self.scope.know([entry.step for entry in library.entries])

    def _advice(self, outside: Step | None) -> str:
        wording, what = self.program.wording, "it" if outside else "from this step on"
        action = f"record {what}" if self.file else "go live from this step on"
        advice = f"To {action}: {wording.update}"
        if self.policy.offline and (self.policy.rules.calls or not self.file):
            advice = "This run is offline, so no call may go live."
        if self.policy.is_scripted and not self.policy.has_file:
            advice = "To record a scripted test's other calls, name a recording file for them."
        return f"{advice}\n{wording.to_ignore(host_of(outside))}" if outside else advice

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
        if self._recorder.open or self.tools.one_is_running:
            self.touch()
        return time.monotonic() - self._used_at

    def touch(self) -> None:
        self._used_at = time.monotonic()

    def reuses(self, terms: "Terms") -> None:
        from tracer.sessions.reuse import Reuse

        assert self.journal
        self._reuse = Reuse(terms, self._settings, self._redactor, self.journal.row.uid)

    async def look_for(self, step: Step, target: tuple[str, int] | None) -> Served | GoLive | None:
        """Return what the database has for a request, if this session reuses answers."""
        if self._reuse is None or self.scope.kind_of(step, target) != "model":
            return None
        return await self._reuse.look_for(step, target is not None)

    def decide(
        self,
        step: Step,
        target: tuple[str, int] | None,
        problem: FormatError | None = None,
        stored: Served | GoLive | None = None,
    ) -> Outcome:
        """Decide on a request. `target` is where a proxied one goes, `problem` its body's error,
        and `stored` what `look_for` gave."""
        by_proxy, kind = target is not None, self.scope.kind_of(step, target)
        if kind == "telemetry" and self.player and self.player.holds(step, by_proxy):
            kind = "outside"

        def sent(onward: Onward) -> Reply | Onward:
            if kind not in ("local", "ignored", "telemetry"):
                onward.on_failure = partial(self.side_calls.note_failure, step, kind)
            return onward if by_proxy else replace(onward, url=step.exchange.url)

        def live(how: GoLive | None = None) -> Reply | Onward:
            if not by_proxy and host_of(step) == NOWHERE:
                said = self.upstreams.nowhere(step.call.path)
                return refusal(step.codec, 404, said, "no_upstream")
            if kind == "model" and (miss := self._recorder.refuses_to_pay(step)):
                self._tally.live -= how is not None
                return missed(step.codec, self._tally.miss(miss, step))
            return sent(self._recorder.onward(step, how, capped=kind == "outside"))

        if kind == "local" and target and target[1] in self.program.commons.tested:
            return sent(Onward(is_local=True))
        if kind not in ("model", "outside", "login"):
            return self.side_calls.reply(step, kind) or sent(Onward(is_local=kind == "local"))
        self._recorder.take_on_logins_behind(step)
        if kind == "login" and self.policy.logs_in:
            is_recorded = self.player.knows_login if self.player else lambda login: False
            return sent(self._recorder.log_in(step, is_recorded))
        if self.tools.one_is_running and kind != "login":
            step = step.replace(inside_tool=True)
        self.look_for_a_file(step, by_proxy)
        if kind == "outside" and self.policy.options.live_tools and not self.goes_live:
            return sent(Onward())
        if kind == "outside" and len(step.exchange.request) > LARGEST_OUTSIDE:
            said = self._recorder.too_large(step) if self.policy.rules.keeps else ""
            return sent(Onward()) if self.goes_live else missed(None, said)
        if miss := self._recorder.refuses_a_step(step):
            return missed(step.codec, self._tally.miss(miss, step))
        if isinstance(stored, Served):
            self._recorder.keep_served(replace(stored, incoming=step))
            (reply := recorded_reply(stored.answer)).headers.append((MARK, stored.how))
            return reply
        if (player := self.player) is None:
            self._tally.live += stored is not None
            return live(stored)
        if problem and not player.live:
            return player.refuse(problem)

        def carried_out(how: Reply | GoLive) -> Reply | Onward:
            return how if isinstance(how, Reply) else live(how)

        is_scripted = player.script and kind == "model"
        found = (player.answer_by_script if is_scripted else player.answer)(step, by_proxy)
        if isinstance(found, Paused):
            resume = found.resume
            return Paused(step, found.pause, lambda how: carried_out(resume(how)), found.release)
        return carried_out(found)

    def look_for_a_file(self, first: Step, by_proxy: bool = True) -> None:
        if self.file and self.file.is_sought and self.file.narrow_to(first, by_proxy):
            self.play(self.file.sources, self.policy.options)

    def overhear(self, request: Exchange, status: int, headers: Headers) -> Onward:
        """Record, if its kind is recorded, a call whose answer has already begun."""
        kind = self.scope.kind_of(step := Step(request), target_of(request.url))
        is_kept = kind in ("model", "outside")
        onward = self._recorder.onward(step, capped=kind == "outside") if is_kept else Onward()
        if onward.capture:
            onward.capture.begin(status, headers)
        return onward

    def settle(self) -> None:
        self._recorder.settle()

    def _unused(self) -> list[Entry]:
        may_be_left = self.file and (self.file.borrowed or self.file.is_conflicted)
        return self.player.unused() if self.player and not may_be_left else []

    def _of_fixtures(self, entries: list[Entry]) -> list[Entry]:
        """Return the entries that a shared fixture has asked for, in a session of its own."""
        made = self.program.commons.of_fixtures
        if not (entries and made and self.file) or self.program.is_a_fixture:
            return []
        own = set(self.file.unmatched([entry.step for entry in entries], list(made)))
        return [entry for entry in entries if entry.step not in own]

    def verdict(self, passed: bool = True) -> Verdict:
        """Return the verdict on how the session has gone so far."""
        unused = self._unused()
        moved = self._of_fixtures(unused)
        return Verdict(
            self._tally,
            [entry for entry in unused if entry not in moved],
            self.policy.expects_every_step,
            self.program.wording,
            passed,
            self._reported,
            problem=self._misplaced() or self._left_over(),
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
            entries = self.player.library.entries if self.player else []
            left = [
                e
                for e in entries
                if not (e.requested or e.step.is_login or e.step.exchange.inside_tool)
            ]
            moved = [] if self._rewrite.file.borrowed else self._of_fixtures(left)
            # A read or a handshake may be the test's own as well, unless more has moved.
            moved = moved if any(entry.is_expected for entry in moved) else []
            self._rewrite.finish(verdict, self.player, self._late_redactor, moved)
        if self.program.is_a_fixture:
            self.program.commons.of_fixtures += self.traffic.to_save(())
        return replace(verdict, spent=self.spent())

    def spent(self) -> Spent:
        spent = Spent()
        for step in self.traffic.live:
            if not step.is_poll and step.status != "failed" and (bill := bill_of(step)):
                spent.add(bill.usage, cost_of(step, self._settings.prices, bill))
        return spent

    def close(self) -> None:
        """End the session with no file written. Its live calls stay in the database."""
        self._recorder.break_off()
        self.tools.close()
        if self._reuse:
            self._reuse.close()
        if self.journal:
            self.journal.close(self._late_redactor)

    def _left_over(self) -> str | None:
        script = self.player.script if self.player else None
        if not script or self.policy.options.allow_unused or self._tally.misses:
            return None
        if not (left := [f"  {line}" for line in first_few([*script.left_over()], 10)]):
            return None
        advice = f"To allow that: {self.program.wording.allow_unused}"
        return "\n".join(["The script has answers that were never given", *left, advice])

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
