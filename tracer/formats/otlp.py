"""Runs as OpenTelemetry spans, under the GenAI conventions. This needs the `otlp` extra."""

import base64
from collections.abc import Sequence
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

from tracer.errors import TracerError
from tracer.model import jsonio
from tracer.model.jsonio import Json, JsonObject
from tracer.model.messages import Message, Part, Reasoning, Text, ToolCall, ToolResult
from tracer.model.runs import Feedback, Run, RunStep

try:
    from google.protobuf.json_format import MessageToDict
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
except ImportError:
    raise TracerError(
        "The otlp format needs an extra. Install Tracer again, from 'PATH/TO/tracer[otlp]'."
    ) from None

_BATCH = 200
_PROVIDER_NAMES = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "vertex": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}


def _nanoseconds(stamp: str, later_ms: float | None = None) -> int:
    return round((datetime.fromisoformat(stamp).timestamp() * 1000 + (later_ms or 0)) * 1000) * 1000


def _part(part: Part) -> JsonObject:
    match part:
        case Text() | Reasoning():
            return {"type": part.type, "content": part.text}
        case ToolCall():
            arguments = part.arguments if part.args is None else part.args
            return {"type": "tool_call", "id": part.id, "name": part.name, "arguments": arguments}
        case ToolResult():
            return {"type": "tool_call_response", "id": part.call_id, "response": part.text}
    return {"type": part.kind}


def _messages(messages: list[Message], **more: Any) -> str:
    return jsonio.dumps(
        [{"role": m.role, "parts": [*map(_part, m.parts)], **more} for m in messages]
    )


def _step_attributes(step: RunStep) -> JsonObject:
    """The input is what the step added, since its whole history would grow with the square."""
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": _PROVIDER_NAMES.get(step.provider or "", step.provider),
        "gen_ai.request.model": step.model,
        "gen_ai.response.model": step.model,
        "gen_ai.response.finish_reasons": step.finish_reason and [step.finish_reason],
        "gen_ai.usage.input_tokens": step.usage.input_tokens,
        "gen_ai.usage.output_tokens": step.usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": step.usage.cache_read_tokens,
        "gen_ai.usage.cache_creation.input_tokens": step.usage.cache_write_tokens,
        "gen_ai.input.messages": _messages(step.added),
        "gen_ai.output.messages": _messages(
            step.answers, finish_reason=step.finish_reason or step.status
        ),
        "tracer.exchange": step.id,
        "tracer.cost": step.cost,
    }


class _Builder:
    def __init__(self, runs: list[Run]) -> None:
        self.finished = InMemorySpanExporter()
        provider = TracerProvider(resource=Resource.create({"service.name": "tracer"}))
        provider.add_span_processor(SimpleSpanProcessor(self.finished))
        self._tracer = provider.get_tracer("tracer")
        self._left = {run.id: run for run in runs}
        while self._left:
            self._run(next(iter(self._left)), None)

    def _span(
        self,
        name: str,
        parent: trace.Span | None,
        times: tuple[int, int],
        attributes: JsonObject,
        error: str | None,
        feedback: Sequence[Feedback] = (),
    ) -> trace.Span:
        clean = {
            key: value.encode("utf-8", "replace").decode() if isinstance(value, str) else value
            for key, value in (attributes | {"error.type": error and "_OTHER"}).items()
            if value is not None
        }
        kind = trace.SpanKind.CLIENT if name.startswith("chat") else trace.SpanKind.INTERNAL
        context = trace.set_span_in_context(parent or trace.INVALID_SPAN)
        span = self._tracer.start_span(name, context, kind, clean, start_time=times[0])
        if error:
            span.set_status(trace.StatusCode.ERROR, error)
        for given in feedback:
            verdict = {
                "name": "feedback",
                "score.label": given.rating,
                "explanation": given.note or "",
            }
            span.add_event(
                "gen_ai.evaluation.result",
                {f"gen_ai.evaluation.{k}": v for k, v in verdict.items()},
                times[1],
            )
        span.end(times[1])
        return span

    def _run(self, run_id: str, parent: trace.Span | None) -> None:
        if (run := self._left.pop(run_id, None)) is None:
            return
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": run.session,
            "gen_ai.conversation.id": run.thread_id,
            "tracer.run": run.id,
        }
        times = _nanoseconds(run.started_at), _nanoseconds(run.started_at, run.duration_ms)
        failure = None if run.status == "complete" else run.status
        agent = self._span(
            f"invoke_agent {run.session}", parent, times, attributes, failure, run.feedback
        )
        for step in run.steps:
            start = _nanoseconds(step.started_at)
            end = _nanoseconds(step.started_at, step.duration_ms)
            self._span(
                f"chat {step.model or ''}".strip(),
                agent,
                (start, end),
                _step_attributes(step),
                step.error,
                step.feedback,
            )
            for use in step.tool_calls:
                used = {
                    "gen_ai.operation.name": "execute_tool",
                    "gen_ai.tool.name": use.name,
                    "gen_ai.tool.call.id": use.call.id,
                    "gen_ai.tool.call.arguments": use.call.arguments,
                    "gen_ai.tool.call.result": use.result,
                }
                times = end, end + round((use.duration_ms or 0) * 1e6)
                tool = self._span(
                    f"execute_tool {use.name}",
                    agent,
                    times,
                    used,
                    (use.error or "The tool failed.") if use.is_error else None,
                )
                for sub_run in use.sub_runs:
                    self._run(sub_run, tool)


def _spans(runs: list[Run]) -> Sequence[ReadableSpan]:
    return _Builder(runs).finished.get_finished_spans()


def _with_hex_ids(value: Json) -> Json:
    """OTLP's JSON differs from protobuf's in this alone."""
    if isinstance(value, dict):
        ids = ("traceId", "spanId", "parentSpanId")
        return {
            k: base64.b64decode(v).hex() if k in ids else _with_hex_ids(v) for k, v in value.items()
        }
    return [_with_hex_ids(item) for item in value] if isinstance(value, list) else value


def to_bytes(runs: list[Run]) -> bytes:
    request = MessageToDict(encode_spans(_spans(runs)), use_integers_for_enums=True)
    return jsonio.dump_bytes(_with_hex_ids(request)) + b"\n"


def send(runs: list[Run], endpoint: str) -> int:
    """Gives the number of spans sent."""
    url = endpoint if urlsplit(endpoint).path else f"{endpoint}/v1/traces"
    exporter, spans = OTLPSpanExporter(url), _spans(runs)
    for start in range(0, len(spans), _BATCH):
        if exporter.export(spans[start : start + _BATCH]) != SpanExportResult.SUCCESS:
            raise TracerError(f"{url} took {start} of {len(spans)} spans, and then no more.")
    return len(spans)
