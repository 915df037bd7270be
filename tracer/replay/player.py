"""Deciding what each request gets: a recorded answer, a miss, or the upstream."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import takewhile

from pydantic import Field

from tracer.analysis.figures import count
from tracer.analysis.text_diff import shorten
from tracer.errors import FormatError, LimitError, TracerError
from tracer.model import jsonio
from tracer.protocols.answer import Typed
from tracer.protocols.rewrite import rewrite_payloads
from tracer.protocols.step import Step
from tracer.redaction.redactor import Mask, Redactor
from tracer.replay.adapting import Adapted, Adapter, with_response_of
from tracer.replay.faults import Fault, parse_faults
from tracer.replay.history import History
from tracer.replay.holding import Holding
from tracer.replay.library import Entry, Library, Source, host_of
from tracer.replay.matcher import Asked, Matcher
from tracer.replay.misses import Explainer
from tracer.replay.reply import MARK, Reply, recorded_reply, refusal, unreadable
from tracer.replay.sockets import SocketReplay
from tracer.replay.stepper import Decision, Pause, Stepper
from tracer.replay.verdict import Verdict
from tracer.settings import Settings

type Found = Adapted | list[str]
"""An answer, or the lines that explain a miss."""


class Options(Typed):
    """What `tracer replay`, the pytest marker and the control API all take."""

    repeat: bool = False
    exact: bool = False
    portable: bool = False
    speed: float | None = Field(default=None, gt=0)
    fault: list[str] = Field(default_factory=list)


@dataclass
class GoLive:
    body: bytes | None = None
    """What to send instead of the client's own body."""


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
        advice: str = "To go live from this step on: tracer replay --live",
    ) -> None:
        self.options = options = options or Options()
        self.library = Library(sources, settings)
        self.verdict = Verdict()
        self.on_served: Callable[[Served], None] | None = None
        self.stepper: Stepper | None = None
        self._redactor, self._advice = Redactor(settings), advice
        self._matcher = Matcher(
            self.library,
            self._redactor,
            exact=options.exact,
            portable=options.portable,
            repeat=options.repeat,
        )
        self._adapter = Adapter(self.library, None if options.exact else self._matcher.bindings)
        self._explainer = Explainer(self.library, self._matcher)
        self._last = -1
        self._live_on_miss, self._live_from = live, live_from
        self._positions = {entry: n for n, entry in enumerate(self.library.model_calls, 1)}
        self._faults: dict[Entry, list[Fault]] = {}
        self._live_faults: dict[int, list[Fault]] = {}
        for number, faults in parse_faults(options.fault).items():
            if number <= len(self._positions) or not live:
                entry = self._step_number(number)
                self._faults[entry] = [fault.check(entry.step) for fault in faults]
            else:
                self._live_faults[number] = faults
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
        found = (
            self._adapter.adapt(asked, hit) if hit else self._explainer.explain(asked, self._last)
        )
        entry = hit.entry if hit else None
        paused = (
            self._paused(incoming, asked, entry, found) if self.stepper and asked.request else None
        )
        return paused or self._reply(incoming, asked, entry, found, Decision())

    def refuse(self, problem: FormatError) -> Reply:
        self._note_miss([f"a request was refused: {problem}"])
        return unreadable(problem)

    def block(self, incoming: Step) -> Reply:
        step = Mask(self._redactor).request(incoming)
        what = f"{step.exchange.method} {shorten(step.exchange.url, 200)}"
        advice = f"To record such calls: --include-host {host_of(step)}"
        return self._miss(step, [f"{what} is not recorded, and the network is blocked", advice])

    def _note_miss(self, lines: list[str]) -> str:
        self.verdict.miss(message := "\n".join(lines))
        return message

    def _miss(self, step: Step, lines: list[str]) -> Reply:
        reply = refusal(step.codec, 400, self._note_miss(lines), "replay_miss")
        reply.headers.append((MARK, "miss"))
        return reply

    def _go_live(self, incoming: Step) -> Reply | GoLive:
        """The provider never saw the replayed steps, so it cannot hold them as history."""
        codec, request, body = incoming.codec, incoming.request, None
        number = (
            self.verdict.live + sum(entry.used for entry in self._positions) + 1
            if self._live_faults
            else 0
        )
        for fault in (
            fault for fault in self._live_faults.get(number, ()) if fault.times and request
        ):
            if fault.kind.isdecimal() or fault.kind == "overload":
                fault.times -= 1
                return recorded_reply(fault.inject(incoming))
            self.verdict.note(
                f"step {number}: the fault {fault.kind} needs the step recorded first"
            )
        if (
            codec
            and request
            and (whole := self._matcher.history.expand(codec, request)) is not request
        ):
            if whole.conversation_id or not codec.encodes:
                why = "  the provider never saw its earlier steps, and they cannot be sent along"
                return self._miss(
                    incoming, ["this call cannot go live", why, "Record it all anew."]
                )
            body = jsonio.dump_bytes(codec.encode_request(codec.standalone(whole))[1])
            unmask = partial(self.library.tolerance.edits, self._adapter.originals)
            [body] = rewrite_payloads([body], unmask) if self._adapter.originals else [body]
        self.verdict.live += 1
        return GoLive(body)

    def _paused(
        self, incoming: Step, asked: Asked, entry: Entry | None, found: Found
    ) -> Reply | None:
        assert self.stepper and asked.request
        stepper, key, messages = self.stepper, asked.key.digest, asked.request.messages
        added = [*takewhile(lambda message: message.role != "assistant", reversed(messages))][::-1]
        if isinstance(found, Adapted):
            pause = Pause(
                str(entry),
                self._positions[entry] if entry else None,
                added,
                with_response_of(asked.step, found.step),
                None,
            )
        else:
            pause = Pause(
                "a request that is not recorded", None, added, asked.step, "\n".join(found)
            )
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
            return self._reply(incoming, asked, entry, found, decision)

        reserve(True)
        holding = Holding(incoming, waiting, resume, partial(reserve, False), stepper.proxy_url)
        return Reply(200, [], takeover=holding)

    def _reply(
        self, incoming: Step, asked: Asked, entry: Entry | None, found: Found, decision: Decision
    ) -> Reply:
        if decision.edited:
            step, how = decision.edited, "edited"
        elif isinstance(found, Adapted):
            step, how = found.step, found.how
            self._report(entry, found)
        else:
            return self._miss(asked.step, [*found, self._advice])
        fault = decision.fault or self._next_fault(entry)
        if fault:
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
            served = with_response_of(incoming, step).replace(started_at=asked.at)
            self.on_served(
                Served(served, entry, "fault" if fault and fault.kind != "stall" else how)
            )
        return self._use(entry, reply, fault, remember) if entry else reply

    def _use(
        self, entry: Entry, reply: Reply, fault: Fault | None, remember: Callable[[], None]
    ) -> Reply:
        entry.requested, entry.used, self._last = True, fault is None, entry.order
        if entry.step.is_socket:
            tolerance = None if self.options.exact else self.library.tolerance
            reply.takeover = SocketReplay(
                entry,
                Mask(self._redactor),
                tolerance,
                self._matcher.bindings,
                self.options.speed,
                self._note_miss,
                self.verdict.note,
            )
        if fault and fault.kind == "stall":
            # A client that gives up waiting will ask again, and must find the answer still there.

            def delivered() -> None:
                entry.used = True
                remember()

            return reply.after(fault.amount, delivered)
        return reply

    def _report(self, entry: Entry | None, found: Adapted) -> None:
        if found.tolerated:
            self.verdict.note(f"{entry}: tolerated a change of {found.tolerated}")
        if found.converted:
            lost = f", dropping {found.dropped}" * bool(found.dropped)
            self.verdict.note(f"{entry}: converted to {found.converted}{lost}")

    def _next_fault(self, entry: Entry | None) -> Fault | None:
        planned = self._faults.get(entry, ()) if entry else ()
        fault = next((fault for fault in planned if fault.times), None)
        if fault:
            fault.times -= 1
        return fault
