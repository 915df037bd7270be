"""Gemini runs these tools itself. Each part keeps its key under `hosted`, to be written back."""

from tracer.model import jsonio
from tracer.model.jsonio import JsonObject, merge
from tracer.model.messages import Part, Text, ToolCall, ToolResult
from tracer.protocols.parts.fields import Fields, kind_of

KEYS = ("executableCode", "codeExecutionResult", "toolCall", "toolResponse")
# The numbers are those of enum-encoding=int.
_FAILURES = ("OUTCOME_FAILED", "OUTCOME_DEADLINE_EXCEEDED", 2, 3)
_MADE_UP = "unnamed_"


def decode(key: str, fields: Fields, signed: JsonObject) -> Part:
    inner = fields.child(key)
    call_id = inner.text("id")

    def extra() -> JsonObject:
        return {**fields.extra(), **signed, "hosted": key}

    if key == "codeExecutionResult":
        said, failed = inner.text("output"), inner.peek("outcome") in _FAILURES
    elif key == "toolResponse":
        response = inner.object("response")
        said = jsonio.dumps(response) if response else None
        failed = bool(jsonio.dig(response, "error"))
    else:
        if key == "executableCode":
            name = "code_execution"
            args = merge({}, {field: inner.take(field) for field in ("language", "code")})
        else:
            args, rest = inner.object("args") or {}, inner.extra()
            name = kind_of(rest, "toolName") or kind_of(rest, "toolType").lower() or "tool"
        call = ToolCall(id=call_id, name=name, arguments=jsonio.dumps(args), provider_run=True)
        return call.replace(extra=extra())
    parts: list[Part] = [Text(text=said)] if said else []
    return ToolResult(call_id=call_id, parts=parts, is_error=failed, extra=extra())


def encode(part: ToolCall | ToolResult) -> JsonObject:
    extra = dict(part.extra)
    key = extra.pop("hosted")
    known: JsonObject
    if isinstance(part, ToolCall):
        call_id, args = part.id, part.args or {}
        known = args if key == "executableCode" else {"args": args or None}
    elif key == "codeExecutionResult":
        call_id, known = part.call_id, {"output": part.text or None}
    else:
        call_id, known = part.call_id, {"response": jsonio.loads_or_none(part.text)}
    known["id"] = None if (call_id or "").startswith(_MADE_UP) else call_id
    return merge(extra, {key: merge({}, known)})


class Pairs:
    """Older models give these parts no ids. Here a call and the result after it get the same."""

    def __init__(self) -> None:
        self._count = 0

    def named(self, part: Part) -> Part:
        if "hosted" not in part.extra:
            return part
        if isinstance(part, ToolCall) and not part.id:
            self._count += 1
            return part.replace(id=f"{_MADE_UP}{self._count}")
        if isinstance(part, ToolResult) and not part.call_id:
            return part.replace(call_id=f"{_MADE_UP}{self._count}")
        return part
