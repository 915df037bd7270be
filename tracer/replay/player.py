"""Deciding what each request gets: a recorded answer, a miss, or the upstream."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tracer.analysis.figures import count
from tracer.errors import FormatError, LimitError, TracerError
from tracer.matching.history import History
from tracer.matching.library import Entry, Library, Source, host_of
from tracer.matching.matcher import Asked, Matcher
from tracer.matching.misses import Explainer
from tracer.matching.options import Options
from tracer.matching.text_diff import shorten
from tracer.protocols.decoding.step import Step
from tracer.redaction.redactor import Redaction, Redactor
from tracer.replay.adapting import Adapted, Adapter, with_response_of
from tracer.replay.faults import Fault, FaultPlan
from tracer.replay.live import CannotGoLiveError, GoLive, go_live
from tracer.replay.reply import MARK, Reply, recorded_reply, refusal, unreadable
from tracer.replay.sockets import SocketReplay
from tracer.replay.stepper import Decision, Pause, Stepper
from tracer.replay.verdict import Verdict
from tracer.server.holding import Holding
from tracer.settings import Settings


@dataclass
class _Turn:
    """A request, and what the recording has for it."""

    incoming: Step
    asked: Asked
    entry: Entry | None
    found: Adapted | list[str]
    """An answer, or the lines that explain a miss."""


@dataclass
class Served:
    """A replayed exchange, for those who keep one."""

    step: Step
    """The live request and the answer that it got. Not yet redacted."""
    entry: Entry | None
    how: str
    """As in the X-Tracer-Replay header, or `fault`."""

    def as_instant(self) -> Step:
        """With the times that it took here, and marked as replayed, so that it costs nothing."""
        origin = self.entry.step.exchange.uid if self.entry else None
        return self.step.replace(chunks=[], duration_ms=None, replayed=self.how, origin=origin)


class Player:
    def __init__(
        self,
        sources: list[Source],
        settings: Settings,
        options: Options | None = None,
        *,
        live: bool = False,
        live_from: int | None = None,
        advice: str = "To go live from this step on, add --live to tracer replay",
    ) -> None:
        self.options = options = options or Options()
        self.library = Library(sources, settings)
        self.verdict = Verdict()
        self.on_served: Callable[[Served], None] | None = None
        self.stepper: Stepper | None = None
        self._redactor, self._advice = Redactor(settings), advice
        self._matcher = Matcher(self.library, self._redactor, options)
        self._adapter = Adapter(self.library, None if options.exact else self._matcher.bindings)
        self._explainer = Explainer(self._matcher)
        self._last = -1
        self._live_on_miss, self._live_from = live, live_from
        self._positions: dict[Entry | None, int] = {
            entry: n for n, entry in enumerate(self.library.model_calls, 1)
        }
        self._faults = FaultPlan(options.fault)
        # Where nothing is recorded yet, the first miss says so better than these checks would.
        unrecorded_is_fine = live or not self.library.entries
        for number, faults in self._faults.by_step.items():
            if number <= len(self._positions) or not unrecorded_is_fine:
                for fault in faults:
                    fault.check(self._step_number(number).step)
        if live_from and live_from - 1 > len(self._positions) and not live:
            self._step_number(live_from)

    def _step_number(self, number: int) -> Entry:
        if number > len(calls := self.library.model_calls):
            raise TracerError(
                f"There is no step {number}: the source has {count(len(calls), 'step')}."
            )
        return calls[number - 1]

    @property
    def live(self) -> bool:
        """Whether a request that has no recorded answer now goes upstream."""
        if self._live_on_miss or self._live_from is None:
            return self._live_on_miss
        return all(entry.requested for entry in self.library.model_calls[: self._live_from - 1])

    @property
    def may_go_live(self) -> bool:
        return bool(self._live_on_miss or self._live_from or self.stepper)

    def unused(self) -> list[Entry]:
        return [entry for entry in self.library.entries if not entry.requested]

    def answer(self, incoming: Step, by_proxy: bool) -> Reply | GoLive:
        asked = self._matcher.read(incoming, by_proxy)
        if isinstance(problem := asked.step.call.problem, LimitError) and not self.live:
            return self.refuse(problem)
        hit = self._matcher.find(asked)
        if not hit and self.options.repeat and asked.request and asked.request.conversation_id:
            # A new round starts the conversation over.
            first = self._matcher.read(incoming, by_proxy, History())
            if hit := self._matcher.find(first):
                asked = first
        forked = hit and self._live_from and self._positions.get(hit.entry, 0) >= self._live_from
        if forked or (hit is None and self.live):
            return self._go_live(incoming)
        if not (hit or by_proxy) and _is_a_visit(incoming):
            return refusal(
                None, 404, "This is Tracer's replay server. Use it as a base URL.", "root"
            )
        if hit:
            turn = _Turn(incoming, asked, hit.entry, self._adapter.adapt(asked, hit))
        else:
            turn = _Turn(incoming, asked, None, self._explainer.explain(asked, self._last))
        return self._paused(turn) or self._reply(turn, Decision())

    def refuse(self, problem: FormatError) -> Reply:
        self.verdict.miss(f"a request was refused: {problem}")
        return unreadable(problem)

    def block(self, incoming: Step) -> Reply:
        step = Redaction(self._redactor).request(incoming)
        what = f"{step.exchange.method} {shorten(step.exchange.url, 200)}"
        advice = f"To record such calls: --include-host {host_of(step)}"
        return self._miss(step, [f"{what} is not recorded, and the network is blocked", advice])

    def _miss(self, step: Step, lines: list[str]) -> Reply:
        self.verdict.miss(message := "\n".join(lines))
        reply = refusal(step.codec, 400, message, "replay_miss")
        reply.headers.append((MARK, "miss"))
        return reply

    def _go_live(self, incoming: Step) -> Reply | GoLive:
        if self._faults.by_step and incoming.request:
            number = self.verdict.live + sum(entry.used for entry in self.library.model_calls) + 1
            for fault in self._faults.due(number) if number > len(self._positions) else ():
                if not fault.needs_an_answer:
                    fault.times -= 1
                    return recorded_reply(fault.inject(incoming))
                self.verdict.note(
                    f"step {number}: the fault {fault.kind} needs the step recorded first"
                )
        originals = self._adapter.originals
        unmask = partial(self.library.tolerance.edits, originals) if originals else None
        try:
            decision = go_live(incoming, self._matcher.history, unmask)
        except CannotGoLiveError as why:
            return self._miss(incoming, ["this call cannot go live", str(why)])
        self.verdict.live += 1
        return decision

    def _paused(self, turn: _Turn) -> Reply | None:
        stepper, asked, entry = self.stepper, turn.asked, turn.entry
        if not (stepper and asked.request):
            return None
        key, history = asked.key.digest, asked.request.messages
        if isinstance(turn.found, Adapted):
            step = with_response_of(asked.step, turn.found.step)
            pause = Pause(str(entry), self._positions.get(entry), history, step)
        else:
            miss = "\n".join(turn.found)
            pause = Pause("a request that is not recorded", None, history, asked.step, miss)
        if (waiting := stepper.arrive(key, pause)) is None:
            return None

        def reserve(used: bool) -> None:
            if entry:
                entry.used = used

        def resume(decision: Decision) -> Reply | None:
            stepper.leave(key)
            reserve(False)
            if decision.live:
                self._live_from = 1
                return None
            return self._reply(turn, decision)

        reserve(True)
        release = partial(reserve, False)
        return Reply(
            200, [], takeover=Holding(turn.incoming, waiting, resume, release, stepper.proxy_url)
        )

    def _reply(self, turn: _Turn, decision: Decision) -> Reply:
        asked, entry, found = turn.asked, turn.entry, turn.found
        if decision.edited:
            step, how = decision.edited, "edited"
        elif isinstance(found, Adapted):
            step, how = found.step, found.how
            for change in found.changes():
                self.verdict.note(f"{entry}: {change}")
        else:
            return self._miss(asked.step, [*found, self._advice])
        fault = decision.fault or next(iter(self._faults.due(self._positions.get(entry))), None)
        if fault:
            fault.times -= 1
            step = fault.inject(step)
            self.verdict.note(f"{entry}: injected the fault {fault.kind}")
        reply = recorded_reply(step, self.options.speed)
        reply.headers.append((MARK, how))
        if isinstance(found, Adapted) and found.dropped:
            reply.headers.append(("x-tracer-dropped", ascii(found.dropped)[1:-1][:300]))
        self.verdict.served += 1
        # A turn that failed is asked again, so a conversation must not hold it yet.
        remember = partial(self._matcher.history.add, asked.request, step)
        if not (fault and asked.request and asked.request.conversation_id):
            remember()
        if self.on_served:
            served = with_response_of(turn.incoming, step).replace(started_at=asked.at)
            self.on_served(
                Served(served, entry, "fault" if fault and fault.kind != "stall" else how)
            )
        return self._use(entry, reply, fault, remember) if entry else reply

    def _use(
        self, entry: Entry, reply: Reply, fault: Fault | None, remember: Callable[[], None]
    ) -> Reply:
        entry.requested, entry.used, self._last = True, fault is None, entry.order
        if entry.step.is_socket:
            reply.takeover = SocketReplay(
                entry, Redaction(self._redactor), self._matcher, self.verdict
            )
        if fault and fault.kind == "stall":
            # A client that gives up waiting will ask again, and must find the answer still there.
            def delivered() -> None:
                entry.used = True
                remember()

            return reply.after(fault.amount, delivered)
        return reply


def _is_a_visit(incoming: Step) -> bool:
    """A browser or a health check, which is no miss."""
    return incoming.call.method in ("GET", "HEAD") and incoming.call.path in ("", "/favicon.ico")
