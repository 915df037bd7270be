"""A fault is a failure that is injected at a chosen step, in the protocol's own shape."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from http import HTTPStatus

from tracer.errors import TracerError
from tracer.model.jsonio import dump_bytes
from tracer.model.messages import Error
from tracer.options import FAULT_KINDS, TOOL_FAULTS
from tracer.protocols.edits.responses import answered_with, error_frames
from tracer.protocols.steps.step import Step

_KIND = re.compile(
    r"(?:(?P<plain>[45]\d\d|overload|bad-args)|(?P<kind>disconnect|error|stall):(?P<amount>\d{1,9}(?:\.\d+)?))"
    r"(?::(?P<times>[1-9]\d{0,8}))?"
)

_OF_A_TOOL = re.compile(
    r"tool:(?P<name>.+?):(?:error|stall:(?P<seconds>\d{1,9}(?:\.\d+)?))(?::(?P<times>[1-9]\d{0,8}))?"
)


@dataclass
class Fault:
    kind: str
    amount: float = 0
    times: int = 1

    @classmethod
    def parse(cls, text: str) -> "Fault":
        if not (match := _KIND.fullmatch(text.strip())):
            raise TracerError(f"{text!r} is not a fault. A fault is {FAULT_KINDS}.")
        kind, amount = match["plain"] or match["kind"], float(match["amount"] or 0)
        return cls(kind, amount, int(match["times"] or 1))

    def check(self, step: Step) -> None:
        if self.kind in ("bad-args", "error") and not (step.codec and step.codec.encodes):
            raise TracerError(f"The fault {self.kind} needs a protocol that Tracer can write.")
        if self.kind == "bad-args" and not (step.response and step.response.tool_calls):
            raise TracerError("The fault bad-args needs a step that calls a tool.")

    def changes_status(self, step: Step) -> bool:
        in_the_body = self.kind == "error" and step.streamed
        return not (in_the_body or self.kind in ("stall", "bad-args", "disconnect"))

    def inject(self, step: Step) -> Step:
        """Return `step`, failing in this way. A stall changes no bytes and is left to the reply."""
        if self.kind == "stall":
            return step
        if self.kind == "bad-args":
            return _with_bad_arguments(step)
        if not self.changes_status(step):
            return self._cut(step)
        assert step.codec
        usual = {"overload": step.codec.overloaded_status, "error": 500}
        status = usual.get(self.kind) or int(self.kind)
        phrase = next((known.phrase for known in HTTPStatus if known == status), "Overloaded")
        body = step.codec.encode_error(status, Error(message=f"{phrase} (injected by Tracer)"))
        return step.replace(
            http_status=status,
            response_headers=[("content-type", "application/json")],
            response_body=dump_bytes(body),
            chunks=[],
            duration_ms=None,
            ending="closed",
        )

    def _cut(self, step: Step) -> Step:
        assert step.codec and step.request
        body, length, events = step.exchange.response_body, 0, 0
        for frame in step.frames[:-1]:
            if events >= self.amount or step.codec.is_last(frame):
                break
            length, events = length + len(frame.raw), events + bool(frame.data)
        if self.kind == "disconnect":
            sent = body[: length if step.streamed else len(body) // 2]
            return step.replace(response_body=sent, ending="broken", note="Injected by Tracer.")
        error = Error(message="The stream failed (injected by Tracer)")
        ending = b"".join(error_frames(step.codec, step.request, error, opening=not length))
        return step.replace(response_body=body[:length] + ending, ending="closed")


def _with_bad_arguments(step: Step) -> Step:
    assert step.response
    message = step.response.message
    broken = {
        id(c): c.replace(arguments=c.arguments.rstrip()[:-1] or "{") for c in message.tool_calls
    }
    message = message.replace(parts=[broken.get(id(part), part) for part in message.parts])
    choice = step.response.choice.replace(message=message)
    return answered_with(step, step.response.replace(choices=[choice]))


class FaultPlan:
    """A plan holds each fault that was asked for as STEP:KIND[:N] until it has struck N times."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.by_step: dict[int, list[Fault]] = {}
        self.by_tool: dict[str, list[Fault]] = {}
        for text in texts:
            if text.strip().startswith("tool:"):
                if not (match := _OF_A_TOOL.fullmatch(text.strip())):
                    raise TracerError(f"{text!r} is not {TOOL_FAULTS}.")
                kind = "error" if match["seconds"] is None else "stall"
                fault = Fault(kind, float(match["seconds"] or 0), int(match["times"] or 1))
                self.by_tool.setdefault(match["name"], []).append(fault)
                continue
            if not (match := re.fullmatch(r"([1-9]\d{0,8}):(.+)", text.strip())):
                raise TracerError(
                    f"{text!r} is not STEP:KIND, such as 2:429. KIND is {FAULT_KINDS}."
                )
            self.by_step.setdefault(int(match[1]), []).append(Fault.parse(match[2]))

    def due(self, number: int | None) -> Fault | None:
        return next((fault for fault in self.by_step.get(number or 0, ()) if fault.times), None)
