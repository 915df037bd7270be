"""This module decodes xAI's chat. A whole answer reads as a stream of one chunk.

When xAI runs tools itself, it answers with several outputs. These become choices.
"""

from collections.abc import Iterator

from tracer.model import jsonio
from tracer.model.events import Event, Failure, Metadata, UsageUpdate
from tracer.model.jsonio import Json, JsonObject
from tracer.model.messages import (
    Media,
    Message,
    Opaque,
    Part,
    Reasoning,
    Request,
    Role,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    Usage,
)
from tracer.protocols.codec import Call, StreamDecoder, decode_error
from tracer.protocols.parts import common
from tracer.protocols.parts.fields import Fields
from tracer.protocols.parts.memo import decoded_once
from tracer.protocols.wire.frames import Frame

FINISH_REASONS: common.Reasons = {
    "REASON_STOP": "stop",
    "REASON_MAX_LEN": "length",
    "REASON_MAX_CONTEXT": "length",
    "REASON_TOOL_CALLS": "tool_calls",
    "REASON_TIME_LIMIT": "other",
}
USAGE = {
    "input_tokens": "prompt_tokens",
    "output_tokens": "completion_tokens",
    "total_tokens": "total_tokens",
    "cache_read_tokens": "cached_prompt_text_tokens",
    "reasoning_tokens": "reasoning_tokens",
}
FOR_THE_CLIENT = "TOOL_CALL_TYPE_CLIENT_SIDE_TOOL"
"""A call of any other type is run by xAI itself."""
_ROLES: dict[str, Role] = {
    "ROLE_SYSTEM": "system",
    "ROLE_DEVELOPER": "system",
    "ROLE_ASSISTANT": "assistant",
    "ROLE_TOOL": "tool",
    "ROLE_FUNCTION": "tool",
}


def request(call: Call) -> Request:
    fields = Fields(call.body)
    messages = [*map(_message, fields.items("messages"))]
    tools = [*map(_tool, fields.items("tools"))]
    held, stream = fields.text("previous_response_id"), call.path.endswith("Chunk")
    return common.request(fields, messages, tools, stream=stream, previous_response_id=held)


@decoded_once
def _tool(value: Json) -> Tool:
    fields = Fields(value)
    if "function" not in fields:
        kind = next(iter(fields.extra()), "unknown")
        return Tool(kind=kind, name=kind, extra=fields.extra())
    inner = fields.child("function")
    text = inner.text("parameters")
    return common.tool(fields, inner, jsonio.loads_or_none(text or "") or text)


@decoded_once
def _message(value: Json) -> Message:
    fields = Fields(value)
    role = _ROLES.get(str(fields.peek("role")), "user")
    fields.take_if("role", f"ROLE_{role.upper()}")
    thought, signature = fields.text("reasoning_content"), fields.text("encrypted_content")
    parts: list[Part] = []
    if thought or signature:
        parts.append(Reasoning(text=thought or "", signature=signature or None))
    parts += [*map(_content, fields.items("content")), *map(_call, fields.items("tool_calls"))]
    parts, name = common.without_blanks(parts), fields.text("name")
    if role == "tool":
        parts = [ToolResult(call_id=fields.text("tool_call_id"), name=name, parts=parts)]
        name = None
    return Message(role=role, name=name, parts=parts, extra=fields.extra())


def _content(value: Json) -> Part:
    fields = Fields(value)
    if "image_url" in fields:
        image = fields.child("image_url")
        where = common.located(image.text("image_url"))
        return Media(kind="image", **where, file_id=image.text("file_id"), extra=fields.extra())
    if "file" in fields:
        file = fields.child("file")
        known = {key: file.text(key) for key in ("data", "url", "file_id")}
        name, media_type = file.text("filename"), file.text("mime_type")
        return Media(
            kind="document", name=name, media_type=media_type, extra=fields.extra()
        ).replace(**known)
    if "text" in fields or not fields.extra():
        return Text(text=fields.text("text") or "", extra=fields.extra())
    return Opaque(kind="content", value=value)


def _call(value: Json) -> ToolCall:
    fields = Fields(value)
    fields.take_if("type", FOR_THE_CLIENT)
    inner, is_hosted = fields.child("function"), bool(fields.peek("type"))
    return common.call(
        fields, inner, fields.text("id"), inner.take("arguments"), provider_run=is_hosted
    )


def _usage(value: JsonObject) -> Usage:
    # Protobuf leaves a count of 0 out.
    return common.usage_with_thoughts({"completion_tokens": 0} | value, USAGE, None)


def body(payload: JsonObject) -> Iterator[Event]:
    return Stream().decode(payload, Frame(b""))


class Stream(StreamDecoder):
    def __init__(self) -> None:
        super().__init__()
        self._named = False
        self._finished: dict[int, bool] = {}
        self._signatures: dict[int, str] = {}

    def decode(self, payload: JsonObject, frame: Frame) -> Iterator[Event]:
        if payload.get("error"):
            yield Failure(error=decode_error(payload))
            return
        fields = Fields(payload)
        outputs, counts = fields.items("outputs"), fields.object("usage")
        if not self._named:
            self._named = True
            created = Fields(fields.object("created") or {}).number("seconds")
            name, model = fields.text("id"), fields.text("model")
            yield Metadata(id=name, model=model, created=created, extra=fields.extra())
        for output in map(Fields, outputs):
            yield from self._output(output.number("index") or 0, output)
        if counts:
            yield UsageUpdate(usage=_usage(counts))

    def _output(self, number: int, output: Fields) -> Iterator[Event]:
        said = Fields(output.object("message") or output.object("delta") or {})
        said.drop("role")
        self._finished.setdefault(number, False)
        thought, signature = said.text("reasoning_content"), said.text("encrypted_content")
        if thought:
            yield from self.grow("reasoning", Reasoning, thought, number)
        if signature:
            whole = self._signatures[number] = self._signatures.get(number, "") + signature
            yield from self.grow("reasoning", Reasoning, "", number, signature=whole)
        if text := said.text("content"):
            yield from self.grow("text", Text, text, number)
        for call in said.items("tool_calls"):
            yield self.start(object(), _call(call), number)
        if raw := output.text("finish_reason"):
            self._finished[number] = True
            self.ended = all(self._finished.values())
            yield from self.end_parts(number)
            rest = {"extra": output.extra(), "message_extra": said.extra()}
            yield common.finish(FINISH_REASONS, raw, choice=number, **rest)
