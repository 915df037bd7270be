from collections.abc import Iterator

from tracer.model import jsonio
from tracer.model.events import Event, Metadata, PartDelta, PartEnd, Unknown, UsageUpdate
from tracer.model.jsonio import Json, JsonObject
from tracer.model.messages import (
    Media,
    Message,
    Opaque,
    Part,
    Reasoning,
    Request,
    Text,
    Tool,
    ToolCall,
    ToolResult,
)
from tracer.protocols.codec import Call, StreamDecoder
from tracer.protocols.parts import common
from tracer.protocols.parts.fields import Fields, kind_of
from tracer.protocols.parts.memo import decoded_once
from tracer.protocols.wire.frames import Frame

FINISH_REASONS: common.Reasons = {
    "end_turn": "stop",
    "max_tokens": "length",
    "tool_use": "tool_calls",
    "content_filtered": "content_filter",
    "guardrail_intervened": "content_filter",
    "stop_sequence": "stop",
    "model_context_window_exceeded": "length",
    "malformed_model_output": "error",
    "malformed_tool_use": "error",
}
USAGE = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "total_tokens": "totalTokens",
    "cache_read_tokens": "cacheReadInputTokens",
    "cache_write_tokens": "cacheWriteInputTokens",
}


def model_in(path: str) -> str:
    """Return the model's id in a path. It may be an ARN, with slashes of its own."""
    return path.partition("/model/")[2].rpartition("/")[0]


def _without_cache_points(items: list[Json]) -> list[Json]:
    return [each for each in items if not (isinstance(each, dict) and [*each] == ["cachePoint"])]


def request(call: Call) -> Request:
    fields = Fields(call.body)
    system = fields.items("system")
    turns = [{"role": "system", "content": system}] if system else []
    messages = [message for turn in turns + fields.items("messages") for message in _turn(turn)]
    tools = [*map(_tool, _without_cache_points(fields.child("toolConfig").items("tools")))]
    model, stream = model_in(call.path), call.path.endswith("-stream")
    return common.request(fields, messages, tools, model=model, stream=stream)


@decoded_once
def _tool(value: Json) -> Tool:
    fields = Fields(value)
    if "toolSpec" not in fields:
        name = kind_of(fields.peek("systemTool"), "name")
        return Tool(kind=name or "unknown", name=name, extra=fields.extra())
    spec = fields.child("toolSpec")
    return common.tool(fields, spec, spec.child("inputSchema").take("json"))


@decoded_once
def _turn(value: Json) -> list[Message]:
    return common.turn(value, _content)


def _content(fields: Fields) -> list[Part]:
    return common.without_blanks(map(_block, _without_cache_points(fields.items("content"))))


def _block(value: Json) -> Part:
    fields = Fields(value)
    if (text := fields.text("text")) is not None:
        return Text(text=text, extra=fields.extra())
    kind = next(iter(fields.extra()), "unknown")
    if kind == "json":
        return Text(text=jsonio.dumps(fields.take("json")), extra={"json": True, **fields.extra()})
    inner = fields.child(kind)
    match kind:
        case "citationsContent":
            text = "".join(kind_of(piece, "text") for piece in inner.items("content"))
            return Text(text=text, citations=inner.items("citations"), extra=fields.extra())
        case "reasoningContent":
            said, hidden = inner.child("reasoningText"), inner.text("redactedContent")
            text, signature = said.text("text") or "", said.text("signature") or hidden
            rest = fields.extra()
            return Reasoning(text=text, signature=signature, redacted=bool(hidden), extra=rest)
        case "image" | "document" | "video" | "audio" if "bytes" in inner.child("source"):
            family = "application" if kind == "document" else kind
            return Media(
                kind=common.media_kind(kind),
                media_type=f"{family}/{inner.text('format')}",
                data=inner.child("source").text("bytes"),
                name=inner.text("name"),
                extra=fields.extra(),
            )
        case "toolUse":
            inner.take_if("type", "tool_use")
            arguments = jsonio.dumps(inner.take("input")) if "input" in inner else "{}"
            hosted = inner.take_if("type", "server_tool_use")
            return common.call(
                fields, inner, inner.text("toolUseId"), arguments, provider_run=hosted
            )
        case "toolResult":
            inner.take_if("status", "success")
            failed = inner.take_if("status", "error")
            call_id, parts = inner.text("toolUseId"), _content(inner)
            return ToolResult(call_id=call_id, parts=parts, is_error=failed, extra=fields.extra())
    return Opaque(kind=kind, value=value)


def _closing(fields: Fields) -> Iterator[Event]:
    if (value := fields.object("usage")) is not None:
        yield UsageUpdate(usage=common.usage(value, USAGE, cache_apart=True))
    fields.drop("p")
    yield Metadata(extra=fields.extra())


def body(payload: JsonObject) -> Iterator[Event]:
    fields = Fields(payload)
    yield from common.whole_parts(_content(Fields(fields.take("output")).child("message")))
    yield common.finish(FINISH_REASONS, fields.text("stopReason"))
    yield from _closing(fields)


class Stream(StreamDecoder):
    def __init__(self) -> None:
        super().__init__()
        self._without_input: set[int | None] = set()

    def decode(self, payload: JsonObject, frame: Frame) -> Iterator[Event]:
        fields = Fields(payload)
        key = fields.number("contentBlockIndex")
        match frame.name:
            case "contentBlockDelta":
                yield from self._delta(key, fields.child("delta"))
            case "contentBlockStart" if start := fields.object("start"):
                if isinstance(part := _block(start), ToolCall):
                    self._without_input.add(key)
                    part = part.replace(arguments="")
                yield self.start(key, part)
            case "contentBlockStop" if (index := self.index(key)) is not None:
                if key in self._without_input:
                    yield PartDelta(index=index, text="{}")
                yield PartEnd(index=index)
            case "messageStop":
                yield common.finish(FINISH_REASONS, fields.text("stopReason"))
            case "metadata":
                self.ended = True
                yield from _closing(fields)
            case "messageStart" | "contentBlockStart" | "contentBlockStop":
                pass
            case _:
                yield Unknown()

    def _delta(self, key: int | None, delta: Fields) -> Iterator[Event]:
        if (text := delta.text("text")) is not None:
            yield from self.grow(key, Text, text)
        elif "citation" in delta:
            yield from self.grow(key, Text, "", citations=[delta.take("citation")])
        elif "reasoningContent" in delta:
            thought = delta.child("reasoningContent")
            hidden = thought.text("redactedContent")
            signature = hidden or thought.text("signature")
            signed: JsonObject = (
                {"signature": signature, "redacted": bool(hidden)} if signature else {}
            )
            yield from self.grow(key, Reasoning, thought.text("text") or "", **signed)
        elif "toolUse" in delta:
            if text := delta.child("toolUse").text("input"):
                self._without_input.discard(key)
                yield from self.grow(key, ToolCall, text)
        elif "toolResult" in delta:
            parts = [*map(_block, delta.items("toolResult"))]
            yield from self.grow(key, ToolResult, "", parts=parts)
        else:
            yield Unknown()
