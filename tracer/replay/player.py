"""Deciding what each request gets: a recorded answer, a miss, or the upstream."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from pydantic import Field

from tracer.analysis.text_diff import shorten
from tracer.errors import TracerError
from tracer.model import jsonio
from tracer.model.messages import Response
from tracer.protocols.answer import Typed
from tracer.protocols.conversion import answered_with, portable_response
from tracer.protocols.rewrite import rewrite_response
from tracer.protocols.step import Step
from tracer.redaction.redactor import Mask, Redactor
from tracer.replay.faults import Fault, parse_faults
from tracer.replay.library import Entry, Library, Source, host_of
from tracer.replay.matcher import Asked, Hit, Matcher
from tracer.replay.misses import Explainer
from tracer.replay.reply import MARK, Reply, recorded_reply, refusal
from tracer.replay.sockets import SocketReplay
from tracer.replay.verdict import Verdict
from tracer.settings import Settings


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
    entry: Entry
    how: str
    """As in the X-Tracer-Replay header, or `fault`."""

    def as_instant(self) -> Step:
        """With the times that it took here, and marked as replayed, so that it costs nothing."""
        origin = self.entry.step.exchange.uid
        return self.step.replace(chunks=[], duration_ms=None, replayed=self.how, origin=origin)


class Player:
    def __init__(
        self,
        sources: list[Source],
        settings: Settings,
        options: Options | None = None,
        *,
        live: bool = False,
        advice: str = "To go live from this step on: tracer replay --live",
    ) -> None:
        self.options = options = options or Options()
        self.library = Library(sources, settings)
        self.verdict = Verdict()
        self.on_served: Callable[[Served], None] | None = None
        self.live, self._advice = live, advice
        self._redactor = Redactor(settings)
        self._matcher = Matcher(
            self.library,
            self._redactor,
            exact=options.exact,
            portable=options.portable,
            repeat=options.repeat,
        )
        self._explainer = Explainer(self.library, self._matcher)
        self._faults: dict[Entry, list[Fault]] = {}
        self._originals: dict[str, str] = {}
        self._last = -1
        for number, faults in parse_faults(options.fault).items():
            if number <= len(self.library.model_calls) or not live:
                entry = self._faults_target(number, faults)
                self._faults[entry] = faults

    def _faults_target(self, number: int, faults: list[Fault]) -> Entry:
        calls = self.library.model_calls
        if number > len(calls):
            raise TracerError(
                f"There is no step {number}: the source has {len(calls)} model calls."
            )
        for fault in faults:
            fault.check(calls[number - 1].step)
        return calls[number - 1]

    def unused(self) -> list[Entry]:
        return [entry for entry in self.library.entries if not entry.requested]

    def answer(self, incoming: Step, by_proxy: bool) -> Reply | GoLive:
        asked = self._matcher.read(incoming, by_proxy)
        if hit := self._matcher.find(asked):
            return self._serve(incoming, asked, hit)
        if self.live:
            return self._go_live(incoming)
        return self._miss(asked.step, [*self._explainer.explain(asked, self._last), self._advice])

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
        self.verdict.live += 1
        return GoLive(body)

    def _serve(self, incoming: Step, asked: Asked, hit: Hit) -> Reply:
        entry = hit.entry
        step, tolerated = self._with_new_values(asked, hit)
        step, converted = self._converted(step, asked, entry)
        how = (
            ", ".join(["tolerated"] * tolerated + ["converted"] * (converted is not None))
            or "exact"
        )
        fault = self._next_fault(entry)
        if fault:
            step = fault.inject(step)
            self.verdict.note(f"{entry}: injected the fault {fault.kind}")
        reply = recorded_reply(step, self.options.speed)
        reply.headers.append((MARK, how))
        if step.is_socket:
            reply.socket = SocketReplay(
                entry,
                Mask(self._redactor),
                None if self.options.exact else self.library.tolerance,
                self._matcher.bindings,
                self.options.speed,
                self._note_miss,
                self.verdict.note,
            )
        if converted:
            reply.headers.append(("x-tracer-dropped", ascii(converted)[1:-1][:300]))
        entry.requested, self._last = True, entry.order
        self.verdict.served += 1
        if fault is None:
            entry.used = True
        elif fault.kind == "stall":
            # A client that gives up waiting will ask again, and must find the answer still there.
            reply = reply.after(fault.amount, partial(setattr, entry, "used", True))
        self._matcher.history.add(asked.request, step)
        if self.on_served:
            failed = fault is not None and fault.kind != "stall"
            self.on_served(
                Served(_as_served(incoming, step, asked.at), entry, "fault" if failed else how)
            )
        return reply

    def _next_fault(self, entry: Entry) -> Fault | None:
        fault = next((fault for fault in self._faults.get(entry, ()) if fault.times), None)
        if fault:
            fault.times -= 1
        return fault

    def _with_new_values(self, asked: Asked, hit: Hit) -> tuple[Step, bool]:
        """The recorded step with the live values in its answer, and whether anything drifted."""
        step, tolerance, bindings = hit.entry.step, self.library.tolerance, self._matcher.bindings
        if self.options.exact:
            return step, False
        old, new = tolerance.mask(hit.old), tolerance.mask(hit.new)
        became = bindings.bind(old, new)
        self._originals |= asked.originals
        renamed = {}
        if old.values != new.values or self._originals or bindings.changed:
            for was in self.library.values_in_answer(hit.entry):
                value = became.get(was) or bindings.current(was)
                if (value := self._originals.get(value, value)) != was:
                    renamed[was] = value
        kinds = {a.kind for a, b in zip(old.values, new.values, strict=True) if a != b}
        if kinds or renamed:
            what = ", ".join(sorted(kinds)) or "a value in the answer"
            self.verdict.note(f"{hit.entry}: tolerated a change of {what}")
        if renamed:
            step = rewrite_response(step, partial(tolerance.edits, renamed))
        return step, bool(kinds or renamed)

    def _converted(self, step: Step, asked: Asked, entry: Entry) -> tuple[Step, str | None]:
        """The answer in the form that is asked for. If that is another, also what it drops."""
        codec, request, recorded = asked.step.codec, asked.step.request, step.exchange
        if not (codec and request and asked.request and step.request and recorded.http_status):
            return step, None
        assert step.codec
        same_protocol = codec.dialect == step.codec.dialect
        if same_protocol and (
            recorded.http_status >= 400
            or codec.delivery(request) == step.codec.delivery(step.request)
        ):
            return step, None
        response, dropped = step.response or Response(status=step.status), set[str]()
        if step.problem:
            return step, None
        if not same_protocol:
            response, dropped = portable_response(response, f"{entry.source} {entry.order}")
        timed = asked.step.replace(**{name: getattr(recorded, name) for name in _OF_THE_RESPONSE})
        lost = ", ".join(sorted(dropped))
        form = "another form" if same_protocol else f"{codec.name} from {step.protocol}"
        self.verdict.note(f"{entry}: converted to {form}" + f", dropping {lost}" * bool(lost))
        return answered_with(timed, response, recorded.http_status), lost


_OF_THE_RESPONSE = (
    "http_status",
    "response_headers",
    "response_body",
    "chunks",
    "duration_ms",
    "ending",
    "note",
)


def _as_served(incoming: Step, answered: Step, at: float) -> Step:
    response = {name: getattr(answered.exchange, name) for name in _OF_THE_RESPONSE}
    return incoming.replace(**response, started_at=at)
