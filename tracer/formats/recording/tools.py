"""This module writes a tool's exchange as a recording has it, and reads it back."""

from collections.abc import Callable

from tracer.errors import FormatError
from tracer.formats import state
from tracer.formats.recording import delta, where
from tracer.formats.recording.shape import RecordedTool
from tracer.model.canonical import without
from tracer.model.exchange import Exchange, timestamp
from tracer.model.jsonio import Json, JsonObject
from tracer.model.tools import CALLING, OF_FUNCTION, STDIO, log_bytes, request_of, url_of
from tracer.protocols.steps.step import Step


def written(step: Step, after_step: int) -> JsonObject:
    tool, exchange = step.tool, step.exchange
    assert tool
    at = tool.log.index(tool.outcome) if tool.outcome else len(tool.log)
    named = ["name", *["arguments"] * isinstance(tool.params.get("arguments"), dict)]
    named = named if tool.name is not None else []
    head = {
        "recorded_at": timestamp(exchange.started_at),
        "server": tool.server,
        "method": None if tool.method == CALLING else tool.method,
        **{key: tool.params.get(key) for key in named},
        "params": without(tool.params, named) or None,
        "headers": dict(state.request_headers(exchange)) | where.as_headers(exchange) or None,
        "before": tool.log[:at] or None,
    }
    unanswered = exchange.ending == "closed" and exchange.http_status == 200 and not tool.log
    ending = "broken" if unanswered else exchange.ending
    tail = {
        "after": tool.log[at + 1 :] or None,
        "status": None if exchange.http_status == 200 else exchange.http_status,
        "ending": None if ending == "closed" else ending,
        "duration_ms": None if exchange.duration_ms is None else int(exchange.duration_ms),
    }
    before, after = ({k: v for k, v in part.items() if v is not None} for part in (head, tail))
    fields: JsonObject = delta.escape({"after_step": after_step, **before, **tool.outcome, **after})
    return fields


def read(tool: RecordedTool, clock: float, unescape: Callable[[Json], Json]) -> Exchange:
    if tool.method == CALLING and not tool.name:
        raise FormatError("it needs the `name` of a tool, or another `method`")
    if tool.server is None and tool.method != CALLING:
        raise FormatError("it needs a `server`")
    answered = "result" in tool.model_fields_set
    if answered and tool.error is not None:
        raise FormatError("it has both a `result` and an `error`")
    outcome: list[JsonObject] = [{"error": tool.error}] if tool.error else []
    outcome = [{"result": tool.result}] if answered else outcome
    if not (outcome or tool.before or tool.ending != "closed" or tool.status >= 300):
        raise FormatError("it needs a `result` or an `error`")
    server = tool.server or ""
    url = server if "://" in server else url_of(STDIO, server)
    url = url if server else url_of(OF_FUNCTION, tool.name or "")
    called = tool.model_dump(include={"name", "arguments"}, exclude_none=True)
    request = request_of(url, tool.method, unescape(called | tool.params))
    headers, surroundings = where.from_headers(tool.headers)
    return request.replace(
        started_at=tool.recorded_at.timestamp() if tool.recorded_at else clock,
        request_headers=headers,
        surroundings=surroundings,
        http_status=tool.status,
        response_body=log_bytes(unescape([*tool.before, *outcome, *tool.after])),
        ending="cancelled" if tool.ending == "open" else tool.ending,
        duration_ms=tool.duration_ms,
    )
