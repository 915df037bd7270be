"""A stepper stops before each answer. The prompt, page and control API decide through it."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import count, takewhile
from typing import Literal

from pydantic import Field

from tracer.errors import TracerError
from tracer.matching.misses import Miss
from tracer.model.messages import Message, Typed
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


@dataclass(eq=False)
class Pause:
    title: str
    number: int | None
    history: list[Message]
    step: Step
    """The step holds the request, with the answer that is about to be served if there is one."""
    miss: Miss | None = None
    key: bytes = b""
    """A retry of the request has the same key, and is recognised by it."""
    host: str = ""
    """The request would go live at this host, which need not be where it was recorded."""
    id: int = 0
    """The id counts the pauses of a replay from 1."""
    abandoned: bool = False
    """The client has hung up. The decision is kept for its retry."""
    decision: Future[Decision] = field(default_factory=Future)

    @property
    def answer(self) -> Answer:
        return Answer(text="") if self.miss else answer_of(self.step)

    @property
    def added(self) -> list[Message]:
        """Return the messages that the request holds after its last answer."""
        new = takewhile(lambda message: message.role != "assistant", reversed(self.history))
        return [*new][::-1]

    def calls(self, tool: str) -> bool:
        return any(call.name == tool for call in self.answer.tool_calls or ())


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
            pause.abandoned = True
            self.revision += 1

    def leave(self, pause: Pause) -> None:
        with self._mutex:
            self._pauses.remove(pause)

    def decide(self, command: Command) -> None:
        with self._mutex:
            pause = self.find(command.id)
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
            return Decision(fault=fault)
        case Command(action="until", step=None, tool=None):
            raise TracerError("`until` needs a step or a tool.")
        case Command(action="edit"):
            raise TracerError("`edit` needs an answer.")
        case Command(action="fault"):
            raise TracerError("`fault` needs a fault.")
    return Decision(live=command.action == "live")


def _next_stop(command: Command) -> Callable[[Pause], bool]:
    if command.action in ("continue", "live"):
        return lambda pause: False
    if command.action != "until":
        return lambda pause: True
    step, tool = command.step, command.tool
    return lambda p: bool(p.miss or (step and (p.number or 0) >= step) or (tool and p.calls(tool)))
