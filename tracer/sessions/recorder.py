"""A recorder sends a session's live calls on their way, and keeps what comes of them."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tracer.matching.misses import Miss
from tracer.matching.routes import call_name, host_of
from tracer.model.exchange import NOT_KEPT, STOPPED, TOO_LARGE, Ending
from tracer.policy import Policy
from tracer.protocols.steps.step import Step
from tracer.redaction.redactor import Redactor
from tracer.replay.live import GoLive, is_an_outage
from tracer.replay.reply import Reply
from tracer.replay.served import Served
from tracer.replay.sockets.peers import Hear
from tracer.replay.tally import Tally
from tracer.sessions.budget import Budget
from tracer.sessions.commons import Logins
from tracer.sessions.program import Program
from tracer.sessions.traffic import Traffic
from tracer.store.live.relay import Relay

if TYPE_CHECKING:
    from tracer.sessions.journal import Journal


@dataclass
class Onward:
    """This sends a request upstream. With no field set, the request is only passed on."""

    url: str | None = None
    """A request that came to the gateway is sent to this URL."""
    live: GoLive | None = None
    """This is set for a call that goes live in the middle of a replay."""
    capture: Relay | None = None
    on_close: Callable[[Relay], None] = lambda capture: None
    is_local: bool = False
    """The request goes to a server of the program's own, which may call a model in its turn."""
    carries: str | None = None
    """Such a server is told this id, so that its calls can name the session."""
    on_failure: Callable[[str], None] = lambda cause: None
    """This is told why the upstream gave no answer, if it gave none."""
    if_forbidden: str | None = None
    """If the upstream answers 403, the client is told this cause."""

    def close(self, ending: Ending, note: str | None = None) -> Reply | None:
        """End the exchange, and return the client's reply where a fault is due."""
        if self.capture is None:
            return None
        self.capture.finish(ending, note)
        self.on_close(self.capture)
        fail = self.live and self.live.fail
        return fail(self.capture.saved) if fail and self.capture.saved else None


@dataclass
class Recorder:
    """Calls go to the `journal`, and to the `traffic` if the session may need them again."""

    policy: Policy
    program: Program
    redactor: Redactor
    journal: "Journal | None"
    traffic: Traffic
    tally: Callable[[], Tally]
    open: set[Relay] = field(default_factory=set)
    _logins: Logins = field(default_factory=Logins)
    _budget: Budget = field(default_factory=lambda: Budget("this session"))

    @property
    def remembers(self) -> bool:
        return self.policy.writes or (self.policy.rules.keeps and self.program.reads_traffic)

    def refuses_a_step(self, step: Step) -> Miss | None:
        """Count a model call, however it will be answered, or say why there may be no more."""
        return self._budget.take_a_step(self.policy.options.max_steps) if _is_a_step(step) else None

    def refuses_to_pay(self, step: Step) -> Miss | None:
        """Count a model call that is about to go live, or say why it must not."""
        shared, limits = self.program.commons.budget, self.program.limits
        if step.is_read or step.is_poll:
            return None
        miss = self._budget.past_its_cost(self.policy.options.max_cost)
        miss = miss or shared.past_its_cost(limits.cost)
        return miss or (shared.take_a_step(limits.steps) if _is_a_step(step) else None)

    def onward(self, step: Step, live: GoLive | None = None, capped: bool = False) -> Onward:
        """Start a live call. Without `live`, no player has counted it."""
        if not self.policy.rules.keeps:
            return Onward()
        if live is None:
            self.tally().live += 1
        if self.remembers:
            self.traffic.arrive(step.exchange.uid)
        self.open.add(capture := Relay(step, self.redactor, self.keep, capped))
        if self.journal:
            self.journal.follow(capture)
        return Onward(None, live, capture, self.open.discard)

    def log_in(self, step: Step, is_recorded: Callable[[Step], bool]) -> Onward:
        """Start a login. One that `is_recorded` already is no reason to store or write anything."""

        def keep(login: Step) -> None:
            if login.exchange.ending != "closed" or is_an_outage(login):
                return
            if is_familiar := is_recorded(login):
                self.traffic.familiar.add(login.exchange.uid)
            self.keep(login, is_news=not is_familiar)
            if not self._logins.steps:
                self.program.commons.logins.append(self._logins)
            self._logins.steps[login.exchange.uid] = Step(login.exchange)
            self._logins.secrets |= capture.redaction.issued

        if self.remembers:
            self.traffic.arrive(step.exchange.uid)
        return Onward(capture=(capture := Relay(step, self.redactor, keep)))

    def take_on_logins_behind(self, step: Step) -> None:
        """Learn the secrets that a request has from another session, and keep their logins."""
        for logins in self.program.commons.logins_behind(step):
            for secret in list(logins.secrets):
                self.redactor.note_issued(secret)
            for login in list(logins.steps.values()) if self.policy.writes else ():
                self.traffic.adopt(login)

    @contextmanager
    def capturing(self, socket: Step) -> Iterator[Hear]:
        onward = self.onward(socket.replace(response_body=b""), GoLive())
        assert onward.capture
        onward.capture.begin(101, socket.exchange.response_headers)
        try:
            yield onward.capture.hear
        finally:
            onward.close("closed")

    def too_large(self, step: Step) -> str:
        advice = self.program.wording.to_ignore(host_of(step))
        name = self.redactor.text(call_name(step))
        return self.tally().miss(Miss("too_large", name, advice=advice), step)

    def keep(self, step: Step, is_news: bool = True) -> None:
        if step.exchange.ending != "open" and step.exchange.note == f"{NOT_KEPT}: {TOO_LARGE}.":
            self.too_large(step)
        if self.policy.options.max_cost is not None:
            self._budget.pay(step, self.redactor.settings.prices)
        if self.program.limits.cost is not None:
            self.program.commons.budget.pay(step, self.redactor.settings.prices)
        if self.journal and (is_news or self.journal.is_wanted):
            self.journal.save(step)
        if self.remembers:
            self.traffic.keep(step)

    def keep_served(self, served: Served) -> None:
        if self.journal:
            self.journal.save(self.redactor.redact(served.as_instant()))
        if self.remembers:
            self.traffic.arrive(served)

    def settle(self) -> None:
        """Give the calls that are just ending a moment. This blocks, so keep it off the loop."""
        for _ in range(100):
            if self.open:
                time.sleep(0.003)
        if self.journal:
            self.journal.flush()

    def break_off(self) -> None:
        while self.open:
            self.open.pop().finish("broken", STOPPED)


def _is_a_step(step: Step) -> bool:
    return bool(step.codec and step.codec.conversational and not step.is_poll)
