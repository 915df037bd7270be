"""A span's attributes describe its run, model call or tool.

`input.value` and `output.value` are OpenInference's names, which Phoenix shows in its lists.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from tracer.model import jsonio
from tracer.model.jsonio import JsonObject
from tracer.model.messages import (
    Media,
    Message,
    Part,
    Reasoning,
    Text,
    Tool,
    ToolCall,
    ToolResult,
)
from tracer.model.runs import Run, RunStep, ToolUse
from tracer.protocols.parts.common import split_system
from tracer.protocols.parts.options import Asked

_NUMBERS = {"max_tokens": int, "temperature": float, "top_p": float}
_PROVIDER_NAMES = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "vertex": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}


def _media(part: Media, inline: bool) -> JsonObject:
    about = {"modality": part.kind, "mime_type": part.media_type}
    if part.data:
        return {"type": "blob", "content": part.data, **about} if inline else {"type": part.kind}
    if part.url:
        return {"type": "uri", "uri": part.url, **about}
    return {"type": "file", "file_id": part.file_id or "", **about}


def _part(part: Part, role: str, inline: bool) -> JsonObject:
    match part:
        case Text() | Reasoning():
            return {"type": part.type, "content": part.text}
        case Media():
            return _media(part, inline)
        case ToolCall():
            called = {"id": part.id, "name": part.name}
            given = {"arguments": part.arguments if part.args is None else part.args}
            if part.provider_run:
                kind = "server_tool_call"
                return {"type": kind, **called, kind: {"type": part.name, **given}}
            return {"type": "tool_call", **called, **given}
        case ToolResult() if role == "assistant":
            kind = "server_tool_call_response"
            result = {"type": part.name or "tool", "response": part.text}
            return {"type": kind, "id": part.call_id, kind: result}
        case ToolResult():
            return {"type": "tool_call_response", "id": part.call_id, "response": part.text}
    return {"type": part.kind}


def _split(message: Message, inline: bool) -> Iterator[JsonObject]:
    """Yield each result as its own message, as Phoenix reads nothing else of one that holds it."""
    parts = [_part(part, message.role, inline) for part in message.parts]
    for is_result, some in groupby(parts, lambda part: part["type"] == "tool_call_response"):
        if is_result:
            yield from ({"role": "tool", "parts": [part]} for part in some)
        else:
            yield {"role": message.role, "parts": list(some)}
    if not parts:
        yield {"role": message.role, "parts": []}


def _messages(messages: list[Message], inline: bool = False, **more: Any) -> str:
    return jsonio.dumps([each | more for message in messages for each in _split(message, inline)])


def _answers(step: RunStep, inline: bool = False) -> str:
    return _messages(step.answers, inline, finish_reason=step.finish_reason or step.status)


def _tool(tool: Tool) -> JsonObject:
    known = {"description": tool.description, "parameters": tool.parameters}
    return {"type": tool.kind, "name": tool.name} | {k: v for k, v in known.items() if v}


def _question(run: Run) -> str | None:
    """Return the whole question of a run, whose own `input` holds only its start."""
    start = (run.input or "")[:100]
    asked = (message.text for message in reversed(run.steps[0].added) if message.role == "user")
    return next((text[text.index(start) :] for text in asked if start in text), run.input)


def of_run(run: Run, conversation: str) -> JsonObject:
    question, last = _question(run), run.steps[-1]
    asked = [Message(role="user", parts=[Text(text=question)])] if question else []
    return {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": run.session,
        "gen_ai.conversation.id": conversation,
        "gen_ai.input.messages": _messages(asked),
        "gen_ai.output.messages": _answers(last),
        "input.value": question,
        "output.value": _said(last),
        "tracer.run": run.id,
        "tracer.thread": run.thread_id,
    }


def _said(step: RunStep) -> str | None:
    calls = (f"{call.name}({call.arguments})" for call in step.answer.tool_calls)
    return step.answer.text or step.answer.refusal or "\n".join(calls) or None


def _parameters(asked: Asked) -> JsonObject:
    """Return the attributes for a request's parameters, which may have been sent as any type."""
    options, found = asked.options, {}
    for name, value in options.items():
        if name in _NUMBERS and isinstance(value, int | float) and abs(value) < 2**63:
            found[f"gen_ai.request.{name}"] = _NUMBERS[name](value)
    stop, as_json = options.get("stop"), {"json_output", "output_schema"} & options.keys()
    return found | {
        "gen_ai.request.stop_sequences": [*map(str, stop)] if isinstance(stop, list) else None,
        "gen_ai.output.type": "json" if as_json else None,
    }


def of_step(step: RunStep, added: list[Message], asked: Asked, history: bool) -> JsonObject:
    """Describe a step by what it added, or by its whole `history`, which grows quadratically."""
    system, messages = split_system(asked.request.messages)
    if not history:
        prompt = "\n\n".join(part.text for part in system if isinstance(part, Text))
        messages = [m for m in added if (m.role, m.text) != ("system", prompt)]
    instructions = [_part(part, "system", history) for part in system]
    tools = [*map(_tool, asked.request.tools)]
    usage = {
        "gen_ai.usage.input_tokens": step.usage.input_tokens,
        "gen_ai.usage.output_tokens": step.usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": step.usage.cache_read_tokens,
        "gen_ai.usage.cache_creation.input_tokens": step.usage.cache_write_tokens,
    }
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": _PROVIDER_NAMES.get(step.provider or "", step.provider),
        "gen_ai.request.model": asked.request.model or step.model,
        **_parameters(asked),
        "gen_ai.response.model": step.model,
        "gen_ai.response.finish_reasons": step.finish_reason and [step.finish_reason],
        # A receiver would put a price on tokens that nobody paid for.
        **({} if step.replayed else usage),
        "gen_ai.system_instructions": jsonio.dumps(instructions) if instructions else None,
        "gen_ai.tool.definitions": jsonio.dumps(tools) if tools else None,
        "gen_ai.input.messages": _messages(messages, history),
        "gen_ai.output.messages": _answers(step, history),
        "output.value": _said(step),
        "tracer.exchange": step.id,
        "tracer.replayed": step.replayed,
        "tracer.cost": step.cost,
        "tracer.cost_is_floor": step.cost_is_floor or None,
    }


def of_tool(use: ToolUse) -> JsonObject:
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": use.name,
        "gen_ai.tool.call.id": use.call.id,
        "gen_ai.tool.call.arguments": use.call.arguments,
        "gen_ai.tool.call.result": use.result,
        "input.value": use.call.arguments,
    }
