"""This module turns a run into AG-UI events, whose messages take the ids of the run's steps."""

from collections.abc import Iterator

from tracer.model.events import Metadata, PartDelta, PartEnd, PartStart
from tracer.model.jsonio import JsonObject, merge
from tracer.model.messages import Reasoning, Text, ToolCall, ToolResult
from tracer.model.run_events import RunEnd, RunStart, ToolOutcome, run_events
from tracer.model.runs import Run
from tracer.protocols.parts.common import words
from tracer.protocols.wire.frames import sse

type _Part = tuple[list[JsonObject], JsonObject, list[JsonObject]]
"""A part has events that open it, one that carries its deltas, and events that close it."""


def _of(kind: str, ids: JsonObject, **more: object) -> JsonObject:
    return {"type": kind, **ids, **more}


def _part(event: PartStart, step_id: str, first_text: bool) -> _Part | None:
    own = f"{step_id}-{event.index}"
    match event.part:
        case Text():
            ids = {"messageId": step_id if first_text else own}
            start, end = (
                _of("TEXT_MESSAGE_START", ids, role="assistant"),
                _of("TEXT_MESSAGE_END", ids),
            )
            return [start], _of("TEXT_MESSAGE_CONTENT", ids), [end]
        case Reasoning():
            ids = {"messageId": own}
            start = _of("REASONING_MESSAGE_START", ids, role="reasoning")
            ends = [_of("REASONING_MESSAGE_END", ids), _of("REASONING_END", ids)]
            return [_of("REASONING_START", ids), start], _of("REASONING_MESSAGE_CONTENT", ids), ends
        case ToolCall(id=str(call_id), name=name):
            ids = {"toolCallId": call_id}
            start = _of("TOOL_CALL_START", ids, toolCallName=name, parentMessageId=step_id)
            return [start], _of("TOOL_CALL_ARGS", ids), [_of("TOOL_CALL_END", ids)]
    return None


def _result(call_id: str, content: str) -> JsonObject:
    ids = {"messageId": f"{call_id}-result", "toolCallId": call_id}
    return {"type": "TOOL_CALL_RESULT", **ids, "content": content, "role": "tool"}


def events(
    run: Run, thread_id: str | None = None, run_id: str | None = None
) -> Iterator[JsonObject]:
    """Yield a run's AG-UI events, under the ids that a front end gave if it asked for the run."""
    ids = {"threadId": thread_id or run.thread_id, "runId": run_id or run.id}
    step_id, has_message, part = "", False, None
    waiting: set[str | None] = set()
    for event in run_events(run):
        match event:
            case RunStart():
                yield merge({"type": "RUN_STARTED", **ids}, {"parentRunId": event.parent_run_id})
                rated = {run.id: run.feedback} | {step.id: step.feedback for step in run.steps}
                for place, feedback in rated.items():
                    for given in feedback:
                        yield _of("CUSTOM", {}, name="feedback", value={"on": place, **dict(given)})
            case Metadata():
                step_id, has_message = event.id or "", False
            case PartStart(part=ToolResult(call_id=str(call_id)) as result) if call_id in waiting:
                # The provider ran this tool, and its answer goes on after the result.
                waiting.remove(call_id)
                part = None
                yield _result(call_id, result.text)
            case PartStart():
                if isinstance(event.part, ToolCall):
                    waiting.add(event.part.id)
                part = _part(event, step_id, not has_message)
                has_message = has_message or isinstance(event.part, Text | ToolCall)
                yield from part[0] if part else ()
            case PartDelta() if part:
                yield from ({**part[1], "delta": word} for word in words(event.text))
            case PartEnd() if part:
                yield from part[2]
            case ToolOutcome() if event.call_id in waiting:
                yield _result(event.call_id, event.result)
            case RunEnd(status="complete"):
                yield {"type": "RUN_FINISHED", **ids}
            case RunEnd():
                said = event.error or f"The run is {event.status}."
                yield _of("RUN_ERROR", {}, message=said, code=event.status)


def stream(run: Run, thread_id: str | None = None, run_id: str | None = None) -> list[bytes]:
    return [*map(sse, events(run, thread_id, run_id))]
