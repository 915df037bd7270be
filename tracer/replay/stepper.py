"""Stopping before each answer. The prompt and the control API both decide through this."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Literal

from pydantic import Field

from tracer.errors import TracerError
from tracer.model.messages import Message, Typed
from tracer.protocols.decoding.step import Step
from tracer.protocols.writing.answer import Answer, answer_of, with_answer
from tracer.replay.faults import Fault


class Command(Typed):
    action: Literal["next", "continue", "until", "edit", "fault", "live"]
    step: int | None = Field(default=None, ge=1)
    tool: str | None = None
    answer: Answer | None = None
    fault: str | None = None


@dataclass
class Decision:
    """With none of these, the request gets what it would have got."""

    edited: Step | None = None
    fault: Fault | None = None
    live: bool = False


@dataclass(eq=False)
class Pause:
    title: str
    number: int | None
    history: list[Message]
    step: Step
    """The request, with the answer that is about to be served if there is one."""
    miss: str | None = None
    decision: Future[Decision] = field(default_factory=Future)

    @property
    def answer(self) -> Answer:
        return Answer(text="") if self.miss else answer_of(self.step)

    @property
    def added(self) -> list[Message]:
        """What the request holds after its last answer."""
        new = takewhile(lambda message: message.role != "assistant", reversed(self.history))
        return [*new][::-1]

    def calls(self, tool: str) -> bool:
        return any(call.name == tool for call in self.answer.tool_calls or ())


class Stepper:
    """Holds the requests that wait. Any thread may decide, and each pause is decided once."""

    def __init__(self) -> None:
        self._arrived = threading.Event()
        self._pauses: dict[bytes, Pause] = {}
        self._stops_at: Callable[[Pause], bool] = lambda pause: True
        self._mutex = threading.Lock()

    @property
    def current(self) -> Pause | None:
        return next((p for p in list(self._pauses.values()) if not p.decision.done()), None)

    def wait(self) -> Pause:
        """For the one thread that prompts: the next pause that nobody has decided."""
        while (pause := self.current) is None:
            self._arrived.wait()
            self._arrived.clear()
        return pause

    def arrive(self, key: bytes, pause: Pause) -> Pause | None:
        """The pause that a request waits in, if any. A retry finds its first attempt's."""
        with self._mutex:
            if key not in self._pauses and self._stops_at(pause):
                self._pauses[key], self._stops_at = pause, lambda pause: True
            found = self._pauses.get(key)
        if found:
            self._arrived.set()
        return found

    def leave(self, key: bytes) -> None:
        self._pauses.pop(key, None)

    def decide(self, command: Command, pause: Pause | None = None) -> None:
        with self._mutex:
            pause = pause or self.current
            if pause is None or pause.decision.done():
                raise TracerError("No request is waiting.")
            decision = _decision(command, pause)
            self._stops_at = _next_stop(command)
            pause.decision.set_result(decision)
            for other in list(self._pauses.values()):
                if not (other.decision.done() or self._stops_at(other)):
                    other.decision.set_result(Decision(live=decision.live))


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
