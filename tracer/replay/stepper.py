"""A stepper stops before each answer. The prompt, page and control API decide through it."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import count
from typing import Literal, NamedTuple

from pydantic import Field

from tracer.errors import TracerError
from tracer.matching.misses import Miss
from tracer.matching.text_diff import shorten
from tracer.model.messages import Message, Typed, since_last_answer
from tracer.protocols.edits.answer import Answer, answer_of, with_answer
from tracer.protocols.steps.step import Step
from tracer.replay.faults import Fault

_REMEMBERED = 50


class Command(Typed):
    action: Literal["next", "continue", "until", "edit", "fault", "live"]
    id: int | None = None
    """The id names the pause that is meant. Without it, the one that has waited longest is."""
    step: int | None = Field(default=None, ge=1)
    tool: str | None = None
    answer: Answer | None = None
    fault: str | None = None

    def __str__(self) -> str:
        detail = {"until": self.step or self.tool, "fault": self.fault}.get(self.action)
        return f"{self.action} {detail}" if detail else self.action


@dataclass
class Decision:
    """A decision says what a paused request gets. An empty one leaves the outcome as it was."""

    edited: Step | None = None
    fault: Fault | None = None
    live: bool = False


class Stops(NamedTuple):
    """These are the places that `until` can still run to."""

    last_step: int
    tools: set[str]


@dataclass(eq=False)
class Pause:
    title: str
    number: int | None
    history: list[Message]
    step: Step
    """The step holds the request, with the answer that is about to be served if there is one."""
    stops: Callable[[], Stops]
    miss: Miss | None = None
    key: bytes = b""
    """A retry of the request has the same key, and is recognised by it."""
    host: str = ""
    """The request would go live at this host, which need not be where it was recorded."""
    planned: Fault | None = None
    """This fault was asked for beforehand, and strikes when the answer is served."""
    id: int = 0
    """The id counts the pauses of a replay from 1."""
    abandoned: bool = False
    """The client has hung up. The decision is kept for its retry."""
    has_status: bool = False
    """The client has been sent status 200, to keep it waiting."""
    decision: Future[Decision] = field(default_factory=Future)
    mutex: threading.Lock = field(default_factory=threading.Lock)
    """This keeps a decision and the status 200 from crossing."""

    @property
    def answer(self) -> Answer:
        return Answer(text="") if self.miss else answer_of(self.step)

    @property
    def added(self) -> list[Message]:
        return since_last_answer(self.history)

    @property
    def called(self) -> set[str]:
        return {call.name for call in self.answer.tool_calls or ()}

    def claim_status(self) -> bool:
        """Say whether status 200 may go out before the decision, and if so take it as sent."""
        is_an_error = (self.step.exchange.http_status or 0) >= 400
        will_fail = is_an_error or (self.planned and self.planned.changes_status(self.step))
        with self.mutex:
            self.has_status = not (will_fail or self.decision.done())
        return self.has_status


class Stepper:
    """A stepper holds the waiting requests. Any thread may decide, and a pause is decided once."""

    def __init__(self) -> None:
        self.revision = 1
        """The revision grows whenever `waiting` or `decided` would show something else."""
        self._arrived = threading.Event()
        self._pauses: list[Pause] = []
        self._decided: deque[tuple[int, str, str]] = deque(maxlen=_REMEMBERED)
        self._ids = count(1)
        self._stops_at: Callable[[Pause], bool] = lambda pause: True
        self._mutex = threading.RLock()

    @property
    def waiting(self) -> list[Pause]:
        """Return the pauses that nobody has decided, oldest first."""
        with self._mutex:
            return [pause for pause in self._pauses if not pause.decision.done()]

    @property
    def decided(self) -> list[tuple[int, str, str]]:
        """Return the id, the title and the command of the last few pauses, newest first."""
        with self._mutex:
            return list(self._decided)

    def find(self, id: int | None) -> Pause:
        if found := next((pause for pause in self.waiting if id in (None, pause.id)), None):
            return found
        what = "No request is" if id is None else f"Request {id} is not"
        raise TracerError(f"{what} waiting.")

    def wait(self) -> Pause:
        """Wait for the next undecided pause. Only the one thread that prompts may call this."""
        while not (waiting := self.waiting):
            self._arrived.wait()
            self._arrived.clear()
        return waiting[0]

    def arrive(self, pause: Pause) -> Pause | None:
        """Return the pause that a request waits in, if any. A retry finds its first attempt's."""
        with self._mutex:
            left = (p for p in self._pauses if p.abandoned and p.number == pause.number)
            if first := next((p for p in left if p.key == pause.key), None):
                pause, first.abandoned = first, False
            elif self._stops_at(pause):
                pause.id, self._stops_at = next(self._ids), lambda pause: True
                self._pauses.append(pause)
            else:
                return None
            self.revision += 1
        self._arrived.set()
        return pause

    def abandon(self, pause: Pause) -> None:
        with self._mutex:
            pause.abandoned, pause.has_status = True, False
            self.revision += 1

    def leave(self, pause: Pause) -> None:
        with self._mutex:
            self._pauses.remove(pause)

    def decide(self, command: Command) -> None:
        with self._mutex:
            pause = self.find(command.id)
            if command.action == "until":
                _check_stop(command, pause, self.waiting)
            with pause.mutex:
                decision = _decision(command, pause)
                self._stops_at = _next_stop(command)
                self._settle(pause, decision, command)
            for other in self.waiting:
                if not self._stops_at(other):
                    self._settle(other, Decision(live=decision.live), command)

    def _settle(self, pause: Pause, decision: Decision, command: Command) -> None:
        pause.decision.set_result(decision)
        self._decided.appendleft((pause.id, pause.title, str(command)))
        self.revision += 1


def _decision(command: Command, pause: Pause) -> Decision:
    match command:
        case Command(action="edit", answer=Answer() as answer):
            return Decision(edited=with_answer(pause.step, answer, pause.step.exchange.uid))
        case Command(action="fault", fault=str(text)):
            if pause.miss:
                raise TracerError("A fault needs a recorded answer, and this request has none.")
            fault = Fault.parse(text)
            fault.check(pause.step)
            if pause.has_status and fault.changes_status(pause.step):
                raise TracerError(
                    "It is too late for a status: this client was sent 200, to keep it waiting. "
                    "Choose disconnect:0 and fail its retry, or start the replay with --fault."
                )
            return Decision(fault=fault)
        case Command(action="edit"):
            raise TracerError("`edit` needs an answer.")
        case Command(action="fault"):
            raise TracerError("`fault` needs a fault.")
    return Decision(live=command.action == "live")


def _check_stop(command: Command, pause: Pause, waiting: list[Pause]) -> None:
    """Refuse a stop that will never come, since the replay would run to its end."""
    if command.step is None and not command.tool:
        raise TracerError("`until` needs a step or a tool.")
    last_step, tools = pause.stops()
    tools = tools.union(*(other.called for other in waiting if other is not pause))
    if command.step and command.step > last_step:
        raise TracerError(f"There is no step {command.step}. The last is {last_step}.")
    if command.tool and command.tool not in tools:
        nearest = ", ".join(get_close_matches(command.tool, tools, 3, 0))
        hint = f"The nearest: {nearest}." if nearest else "None calls any tool."
        raise TracerError(f"No later answer calls {shorten(command.tool, 100)!r}. {hint}")


def _next_stop(command: Command) -> Callable[[Pause], bool]:
    if command.action in ("continue", "live"):
        return lambda pause: False
    if command.action != "until":
        return lambda pause: True
    step, tool = command.step, command.tool
    return lambda p: bool(p.miss or (step and (p.number or 0) >= step) or tool in p.called)
