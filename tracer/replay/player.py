"""A player decides what each request gets: a recorded answer, a miss, a pause or the upstream."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count as counter

from tracer.analysis.figures import count
from tracer.errors import FormatError, LimitError, TracerError
from tracer.matching.accepter import Accepter
from tracer.matching.entries import Entry
from tracer.matching.explainer import Explainer
from tracer.matching.library import Library
from tracer.matching.matcher import Asked, Hit, Matcher
from tracer.matching.misses import Miss
from tracer.matching.routes import call_name, host_of
from tracer.matching.vectors import Vectors
from tracer.policy import Policy
from tracer.protocols.clients import is_cached
from tracer.protocols.edits.responses import with_response_of
from tracer.protocols.edits.scripts import parsed
from tracer.protocols.steps.step import Step
from tracer.redaction.redactor import Redaction, Redactor
from tracer.replay.adapter import Adapted, Adapter
from tracer.replay.cassettes import as_vcrpy_would
from tracer.replay.faults import Fault, FaultPlan
from tracer.replay.live import GoLive, go_live, is_an_outage, was_answered
from tracer.replay.logins import form_of
from tracer.replay.reply import MARK, Reply, missed, recorded_reply, refusal, unreadable
from tracer.replay.scripted import ScriptPlayer
from tracer.replay.served import Served
from tracer.replay.sockets.peers import CaptureSocket
from tracer.replay.sockets.player import SocketReplay
from tracer.replay.sockets.script import Script
from tracer.replay.stepper import Decision, Pause, Stepper, Stops
from tracer.replay.tally import Tally, tally
from tracer.replay.tools import ToolPlayer
from tracer.replay.trial import Note, Trial
from tracer.replay.turnstile import Turnstile

_REFUSED = "Its connection is refused, as it was under vcrpy"
_UNRECORDED = "a request that is not recorded"


@dataclass
class _Turn:
    """A turn holds a request, and what the recording has for it."""

    incoming: Step
    asked: Asked
    entry: Entry | None
    found: Adapted | Miss


@dataclass
class Paused[T]:
    """A paused request waits until `pause` is decided. Then `resume` says what it gets."""

    incoming: Step
    pause: Pause
    resume: Callable[[Decision], T]
    release: Callable[[], None]
    """This is called if the client goes away while the request waits."""


@dataclass(frozen=True)
class Hooks:
    """A player reaches its session through these."""

    stepper: Stepper | None = None
    keep: Callable[[Served], None] | None = None
    capture_socket: CaptureSocket | None = None
    advice: Callable[[Step | None], str | None] = lambda outside: None
    """Each miss ends with what this gives. It is told the call, if that goes to an outside host."""
    rewrites: bool = False
    """The steps may be saved in the order in which they come, so faults count in that order."""
    note: Note | None = None
    """This makes the replay a trial run of `tracer learn`, and takes its notes."""
    two_sided: bool = False
    """The steps are those of both sides of a merge conflict."""


class Player:
    """A player plays a library once. It opens no connection, and goes live as its policy says."""

    def __init__(self, library: Library, redactor: Redactor, policy: Policy, hooks: Hooks) -> None:
        self.library, self.policy, self.tally = library, policy, Tally()
        self.options = options = policy.options
        self._redactor, self._hooks = redactor, hooks
        answers = (source.script for source in library.sources if source.script is not None)
        script = next(answers, None) if options.script is None else parsed(options.script)
        self.script = None if script is None else ScriptPlayer(script)
        live, rewriting = policy.goes_live(), hooks.rewrites
        for source in library.sources:
            if source.masks:
                redactor.masks.adopt(source.masks)
        self._matcher = Matcher(library, redactor, options)
        self._matcher.rereads = lambda: not self.live
        if live and rewriting and not options.expect_errors:
            self._matcher.passes_over = is_an_outage
        self._adapter = Adapter(self._matcher)
        self._explainer = Explainer(self._matcher)
        accepter = Accepter(self._matcher, self._explainer, hooks.two_sided)
        self._accepter = accepter if policy.rules.accepts else None
        parts = self._matcher, self._adapter, self._explainer
        self._trial = Trial(self._matcher, self._explainer, hooks.note) if hooks.note else None
        self.tools = ToolPlayer(*parts, self.tally, hooks.keep, self._trial)
        self._vectors, self.turnstile = Vectors(self._matcher), Turnstile(library.entries)
        self._last, self._live_from = -1, options.live_from
        numbered = enumerate(library.model_calls, 1)
        self._positions: dict[Entry | None, int] = {entry: number for number, entry in numbered}
        self._arrivals: dict[Entry, int] = {}
        self._counter = counter(1)
        self._faults = FaultPlan(options.fault)
        self._chosen: dict[tuple[int, int | None], Fault] = {}
        """These faults were chosen at a pause, by the order and the number of their step."""
        # Where nothing is recorded yet, the first miss says so better than these checks would.
        unrecorded_is_fine = live or self.script or not library.entries
        for number, faults in () if rewriting else self._faults.by_step.items():
            if number <= len(self._positions) or not unrecorded_is_fine:
                for fault in faults:
                    fault.check(self._step_number(number).step)
        if self._live_from and self._live_from - 1 > len(self._positions) and not live:
            self._step_number(self._live_from)

    def _step_number(self, number: int) -> Entry:
        if number > len(calls := self.library.model_calls):
            steps = count(len(calls), "step")
            raise TracerError(f"There is no step {number}: the source has {steps}.")
        return calls[number - 1]

    @property
    def is_forked(self) -> bool:
        """Say whether the steps before `live_from` have all been asked for."""
        before = self.library.model_calls[: self._live_from - 1] if self._live_from else None
        return before is not None and all(entry.requested for entry in before)

    @property
    def live(self) -> bool:
        return self.policy.goes_live(forked=self.is_forked)

    def unused(self) -> list[Entry]:
        left = (e for e in self.library.entries if e.is_expected and not e.requested)
        left = (entry for entry in left if not self.script or _is_a_tools(entry.step))
        return [
            entry for entry in left if not (self.options.live_tools and _is_a_tools(entry.step))
        ]

    def answer(self, incoming: Step, by_proxy: bool) -> Reply | GoLive | Paused[Reply | GoLive]:
        asked, hit = self._matcher.match(incoming, by_proxy)
        if not hit and (batch := self._vectors.gathered(asked)):
            found = Adapted(batch.step, None, "another batch or encoding", "")
            return self._reply(_Turn(incoming, asked, batch, found), Decision())
        if isinstance(problem := asked.step.call.problem, LimitError) and not self.live:
            return self.refuse(problem)
        if not (hit or by_proxy or self.live) and _is_a_visit(incoming):
            said = "This is Tracer's replay server. Use it as a base URL."
            return refusal(None, 404, said, "root")
        if not (hit or self.live) and is_cached(incoming.call.path):
            return refusal(None, 404, "The client had this cached when it was recorded.", "cached")
        if not (hit or self.live) and incoming.service and incoming.service.is_a_probe:
            tally(self.tally.troubles, f"The login {call_name(asked.step)} is not recorded")
            return refusal(None, 400, "This machine has no cloud credentials.", "no_login")
        if hit and hit.entry.live and not was_answered(hit.entry.step):
            hit.entry.used = True
            return self._go_live(incoming, asked, instead_of=hit.entry)
        forked = hit and self._live_from and self._positions.get(hit.entry, 0) >= self._live_from
        if forked or (hit is None and self.live):
            return self._go_live(incoming, asked)
        if hit and hit.entry.step.exchange.accepted and self.live and self._hooks.rewrites:
            hit.entry.used = True
            return self._go_live(incoming, asked)
        hit = self._trial.served(asked, hit, self._last) if self._trial else hit
        turn = _Turn(incoming, asked, *self._found(asked, hit))
        return self._stepped(turn)

    def answer_by_script(
        self, incoming: Step, by_proxy: bool
    ) -> Reply | GoLive | Paused[Reply | GoLive]:
        assert self.script
        if not by_proxy and _is_a_visit(incoming):
            return self.answer(incoming, by_proxy)
        asked = self._matcher.read(incoming, by_proxy)
        if isinstance(entry := self.script.entry_for(asked), Miss):
            return self.miss(asked.step, entry)
        turn = _Turn(incoming, asked, entry, Adapted(entry.step, None, None, "", scripted=True))
        return self._stepped(turn)

    def _found(self, asked: Asked, hit: Hit | None) -> tuple[Entry | None, Adapted | Miss]:
        if hit and (entry := hit.entry).step.exchange.accepted and self.options.exact:
            return None, Miss("accepted", str(entry), entry.source, entry.number)
        if hit:
            return hit.entry, self._adapter.adapt(asked, hit)
        if self.policy.migrates:
            return self._from_a_cassette(asked)
        reworded = self._accepter.find(asked) if self._accepter else None
        if isinstance(reworded, Hit):
            self.tally.reworded += 1
            return reworded.entry, self._adapter.adapt(asked, reworded, reworded=True)
        miss = self._vectors.narrowed(self._explainer.explain(asked, self._last), asked)
        if reworded and miss.places:
            miss = miss._replace(causes=(*miss.causes, f"It cannot be accepted: {reworded}"))
        return None, miss

    def _from_a_cassette(self, asked: Asked) -> tuple[Entry, Adapted]:
        stale = as_vcrpy_would(self.library, asked)
        if stale.order < len(self.library.entries):
            miss = self._explainer.contrast(stale, asked)
        else:
            miss = Miss("unrecorded", call_name(asked.step), "its cassette", causes=(_REFUSED,))
        self.tally.reworded += 1
        tally(self.tally.stale, miss)
        return stale, self._adapter.adapt(asked, Hit(stale, stale.key, stale.key), reworded=True)

    def holds(self, upload: Step, by_proxy: bool) -> bool:
        """Say whether a replay has the answer to this very upload, as an imported file may."""
        if self.live or not any(
            entry.step.service is upload.service for entry in self.library.entries
        ):
            return False
        return self._matcher.match(upload, by_proxy)[1] is not None

    def knows_login(self, login: Step) -> bool:
        """Say whether the recording has a login that went as this one did, with the same keys."""
        hits = self._matcher.candidates(self._matcher.read(login, by_proxy=True))
        return any(form_of(hit.entry.step) == form_of(login) for hit in hits)

    def refuse(self, problem: FormatError) -> Reply:
        self.tally.miss(Miss("refused", str(problem)))
        return unreadable(problem)

    def miss(self, step: Step, miss: Miss) -> Reply:
        return missed(step.codec, self.tally.miss(miss, step))

    def _go_live(
        self, incoming: Step, asked: Asked, instead_of: Entry | None = None
    ) -> Reply | GoLive:
        originals = self._adapter.originals
        unmask = partial(self.library.tolerance.edits, originals.get) if originals else None
        if isinstance(decision := go_live(incoming, self._matcher.history, unmask), Miss):
            return self.miss(incoming, decision)
        self.tally.live += 1
        if asked.request and not incoming.exchange.inside_tool:
            number = self._arrivals[instead_of] if instead_of else next(self._counter)
            if (self._hooks.rewrites or number > len(self._positions)) and self._faults.due(number):
                decision.fail = partial(self._fail_live, incoming, asked, number)
        return decision

    def _fail_live(self, incoming: Step, asked: Asked, number: int, answered: Step) -> Reply | None:
        """Record a live step and only then make it fail, just as it will in a replay."""
        entry = self.library.add_live(asked, answered, number)
        self._arrivals[entry] = number
        if was_answered(answered):
            found = self._adapter.adapt(asked, Hit(entry, entry.key, asked.key))
            return self._reply(_Turn(incoming, asked, entry, found), Decision())
        # The client has had its failure already.
        if fault := self._faults.due(number):
            fault.times -= 1
        return None

    def superseded(self) -> set[str]:
        """Return the uids of live exchanges that stood in for a fault and were asked for again."""
        failed = (e for e in self._arrivals if e.live and e.used and not was_answered(e.step))
        return {entry.step.exchange.uid for entry in failed}

    def _stepped(self, turn: _Turn) -> Reply | Paused[Reply | GoLive]:
        """Pause or reply. A fault that was chosen to strike again does so without a pause."""
        chosen = self._chosen.get((turn.entry.order, turn.entry.number)) if turn.entry else None
        if chosen and chosen.times:
            return self._reply(turn, Decision(fault=chosen))
        return self._paused(turn) or self._reply(turn, Decision())

    def _stops(self) -> Stops:
        if self.script:
            return Stops(self.script.steps, self.script.tools_to_come())
        left = (e.step.response for e in self.library.entries if self.options.repeat or not e.used)
        tools = {call.name for response in left if response for call in response.tool_calls}
        return Stops(len(self._positions), tools)

    def _paused(self, turn: _Turn) -> Paused[Reply | GoLive] | None:
        stepper, asked, entry = self._hooks.stepper, turn.asked, turn.entry
        if not (stepper and asked.request):
            return None
        key, history, host = asked.key.digest, asked.request.messages, host_of(turn.incoming)
        if isinstance(turn.found, Adapted):
            step = with_response_of(asked.step, turn.found.step)
            number = entry.number if entry and self.script else self._positions.get(entry)
            pause = Pause(str(entry), number, history, step, self._stops, None, key, host)
            pause.planned = self._fault_for(entry)
        else:
            pause = Pause(
                _UNRECORDED, None, history, asked.step, self._stops, turn.found, key, host
            )
        if (waiting := stepper.arrive(pause)) is None:
            return None

        def reserve(used: bool) -> None:
            if entry:
                entry.used = used

        def resume(decision: Decision) -> Reply | GoLive:
            stepper.leave(waiting)
            reserve(False)
            if decision.live:
                self._live_from = 1
                return self._go_live(turn.incoming, asked)
            if entry and decision.fault:
                self._chosen[entry.order, entry.number] = decision.fault
            return self._reply(turn, decision)

        def release() -> None:
            stepper.abandon(waiting)
            reserve(False)

        reserve(True)
        return Paused(turn.incoming, waiting, resume, release)

    def _fault_for(self, entry: Entry | None) -> Fault | None:
        if not (entry and entry.number):
            return None
        if entry not in self._arrivals:
            self._arrivals[entry] = next(self._counter)
        by_arrival = (self._hooks.rewrites and not self.script) or entry.live
        position = self._positions.get(entry, entry.number)  # A gathered batch has none.
        return self._faults.due(self._arrivals[entry] if by_arrival else position)

    def _reply(self, turn: _Turn, decision: Decision) -> Reply:
        asked, entry, found = turn.asked, turn.entry, turn.found
        if decision.edited:
            sound, how = decision.edited, "edited"
        elif isinstance(found, Adapted):
            sound, how = found.step, "live" if entry and entry.live else found.how
            self.tally.accepted += found.accepted
            self.tally.masked += found.is_masked
            for change in found.changes():
                self.tally.note(f"{entry}: {change}")
        else:
            outside = asked.step if asked.step.is_outside and asked.address.by_proxy else None
            return self.miss(asked.step, found._replace(advice=self._hooks.advice(outside)))
        step, planned = sound, self._fault_for(entry)
        if fault := decision.fault or planned:
            try:
                fault.check(sound)
            except TracerError as error:
                return self.refuse(FormatError(f"{entry}: {error}".rstrip(".")))
            fault.times -= 1
            step = fault.inject(sound)
            self.tally.note(f"{entry}: injected the fault {fault.kind}")
        reply = recorded_reply(step, None if how == "live" else self.options.speed)
        reply.headers.append((MARK, how))
        if entry and not (self.options.speed or self._hooks.stepper or reply.failure):
            reply.turn = self.turnstile.turn_of(entry)
        if entry and not reply.turn:
            self.turnstile.note_sent(entry)
        if isinstance(found, Adapted) and found.dropped:
            reply.headers.append(("x-tracer-dropped", ascii(found.dropped)[1:-1][:300]))
        self.tally.served += how != "live"
        # A turn that failed is asked again, so a conversation must not hold it yet.
        remember = partial(self._matcher.history.add, asked.request, step)
        if how != "live" and not (fault and asked.request and asked.request.conversation_id):
            remember()
        socket = self._socket(turn, entry) if entry and entry.step.is_socket else None
        reply.socket = socket
        if self._hooks.keep:
            self._hooks.keep(
                Served(turn.incoming, step, sound, entry, how, socket, self.turnstile.sent_at)
            )
        return self._use(entry, reply, fault, remember) if entry else reply

    def _socket(self, turn: _Turn, entry: Entry) -> SocketReplay:
        alike = [hit.entry for hit in self._matcher.candidates(turn.asked)]
        script = Script(entry, alike, self._matcher, Redaction(self._redactor))
        capturing = self._hooks.capture_socket if self.live else None
        return SocketReplay(turn.incoming, script, self.tally, self._hooks.advice(None), capturing)

    def _use(
        self, entry: Entry, reply: Reply, fault: Fault | None, remember: Callable[[], None]
    ) -> Reply:
        entry.requested, entry.used, self._last = True, fault is None, entry.order
        if not (entry.request or entry.step.is_read):
            self._matcher.written[entry.address.host] = entry.order
        if isinstance(reply.socket, SocketReplay):
            reply.socket.script.note_progress()
        if fault and fault.kind == "stall":
            # A client that gives up waiting will ask again, and must find the answer still there.
            def delivered() -> None:
                entry.used = True
                if not entry.live:
                    remember()

            return reply.after(fault.amount, delivered)
        return reply


def _is_a_tools(step: Step) -> bool:
    return step.is_tool or step.is_outside


def _is_a_visit(incoming: Step) -> bool:
    """Say whether a request comes from a browser or a health check, and so is no miss."""
    return incoming.call.method in ("GET", "HEAD") and incoming.call.path in ("", "/favicon.ico")
