"""A whole run becomes one stream of events, from which a consumer can draw it unaided."""

from collections.abc import Iterator
from typing import Literal

from tracer.model.events import BaseEvent, Event
from tracer.model.fold import to_events
from tracer.model.messages import Choice, Error, Message, Response, Status
from tracer.model.runs import Run


class RunStart(BaseEvent):
    type: Literal["run_start"] = "run_start"
    run_id: str
    thread_id: str
    parent_run_id: str | None = None
    input: list[Message]


class ToolOutcome(BaseEvent):
    type: Literal["tool_result"] = "tool_result"
    call_id: str
    result: str
    is_error: bool = False


class RunEnd(BaseEvent):
    type: Literal["run_end"] = "run_end"
    status: Status
    error: str | None = None


def run_events(run: Run) -> Iterator[Event | RunStart | ToolOutcome | RunEnd]:
    """Yield a run's events. Each step opens with a `Metadata` of its id. Call ids are unique."""
    parent, asked = run.parent_run_id, run.steps[0].added
    yield RunStart(run_id=run.id, thread_id=run.thread_id, parent_run_id=parent, input=asked)
    seen: set[str | None] = {None, ""}
    for step in run.steps:
        ids = []
        for position, use in enumerate(step.tool_calls):
            ids.append(f"{step.id}-call-{position}" if use.call.id in seen else use.call.id or "")
            seen.add(use.call.id)
        unused, said = iter(ids), step.answer.parts
        parts = [
            part.replace(id=next(unused)) if part.type == "tool_call" else part for part in said
        ]
        choice = Choice(message=Message(parts=parts), finish_reason=step.finish_reason)
        error = Error(message=step.error) if step.error else None
        answer = Response(id=step.id, model=step.model, choices=[choice], usage=step.usage)
        yield from to_events(answer.replace(error=error, status=step.status))
        for call_id, use in zip(ids, step.tool_calls, strict=True):
            if use.result is not None:
                yield ToolOutcome(call_id=call_id, result=use.result, is_error=use.is_error)
    yield RunEnd(status=run.steps[-1].status, error=run.steps[-1].error)
