"""The calls and results of OpenAI's built-in tools have item types of their own.

Each part keeps its item's `type` among its extra fields, which is how it is written back.
"""

from typing import NamedTuple

from tracer.model import jsonio
from tracer.model.jsonio import Json, JsonObject, merge
from tracer.model.messages import Media, Opaque, Part, Text, ToolCall, ToolResult
from tracer.protocols.codec import decode_error
from tracer.protocols.parts import common
from tracer.protocols.parts.fields import Fields, kind_of


class Hosted(NamedTuple):
    """This names the fields of an item that holds both a call and its result."""

    asked: str
    answered: str
    shape: type


HOSTED = {
    "web_search_call": Hosted("action", "results", list),
    "file_search_call": Hosted("queries", "results", list),
    "code_interpreter_call": Hosted("code", "outputs", list),
    "image_generation_call": Hosted("revised_prompt", "result", str),
    "mcp_call": Hosted("arguments", "output", str),
}
# Calls whose result is an item of its own, and the field that holds their arguments.
CALLS = {
    "apply_patch_call": "operation",
    "computer_call": "action",
    "local_shell_call": "action",
    "shell_call": "action",
}
RESULTS = frozenset(f"{kind}_output" for kind in CALLS)
TOOL_NAMES = {"computer_use_preview": "computer"}
"""The calls of these tools go by another name than the tool does."""


def runs_in_a_container(item: Json) -> bool:
    """Say whether a shell call is the provider's to run."""
    return kind_of(jsonio.dig(item, "environment")).startswith("container")


def hosted_parts(kind: str, fields: Fields) -> list[Part]:
    """Decode a hosted tool's item into a call, and its result once it has one."""
    place, status, error = HOSTED[kind], fields.peek("status"), fields.peek("error")
    asked = fields.take(place.asked)
    if place.asked != "arguments":
        asked = merge({}, {place.asked: asked})
    over = status in (None, "failed", "incomplete")
    value = fields.peek(place.answered)
    # An image is sometimes left as "generating" when it is there.
    answered = bool(value) and isinstance(value, place.shape)
    parts = _outcome(kind, fields.take(place.answered), fields) if answered else []
    if error or (status == "failed" and not parts):
        said = decode_error(error).message if error else "The call failed."
        parts.append(Text(text=said, extra={"error": True}))
    call = common.call(fields, fields, fields.text("id"), asked, provider_run=True)
    name = call.name or kind.removesuffix("_call")
    call = call.replace(name=name, extra={"type": kind, **call.extra})
    failed = bool(error) or status == "failed"
    result = ToolResult(call_id=call.id, parts=parts, is_error=failed, extra={"type": kind})
    return [call, result] if over or parts else [call]


def _outcome(kind: str, value: Json, fields: Fields) -> list[Part]:
    if kind == "image_generation_call":
        form = fields.peek("output_format") or "png"
        return [Media(media_type=f"image/{'svg+xml' if form == 'svg' else form}", data=value)]
    return [Text(text=value)] if isinstance(value, str) else [*map(_piece, value)]


def _piece(value: Json) -> Part:
    fields = Fields(value)
    match kind_of(value):
        case "logs" if (logs := fields.text("logs")) is not None:
            return Text(text=logs, extra=fields.extra())
        case "image":
            return Media(**common.located(fields.text("url")), extra=fields.extra())
        case "computer_screenshot":
            where = common.located(fields.text("image_url"))
            return Media(**where, file_id=fields.text("file_id"), extra=fields.extra())
    return Opaque(kind=kind_of(value) or "result", value=value)


def _written(part: Part) -> Json:
    match part:
        case Text():
            return {**part.extra, "logs": part.text}
        case Media():
            key = "url" if kind_of(part.extra) == "image" else "image_url"
            return merge(part.extra, {key: common.location_of(part), "file_id": part.file_id})
    return part.value if isinstance(part, Opaque) else None


def hosted_item(call: ToolCall, result: ToolResult | None) -> JsonObject:
    kind = call.extra["type"]
    place = HOSTED[kind]
    named = {"name": call.name, "arguments": call.arguments}
    asked = named if kind == "mcp_call" else call.args or {}
    parts = [part for part in result.parts if "error" not in part.extra] if result else []
    value: Json = [*map(_written, parts)] or None
    if parts and place.shape is str:
        value = "".join(getattr(p, "data" if isinstance(p, Media) else "text", "") for p in parts)
    known = {"id": call.id, "status": "completed", **asked, place.answered: value}
    return merge(merge({}, known), call.extra)


def call(kind: str, fields: Fields) -> ToolCall:
    asked = fields.object(CALLS[kind])
    if asked is None and (batch := fields.items("actions")):
        asked = {"actions": batch}
    return ToolCall(
        id=fields.text("call_id"),
        name=kind.removesuffix("_call"),
        arguments=common.arguments_text(asked),
        provider_run=runs_in_a_container(fields.extra()),
        extra={"type": kind, **fields.extra()},
    )


def call_item(call: ToolCall) -> JsonObject:
    kind, asked = call.extra["type"], call.args or {}
    placed = asked if asked.keys() == {"actions"} else {CALLS[kind]: asked}
    unchecked: JsonObject = {"pending_safety_checks": []} if kind == "computer_call" else {}
    return merge({"status": "completed", **unchecked, **placed, **call.extra}, {"call_id": call.id})


def result(kind: str, fields: Fields) -> ToolResult:
    fields.take_if("status", "completed")
    call_id, marks = fields.text("call_id"), {"type": kind}
    if call_id is None and kind == "local_shell_call_output":
        call_id, marks = fields.text("id"), marks | {"named_by": "id"}
    parts: list[Part] = []
    if (text := fields.text("output")) is not None:
        parts = [Text(text=text)]
    elif (screenshot := fields.object("output")) is not None:
        parts = [_piece(screenshot)]
    elif kind == "shell_call_output":
        parts = [part for command in fields.items("output") for part in _printed(command)]
    failed = fields.peek("status") == "failed" or any(map(_ended_badly, parts))
    return ToolResult(call_id=call_id, parts=parts, is_error=failed, extra=fields.extra() | marks)


def _printed(command: Json) -> list[Part]:
    """Return what one command of a shell call printed. Its standard output has its other fields."""
    fields = Fields(command)
    out, err = fields.text("stdout") or "", fields.text("stderr")
    first = Text(text=out, extra={"command": fields.extra()})
    return [first, Text(text=err)] if err else [first]


def _ended_badly(part: Part) -> bool:
    outcome = jsonio.dig(part.extra, "command.outcome")
    return kind_of(outcome) == "timeout" or bool(jsonio.dig(outcome, "exit_code"))


def _command(part: Text, is_error: bool) -> JsonObject:
    """Write what a command printed. In a result that is no error, every command has ended well."""
    well = {"outcome": {"type": "exit", "exit_code": 0}}
    mended = well if _ended_badly(part) and not is_error else {}
    return {"stdout": part.text, "stderr": "", **part.extra["command"], **mended}


def result_item(result: ToolResult) -> JsonObject:
    extra = dict(result.extra)
    if extra.get("status") == "failed" and not result.is_error:
        del extra["status"]
    output: Json = result.text if result.parts else None
    match result.parts:
        case [Media() | Opaque() as screenshot]:
            output = _written(screenshot)
        case [Text(extra={"command": _}), *_] | [] if extra["type"] == "shell_call_output":
            output = []
            for part in (part for part in result.parts if isinstance(part, Text)):
                if "command" in part.extra:
                    output.append(_command(part, result.is_error))
                else:
                    output[-1]["stderr"] = part.text
    known = {extra.pop("named_by", "call_id"): result.call_id, "output": output}
    return merge({"status": "completed", **extra}, known)
