"""An answer has a short form, which people read and edit."""

from typing import Any

from pydantic import Field

from tracer.errors import FormatError
from tracer.model import jsonio
from tracer.model.messages import (
    Choice,
    Error,
    FinishReason,
    Part,
    Reasoning,
    Response,
    Text,
    ToolCall,
    Typed,
    Usage,
)
from tracer.protocols.edits.conversion import made_up_call_id, made_up_response_id
from tracer.protocols.edits.responses import answered_with
from tracer.protocols.steps.step import Step


class AnswerCall(Typed):
    id: str | None = None
    name: str
    args: dict[str, Any] | str = Field(
        default_factory=dict, description="An object, or the text of arguments that are not one."
    )


class AnswerError(Typed):
    message: str
    type: str | None = None
    status: int | None = Field(
        default=None,
        ge=400,
        le=599,
        description="The HTTP status. Without one, the error ends the stream.",
    )


class AnswerUsage(Typed):
    input_tokens: int | None = None
    output_tokens: int | None = None


class Answer(Typed):
    reasoning: str | None = None
    text: str | None = None
    refusal: str | None = None
    tool_calls: list[AnswerCall] | None = None
    finish_reason: FinishReason | None = Field(
        default=None, description="Needed only where it is neither `stop` nor `tool_calls`."
    )
    usage: AnswerUsage | None = None
    error: AnswerError | None = None


def _call(call: ToolCall) -> AnswerCall:
    args = call.args
    return AnswerCall(id=call.id, name=call.name, args=call.arguments if args is None else args)


def answer_of(step: Step) -> Answer:
    response, status = step.response or Response(), step.exchange.http_status or 0
    reason, usage, error = response.finish_reason, None, None
    if counts := response.usage:
        usage = AnswerUsage(input_tokens=counts.input_tokens, output_tokens=counts.output_tokens)
    if failure := response.error:
        code = status if 400 <= status < 600 else None
        error = AnswerError(message=failure.message, type=failure.type, status=code)
    return Answer(
        reasoning=response.reasoning or None,
        text=response.text or None,
        refusal=response.message.refusal,
        tool_calls=[_call(call) for call in response.tool_calls] or None,
        finish_reason=None if reason in ("stop", "tool_calls") else reason,
        usage=usage,
        error=error,
    )


def _slot(part: Part) -> str | None:
    """Return the name of the answer's field that shows this part."""
    match part:
        case Text():
            return "refusal" if part.refusal else "text"
        case ToolCall(provider_run=False):
            return "tool_calls"
    return "reasoning" if isinstance(part, Reasoning) else None


def _recorded_like(call: AnswerCall, old: Response) -> ToolCall:
    """Return the recorded call that `call` edits, or a blank one of the same kind as its tool's."""
    for known in old.tool_calls:
        # A built-in tool's item type says its name, so it cannot be kept under another.
        can_be_kept = known.name == call.name or "type" not in known.extra
        if call.id and known.id == call.id and can_be_kept:
            return known
    like = next((known for known in old.tool_calls if known.name == call.name), ToolCall())
    kind = jsonio.merge({}, {"type": like.extra.get("type")})
    return ToolCall(free_form=like.free_form, extra=kind)


def _new_parts(answer: Answer, old: Response, salt: str) -> dict[str, list[Part]]:
    calls: list[Part] = []
    for position, call in enumerate(answer.tool_calls or []):
        arguments = call.args if isinstance(call.args, str) else jsonio.dumps(call.args)
        call_id = call.id or made_up_call_id(salt, position)
        changes = {"id": call_id, "name": call.name, "arguments": arguments}
        calls.append(_recorded_like(call, old).replace(**changes))
    return {
        "reasoning": [Reasoning(text=answer.reasoning)] if answer.reasoning else [],
        "text": [Text(text=answer.text)] if answer.text else [],
        "refusal": [Text(text=answer.refusal, refusal=True)] if answer.refusal else [],
        "tool_calls": calls,
    }


def with_answer(step: Step, answer: Answer, salt: str) -> Step:
    """Return `step` answered with `answer`. All that was not edited stays, signatures too."""
    if step.request is None:
        raise FormatError(f"an answer cannot be written for this request: {step.problem}")
    old, before = step.response or Response(), answer_of(step)
    parts = old.message.parts
    for slot, new in _new_parts(answer, old, salt).items():
        if getattr(answer, slot) != getattr(before, slot):
            later = (n for n, part in enumerate(parts) if _slot(part) in (slot, "tool_calls"))
            at = 0 if slot == "reasoning" else next(later, len(parts))
            parts = [*parts[:at], *new, *(part for part in parts[at:] if _slot(part) != slot)]
    message = old.message.replace(parts=parts)
    error, usage = answer.error, answer.usage
    reason = answer.finish_reason or ("tool_calls" if message.tool_calls else "stop")
    counts = Usage(**dict(usage), total_tokens=sum(n or 0 for _, n in usage)) if usage else None
    first = Choice(message=message, finish_reason=None if error else reason)
    response = Response(
        id=old.id or made_up_response_id(salt),
        model=old.model or step.request.model,
        created=old.created or int(step.exchange.started_at),
        choices=[first, *old.choices[1:]],
        usage=old.usage if usage == before.usage else counts,
        error=Error(message=error.message, type=error.type) if error else None,
        status="failed" if error else "complete",
        extra=old.extra,
    )
    return answered_with(step, response, error.status or 200 if error else 200)
