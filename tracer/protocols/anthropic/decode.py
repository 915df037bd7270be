from collections.abc import Iterator

from tracer.model import jsonio
from tracer.model.events import (
    Event,
    Failure,
    Finish,
    Metadata,
    PartDelta,
    PartEnd,
    Unknown,
    UsageUpdate,
)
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
    Usage,
)
from tracer.protocols.codec import Call, StreamDecoder, decode_error
from tracer.protocols.parts import common
from tracer.protocols.parts.fields import Fields, kind_of
from tracer.protocols.parts.memo import decoded_once
from tracer.protocols.wire.frames import Frame

FINISH_REASONS: common.Reasons = {
    "end_turn": "stop",
    "max_tokens": "length",
    "tool_use": "tool_calls",
    "refusal": "content_filter",
    "stop_sequence": "stop",
    "model_context_window_exceeded": "length",
}
USAGE = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_read_tokens": "cache_read_input_tokens",
    "cache_write_tokens": "cache_creation_input_tokens",
    "reasoning_tokens": "output_tokens_details.thinking_tokens",
}


def request(call: Call) -> Request:
    fields = Fields(call.body)
    system = fields.take("system")
    turns = [{"role": "system", "content": system}] if system else []
    messages = [message for turn in turns + fields.items("messages") for message in _turn(turn)]
    tools = [_tool(item) for item in fields.items("tools")]
    previous = fields.child("thread").text("previous_message_id")
    return common.request(fields, messages, tools, previous_response_id=previous)


@decoded_once
def _tool(value: Json) -> Tool:
    fields = Fields(value)
    fields.take_if("type", "custom")
    kind = fields.text("type") or "function"
    return common.tool(fields, fields, fields.take("input_schema"), kind, unnamed=kind)


@decoded_once
def _turn(value: Json) -> list[Message]:
    return common.turn(value, _content)


def _content(fields: Fields) -> list[Part]:
    if (single := fields.object("content")) is not None:
        return [Opaque(kind=kind_of(single), value=single, extra={"alone": True})]
    return common.content(fields, "content", _block)


def _block(value: Json) -> Part:
    fields = Fields(value)
    kind = kind_of(value)
    # The provider's own tools have block types of their own, which stay among the extra fields.
    provider_run = kind.endswith(("_tool_use", "_tool_result"))
    if not provider_run:
        fields.drop("type")
    match kind:
        case "text":
            text, cited = fields.text("text") or "", fields.items("citations")
            return Text(text=text, citations=cited, extra=fields.extra())
        case "thinking":
            text, signature = fields.text("thinking") or "", fields.text("signature") or None
            return Reasoning(text=text, signature=signature, extra=fields.extra())
        case "redacted_thinking":
            return Reasoning(signature=fields.text("data"), redacted=True, extra=fields.extra())
        case "image" | "document" if kind_of(value.get("source")) in ("base64", "url", "file"):
            source = fields.child("source")
            source.drop("type")
            return Media(
                kind=common.media_kind(kind),
                media_type=source.text("media_type"),
                data=source.text("data"),
                url=source.text("url"),
                file_id=source.text("file_id"),
                name=fields.text("title"),
                extra=fields.extra(),
            )
        case _ if kind.startswith("incomplete_"):
            pass  # It was cut off, so it is no call that anyone runs.
        case _ if kind.endswith("tool_use"):
            fields.take_if("caller", {"type": "direct"})
            arguments = jsonio.dumps(fields.take("input")) if "input" in fields else "{}"
            call_id = fields.text("id")
            return common.call(fields, fields, call_id, arguments, provider_run=provider_run)
        case _ if kind.endswith("tool_result"):
            call_id, parts = fields.text("tool_use_id"), _content(fields)
            failed = fields.flag("is_error") or tell_of_failure(parts)
            return ToolResult(call_id=call_id, parts=parts, is_error=failed, extra=fields.extra())
    return common.opaque(value)


def tell_of_failure(parts: list[Part]) -> bool:
    """Say whether a provider's own tool failed. With no `is_error`, only its content tells."""
    match parts:
        case [Opaque(kind=kind, value=value, extra={"alone": True})]:
            return kind.endswith("_error") or bool(value.get("return_code"))
    return False


def usage(value: JsonObject) -> Usage:
    return common.usage(value, USAGE, cache_apart=True)


def _metadata(fields: Fields) -> Metadata:
    fields.drop("type", "role", "content", "usage", "stop_reason", "stop_sequence", "stop_details")
    return Metadata(id=fields.text("id"), model=fields.text("model"), extra=fields.extra())


def _finish(fields: Fields) -> Finish:
    details = {key: fields.take(key) for key in ("stop_sequence", "stop_details")}
    return common.finish(
        FINISH_REASONS, fields.text("stop_reason"), extra=jsonio.merge({}, details)
    )


def body(payload: JsonObject) -> Iterator[Event]:
    if kind_of(payload) == "error":
        yield Failure(error=decode_error(payload))
        return
    fields = Fields(payload)
    parts, finish, counts = _content(fields), _finish(fields), fields.object("usage")
    yield _metadata(fields)
    yield from common.whole_parts(parts)
    yield finish
    if counts is not None:
        yield UsageUpdate(usage=usage(counts))


_WORDS = {"text_delta": "text", "thinking_delta": "thinking"}


class Stream(StreamDecoder):
    def __init__(self) -> None:
        super().__init__()
        self._usage: JsonObject = {}
        self._unsaid: Finish | None = None
        """`message_start` gave this ending, which stands unless a later event gives one."""
        self._stopped = False
        self._awaiting_input: dict[int | None, str] = {}
        """These calls have streamed no arguments so far. Each has those that its start gave."""
        self._opaque: dict[int | None, JsonObject] = {}

    def plain_text(self, payload: JsonObject) -> tuple[int, str] | None:
        key, delta = payload.get("index"), payload.get("delta")
        if payload.get("type") != "content_block_delta" or type(key) is not int:
            return None
        text = (name := _WORDS.get(kind_of(delta))) and kind_of(delta, name)
        index = None if key in self._opaque else self.index(key)
        return (index, text) if text and index is not None else None

    def decode(self, payload: JsonObject, frame: Frame) -> Iterator[Event]:
        fields = Fields(payload)
        key = fields.number("index")
        match fields.text("type") or frame.name:
            case "content_block_delta":
                yield from self._delta(key, Fields(fields.take("delta")))
            case "content_block_start":
                yield self._start(key, _block(fields.take("content_block")))
            case "content_block_stop" if (index := self.index(key)) is not None:
                if arguments := self._awaiting_input.pop(key, None):
                    yield PartDelta(index=index, text=arguments)
                whole = self._opaque.pop(key, None)
                yield PartEnd(index=index, part=None if whole is None else common.opaque(whole))
            case "message_start":
                message = Fields(fields.take("message"))
                parts, counts = _content(message), message.object("usage")
                if (finish := _finish(message)).reason:
                    self._unsaid = finish
                yield _metadata(message)
                for position, part in enumerate(parts):
                    yield self.start(position, part)
                yield from self._count(counts)
            case "message_delta":
                delta, counts = Fields(fields.object("delta") or {}), fields.object("usage")
                finish = _finish(delta)
                if extra := fields.extra() | delta.extra():
                    yield Metadata(extra=extra)
                if finish.reason or not self._stopped:
                    yield finish if finish.reason else self._unsaid or finish
                self._stopped = self._stopped or bool(finish.reason or self._unsaid)
                yield from self._count(counts)
            case "message_stop":
                self.ended = True
                if self._unsaid and not self._stopped:
                    yield self._unsaid
            case "error":
                yield Failure(error=decode_error(payload))
            case "ping":
                pass
            case _:
                yield Unknown()

    def _start(self, key: int | None, part: Part) -> Event:
        if isinstance(part, ToolCall):
            self._awaiting_input[key] = part.arguments
            part = part.replace(arguments="")
        elif isinstance(part, Opaque) and isinstance(part.value, dict):
            self._opaque[key] = dict(part.value)
        return self.start(key, part)

    def _delta(self, key: int | None, delta: Fields) -> Iterator[Event]:
        kind = delta.text("type")
        if (whole := self._opaque.get(key)) is not None:
            for name, value in delta.extra().items():
                whole[name] = kind_of(whole, name) + value if isinstance(value, str) else value
            return
        match kind:
            case "text_delta":
                yield from self.grow(key, Text, delta.text("text") or "")
            case "thinking_delta":
                yield from self.grow(key, Reasoning, delta.text("thinking") or "")
            case "signature_delta":
                yield from self.grow(key, Reasoning, "", signature=delta.text("signature") or None)
            case "citations_delta":
                yield from self.grow(key, Text, "", citations=[delta.take("citation")])
            case "input_json_delta":
                if text := delta.text("partial_json"):
                    self._awaiting_input.pop(key, None)
                    yield from self.grow(key, ToolCall, text)
            case _:
                yield Unknown()

    def _count(self, counts: JsonObject | None) -> Iterator[Event]:
        """Yield the usage. Counts are merged before they are normalised, as input sums three."""
        if counts is not None:
            self._usage = jsonio.merge(self._usage, counts)
            yield UsageUpdate(usage=usage(self._usage))
