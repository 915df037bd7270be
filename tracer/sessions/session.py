"""One use of Tracer, from its first request to its verdict."""

import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from tracer.analysis.cost import cost_of
from tracer.errors import FormatError
from tracer.formats import sealing
from tracer.matching.library import Library, Source
from tracer.matching.misses import Miss
from tracer.matching.routes import host_of
from tracer.matching.text_diff import shorten
from tracer.model.exchange import Ending, header
from tracer.options import Options
from tracer.protocols.billing import bill_of
from tracer.protocols.decoding.step import INSIDE, Step
from tracer.redaction.redactor import Redaction, Redactor
from tracer.replay.live import GoLive
from tracer.replay.player import Paused, Player
from tracer.replay.reply import Reply, refusal
from tracer.replay.served import Served
from tracer.replay.sockets.bridge import Hear
from tracer.replay.stepper import Stepper
from tracer.replay.tally import Tally, tally
from tracer.sessions.saving import PHASE, RecordingFile, with_header
from tracer.sessions.scope import Scope
from tracer.sessions.surroundings import surroundings_of
from tracer.sessions.tools import Tools
from tracer.sessions.traffic import Traffic
from tracer.sessions.verdict import Verdict, Wording
from tracer.sessions.writing import Rewrite
from tracer.settings import Settings, dotenv
from tracer.store.capture import Capture
from tracer.store.watching import Captures
from tracer.upstreams import NOWHERE, Upstreams

if TYPE_CHECKING:
    from tracer.sessions.journal import Journal

type Mode = Literal["replay", "update", "accept", "record", "pass"]


@dataclass
class Onward:
    """A request that goes upstream. With none of its fields, it is only passed on."""

    url: str | None = None
    """Where to, for a request that came to the gateway."""
    live: GoLive | None = None
    """For a call that goes live in the middle of a replay."""
    capture: Capture | None = None
    captures: Captures | None = None

    def close(self, ending: Ending, note: str | None = None) -> Reply | None:
        """The exchange has ended. Where a fault is due, this gives the client's reply."""
        if self.capture is None:
            return None
        self.capture.finish(ending, note)
        if self.captures is not None:
            self.captures.discard(self.capture)
        fail = self.live and self.live.fail
        return fail(self.capture.saved) if fail and self.capture.saved else None


type Outcome = Reply | Onward | Paused[Reply | Onward]


class Session:
    """Decides what each of its requests gets, judges the whole, and saves it. It shares no state.

    In `replay` mode no model call goes upstream, unless `live_from` or the stepper says so.
    Nor does one in `accept`, which takes in reworded requests. `update` sends the misses, `record`
    sends all, and `pass` sends all and keeps nothing. It plays `sources`, or its part of `file`,
    and only `finish` writes that file. Live calls go to the journal. With `offline` there are none,
    whatever the mode. `environment`, `secrets` and `folder` are the application's.
    """

    def __init__(
        self,
        mode: Mode,
        settings: Settings,
        options: Options | None = None,
        *,
        sources: Iterable[Source] = (),
        file: RecordingFile | None = None,
        journal: "Journal | None" = None,
        stepper: Stepper | None = None,
        environment: Mapping[str, str] | None = None,
        own_port: int = 0,
        wording: Wording | None = None,
        keep_traffic: bool = False,
        offline: bool = False,
        folder: str | None = None,
        test: str = "",
        secrets: Mapping[str, str] | None = None,
    ) -> None:
        self.test = test
        self.mode, self.file, self.journal, self.stepper = mode, file, journal, stepper
        self.options = options = options or Options()
        self._settings = options.added_to(settings)
        self._wording = wording or Wording()
        self._redactor = Redactor(settings)
        self.note_secrets({**(dotenv(folder) if folder else {}), **(secrets or {})})
        self._known_at_first = self._redactor.masks.echoes
        self.surroundings = surroundings_of(environment or os.environ, folder, self._redactor)
        self.writes = file is not None and mode in ("update", "accept", "record")
        self._keeps = keep_traffic or self.writes
        self._calls_nobody = mode in ("replay", "accept")
        self.traffic = Traffic(self._redactor)
        self._rewrite: Rewrite | None = None
        if file and self.writes:
            if file.is_sealed:
                sealing.recipients(
                    settings
                )  # A missing key is an error before anything is paid for.
            self._rewrite = Rewrite(file, self.traffic, self._settings, options, mode == "record")
        self.upstreams = Upstreams(self._settings.upstreams, environment, own_port)
        self.scope = Scope(self._settings, self.upstreams.hosts | (file.hosts if file else set()))
        self._captures, self._earlier = Captures(journal.back_up if journal else None), Tally()
        self._reported: Counter[Miss] = Counter()
        self._used_at = time.monotonic()
        self.player: Player | None = None
        self._offline = offline
        self._searching = bool(file and file.orphans)
        keeps_tools = mode != "pass" and (self._keeps or journal is not None)
        self.tools = Tools(
            options,
            self._redactor,
            self.surroundings,
            lambda: self.player,
            lambda: self.player.tally if self.player else self._earlier,
            self._keep_live if keeps_tools else None,
            self._advice(),
        )
        if mode in ("replay", "update", "accept"):
            self.play(file.sources if file else list(sources), options)
        elif offline or (mode == "record" and options.fault):
            self.play([], options)

    def note_secrets(self, variables: Mapping[str, str]) -> None:
        self._redactor.note_variables(variables)

    @property
    def _late_redactor(self) -> Redactor | None:
        """A secret that was learnt on the way may stand in the clear in what came before."""
        return self._redactor if self._redactor.masks.echoes is not self._known_at_first else None

    def play(self, sources: list[Source], options: Options) -> None:
        """Start on these steps. What happened so far still counts in `whole_tally`."""
        player = Player(
            Library(sources, self._settings, self.surroundings),
            self._redactor,
            options,
            live=not (self._calls_nobody or self._offline),
            accepting=self.mode == "accept",
            rewriting=self.writes or bool(self.file and self.file.orphans),
            stepper=self.stepper,
            keep=self._keep_served if self._keeps or self.journal else None,
            advice=self._advice(),
            capturing=self._capturing,
        )
        self._earlier, self.player = self.whole_tally, player
        self.scope.hosts |= player.library.hosts

    def _advice(self) -> str:
        if self._offline and not (self._calls_nobody and self.file):
            return "This run is offline, so no call may go live."
        return (
            f"To {'record' if self.file else 'go live'} from this step on: {self._wording.update}"
        )

    @property
    def whole_tally(self) -> Tally:
        return self._earlier + self.player.tally if self.player else self._earlier

    @property
    def is_offline(self) -> bool:
        """Whether no call to a provider may leave the machine just now."""
        return self.player is not None and not self.player.live

    @property
    def may_go_live(self) -> bool:
        return bool(not self._calls_nobody or self.options.live_from or self.stepper)

    @property
    def idle_seconds(self) -> float:
        if self._captures or self.tools.one_is_running:
            self.touch()
        return time.monotonic() - self._used_at

    def touch(self) -> None:
        self._used_at = time.monotonic()

    def decide(
        self, step: Step, target: tuple[str, int] | None, problem: FormatError | None = None
    ) -> Outcome:
        """`target` is the host and port of a request by proxy. `problem` is its unread body's."""
        by_proxy = target is not None
        if target and not self.scope.covers(step, *target):
            return self._outside(step)
        if self.tools.one_is_running:
            step = with_header(step, INSIDE, "true")
        self.look_for_a_file(step, by_proxy)
        if (player := self.player) is None:
            return self._onward(step, None, by_proxy)
        if problem and not player.live:
            return player.refuse(problem)

        def carried_out(decision: Reply | GoLive) -> Reply | Onward:
            return (
                decision if isinstance(decision, Reply) else self._onward(step, decision, by_proxy)
            )

        found = player.answer(step, by_proxy)
        if isinstance(found, Paused):
            resume = found.resume
            return Paused(step, found.pause, lambda how: carried_out(resume(how)), found.release)
        return carried_out(found)

    def look_for_a_file(self, first: Step, by_proxy: bool = True) -> None:
        if self._searching and self.file:
            self._searching = False
            self.file.narrow_to(first, by_proxy)
            self.play(self.file.sources, self.options)

    def _outside(self, incoming: Step) -> Reply | Onward:
        if self.player and self.options.block_network:
            step = Redaction(self._redactor).request(incoming)
            what = f"{step.exchange.method} {shorten(step.exchange.url, 200)}"
            advice = f"To record such calls: --include-host {host_of(step)}"
            return self.player.miss(step, Miss("blocked", what, advice=advice))
        tally(self.scope.passed, host_of(incoming))
        if not self.writes:
            return Onward()
        # If a model call goes to this host later, a replay will be asked for this one too.
        capture = Capture(incoming, self._redactor, self.traffic.set_aside)
        self.traffic.arrive(incoming.exchange.uid)
        return Onward(capture=capture)

    def _onward(self, step: Step, live: GoLive | None, by_proxy: bool) -> Reply | Onward:
        if not by_proxy and host_of(step) == NOWHERE:
            return refusal(step.codec, 404, self.upstreams.nowhere(step.call.path), "no_upstream")
        url = None if by_proxy else step.exchange.url
        if self.mode == "pass":
            return Onward(url)
        self._earlier.live += live is None
        if self._keeps:
            self.traffic.arrive(step.exchange.uid)
        self._captures.add(capture := Capture(step, self._redactor, self._keep_live))
        return Onward(url, live, capture, self._captures)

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
            hurried = self._captures.is_crowded and step.exchange.ending != "open"
            self.journal.save(step, hurried)
        if self._keeps:
            self.traffic.keep(step)

    def _keep_served(self, served: Served) -> None:
        if self.journal:
            self.journal.save(self._redactor.redact(served.as_instant()))
        if self._keeps:
            self.traffic.arrive(served)

    def settle(self) -> None:
        """Give the calls that are just ending a moment. This blocks, so not on the event loop."""
        self._captures.wait_until_idle()

    def verdict(self, passed: bool = True) -> Verdict:
        """How it has gone so far."""
        borrowed = self.file is not None and self.file.borrowed
        return Verdict(
            self.player.tally if self.player else self._earlier,
            self.player.unused() if self.player and not borrowed else [],
            not (self.options.allow_unused or (self.writes and not self._calls_nobody)),
            self._wording,
            passed,
            self._reported,
            problem=self._misplaced(),
            kept=self.journal.reference if self.journal else None,
            file=self.file.name if self.file else None,
        )

    def check(self, passed: bool) -> Verdict:
        """The verdict on a test's body. Calls from now on are its teardown's, and may yet come."""
        self.settle()
        self.traffic.begin_teardown()
        verdict = self.verdict(passed)
        unused = [e for e in verdict.unused if not header(e.step.exchange.request_headers, PHASE)]
        self._reported = verdict.tally.misses.copy()
        verdict.unused = unused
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
        """End it with no file written. Its live calls stay in the database."""
        self._captures.close_all()
        self.tools.close()
        if self.journal:
            self.journal.close(self._late_redactor)

    def _misplaced(self) -> str | None:
        """In replay, a test that was served from an orphan still lacks a file of its own."""
        if self.writes or not (self.file and self.file.orphans and self.player):
            return None
        if not (served := [entry for entry in self.player.library.entries if entry.requested]):
            return None
        last = max(served, key=lambda entry: entry.number or 0)
        return (
            f"There is no {self.file.name}, but this test's calls are in {last.source}, "
            f"which no test uses.\nTo move it, with no live call: {self._wording.update}"
        )
