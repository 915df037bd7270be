"""The JSON Lines export gives scripts one JSON object for each exchange."""

from tracer.model.exchange import timestamp
from tracer.model.jsonio import JsonObject
from tracer.model.messages import Response
from tracer.model.tools import ToolExchange
from tracer.protocols.steps.step import Step


def describe(step: Step, place: JsonObject) -> JsonObject:
    """Return an exchange's JSON object. `place` holds what only the store knows, such as ids."""
    exchange, request, response = step.exchange, step.request, step.response or Response()
    error = step.error
    return {
        **place,
        "started_at": timestamp(exchange.started_at),
        "method": exchange.method,
        "url": exchange.url,
        "http_status": exchange.http_status,
        "provider": step.provider,
        "protocol": step.protocol,
        "streamed": step.streamed,
        "status": step.status,
        "model": step.model,
        "messages": [message.model_dump() for message in request.messages] if request else [],
        "tools": [tool.model_dump() for tool in request.tools] if request else [],
        "text": response.text,
        "reasoning": response.reasoning,
        "refusal": response.message.refusal,
        "tool_calls": [
            {"id": call.id, "name": call.name, "args": call.args, "arguments": call.arguments}
            for call in response.tool_calls
        ],
        "finish_reason": response.finish_reason,
        "raw_finish_reason": response.choice.raw_finish_reason,
        "usage": step.usage.model_dump(exclude={"extra"}),
        "error": error and error.model_dump(exclude={"extra"}),
        "problem": step.problem,
        "tool": step.tool and _tool(step.tool),
        "vectors": response.extra.get("vectors"),
        "first_token_ms": step.first_token_ms,
        "duration_ms": exchange.duration_ms,
    }


def _tool(tool: ToolExchange) -> JsonObject:
    head = {"server": tool.server, "method": tool.method, "name": tool.name}
    return {**head, "params": tool.params, "result": tool.outcome.get("result")}
