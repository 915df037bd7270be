"""Spans form a tree of a run, its model calls and tools, and its sub-agents under their tools."""

import hashlib
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Protocol

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from tracer.formats.otlp import attributes
from tracer.model.jsonio import Json, JsonObject
from tracer.model.runs import Feedback, Run
from tracer.protocols.parts.options import Asked


class Origin(Protocol):
    """An origin supplies what a run does not hold about itself."""

    def uid(self, ref: str) -> str:
        """Return a name for a step, run or thread that means the same on every machine."""

    def asked(self, step: str) -> Asked: ...


def _nanoseconds(stamp: str, later_ms: float | None = None) -> int:
    milliseconds = datetime.fromisoformat(stamp).timestamp() * 1000 + (later_ms or 0)
    return max(0, round(milliseconds * 1000) * 1000)


def _text(text: str) -> str:
    """Replace lone surrogates, which protobuf refuses."""
    return text.encode("utf-8", "replace").decode()


def _value(value: Json) -> AnyValue:
    match value:
        case list():
            return AnyValue(array_value=ArrayValue(values=map(_value, value)))
        case bool():
            return AnyValue(bool_value=value)
        case int():
            return AnyValue(int_value=value)
        case float():
            return AnyValue(double_value=value)
    return AnyValue(string_value=_text(value))


def key_values(values: JsonObject) -> list[KeyValue]:
    return [KeyValue(key=_text(k), value=_value(v)) for k, v in values.items() if v is not None]


def _event(given: Feedback, time: int) -> Span.Event:
    verdict = {"name": "feedback", "score.label": given.rating, "explanation": given.note or ""}
    values = key_values({f"gen_ai.evaluation.{k}": v for k, v in verdict.items()})
    return Span.Event(name="gen_ai.evaluation.result", time_unix_nano=time, attributes=values)


def _digest(name: str) -> bytes:
    return hashlib.sha256(name.encode()).digest()


def _span(
    name: str,
    uid: str,
    parent: Span | None,
    times: tuple[int, int],
    values: JsonObject,
    error: str | None,
    feedback: Sequence[Feedback] = (),
) -> Span:
    """Make a span whose ids follow from the record, so a receiver can tell one it already has."""
    trace_id = parent.trace_id if parent else _digest(uid)[:16]
    return Span(
        name=_text(name),
        trace_id=trace_id,
        span_id=_digest(trace_id.hex() + uid)[:8],
        parent_span_id=parent.span_id if parent else b"",
        kind=Span.SPAN_KIND_CLIENT if name.startswith("chat") else Span.SPAN_KIND_INTERNAL,
        start_time_unix_nano=times[0],
        end_time_unix_nano=times[1],
        attributes=key_values(values | {"error.type": "_OTHER" if error else None}),
        status=Status(code=Status.STATUS_CODE_ERROR, message=_text(error)) if error else None,
        events=[_event(given, times[1]) for given in feedback],
    )


def spans_of(runs: list[Run], origin: Origin, history: bool = False) -> Iterator[Span]:
    """Yield a trace's spans for each run. A sub-agent joins its caller's, if that is given too."""
    left = {run.id: run for run in runs}

    def tree(run_id: str, parent: Span | None) -> Iterator[Span]:
        if (run := left.pop(run_id, None)) is None:
            return
        # Each machine of a team has a t1.
        conversation = f"{run.thread_id}-{_digest(origin.uid(run.thread_id)).hex()[:12]}"
        agent = _span(
            f"invoke_agent {run.session}",
            f"run {origin.uid(run.id)}",
            parent,
            (_nanoseconds(run.started_at), _nanoseconds(run.started_at, run.duration_ms)),
            attributes.of_run(run, conversation),
            None if run.status in ("complete", "waiting") else run.status,
            run.feedback,
        )
        yield agent
        added = {step.id: step.added for step in run.steps}
        for step in run.steps:
            added[step.id] = step.added or added.get(step.retry_of or "", [])
            uid, end = origin.uid(step.id), _nanoseconds(step.started_at, step.duration_ms)
            name, times = f"chat {step.model or ''}".strip(), (_nanoseconds(step.started_at), end)
            values = attributes.of_step(step, added[step.id], origin.asked(step.id), history)
            yield _span(name, uid, agent, times, values, step.error, step.feedback)
            for number, use in enumerate(step.tool_calls):
                name, values = f"execute_tool {use.name}", attributes.of_tool(use)
                times = end, end + round((use.duration_ms or 0) * 1e6)
                error = (use.error or "The tool failed.") if use.is_error else None
                tool = _span(name, f"{uid} {number}", agent, times, values, error)
                yield tool
                for sub_run in use.sub_runs:
                    yield from tree(sub_run, tool)

    for run in sorted(runs, key=lambda run: run.parent_run_id in left):
        yield from tree(run.id, None)
