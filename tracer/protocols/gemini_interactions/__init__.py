"""This codec reads Gemini's Interactions API, but does not write it."""

from collections.abc import Iterator
from itertools import groupby

from tracer.model import jsonio
from tracer.model.events import Event, Failure, Metadata, PartDelta, Unknown, UsageUpdate
from tracer.model.jsonio import Json, JsonObject
from tracer.model.messages import (
    Media,
    Message,
    Part,
    Reasoning,
    Request,
    Role,
    Text,
    ToolCall,
    ToolResult,
)
from tracer.protocols.codec import Call, Codec, StreamDecoder, decode_error
from tracer.protocols.gemini import encode as gemini
from tracer.protocols.openai_responses.decode import tool
from tracer.protocols.parts import common
from tracer.protocols.parts.fields import Fields, kind_of
from tracer.protocols.wire.frames import Frame

_STATUSES: common.Reasons = {
    "completed": "stop",
    "requires_action": "tool_calls",
    "incomplete": "length",
    "failed": "error",
}
_USAGE = {
    "input_tokens": "total_input_tokens",
    "output_tokens": "total_output_tokens",
    "total_tokens": "total_tokens",
    "cache_read_tokens": "total_cached_tokens",
    "reasoning_tokens": "total_thought_tokens",
}


def _parts(value: Json) -> list[Part]:
    """Decode a text, a content, a step or turn that holds contents, or a list of those."""
    if isinstance(value, list):
        return [part for item in value for part in _parts(item)]
    if isinstance(value, str) or value is None:
        return [Text(text=value)] if value else []
    fields = Fields(value)
    match kind := fields.text("type"):
        case "text":
            text, cited = fields.text("text") or "", fields.items("annotations")
            return [Text(text=text, citations=cited, extra=fields.extra())]
        case "image" | "audio" | "video" | "document":
            media = Media(kind=common.media_kind(kind), media_type=fields.text("mime_type"))
            data, url = fields.text("data"), fields.text("uri")
            return [media.replace(data=data, url=url, extra=fields.extra())]
        case "thought":
            text = "".join(kind_of(piece, "text") for piece in fields.items("summary"))
            return [Reasoning(text=text, signature=fields.text("signature"), extra=fields.extra())]
        case str() if kind.endswith("_call"):
            asked, hosted = fields.take("arguments") or None, _is_hosted(kind)
            call = common.call(fields, fields, fields.text("id"), asked, provider_run=hosted)
            unnamed = kind.removesuffix("_call") if kind != "function_call" else ""
            return [call.replace(name=call.name or unnamed)]
        case str() if kind.endswith("_result"):
            given, failed = fields.take("result"), fields.flag("is_error")
            parts = _parts(jsonio.dumps(given) if isinstance(given, dict) else given)
            result = ToolResult(call_id=fields.text("call_id"), name=fields.text("name"))
            return [result.replace(parts=parts, is_error=failed, extra=fields.extra())]
        case "model_output" | "user_input" | None if fields.extra().keys() <= {"role", "content"}:
            return _parts(fields.take("content"))
    return [common.opaque(value)]


def _is_hosted(kind: str) -> bool:
    """Say whether a step is the call or the result of a tool that the provider runs."""
    return kind.endswith(("_call", "_result")) and not kind.startswith("function_")


def _role(item: Json) -> Role:
    kind = kind_of(item)
    from_model = kind in ("model_output", "thought", "function_call") or _is_hosted(kind)
    return "assistant" if from_model or kind_of(item, "role") == "model" else "user"


def _head(interaction: Fields) -> Metadata:
    return Metadata(id=interaction.text("id"), model=interaction.text("model"))


def _ending(interaction: Fields) -> Iterator[Event]:
    yield common.finish(_STATUSES, interaction.text("status"))
    if (counts := interaction.object("usage")) is not None:
        fetched = (rest := Fields(counts)).number("total_tool_use_tokens")
        yield UsageUpdate(usage=common.usage_with_thoughts(rest.extra(), _USAGE, fetched))


class _Stream(StreamDecoder):
    def decode(self, payload: JsonObject, frame: Frame) -> Iterator[Event]:
        fields = Fields(payload)
        index = fields.number("index")
        match fields.text("event_type") or frame.name:
            case "interaction.created":
                yield _head(fields.child("interaction"))
            case "step.start":
                yield from (self.start(index, part) for part in _parts(fields.take("step"))[:1])
            case "step.delta":
                yield from self._delta(index, fields.child("delta"))
            case "interaction.completed":
                self.ended = True
                yield from self.end_parts()
                yield from _ending(fields.child("interaction"))
            case "error":
                yield Failure(error=decode_error(payload))

    def _delta(self, index: int | None, delta: Fields) -> Iterator[Event]:
        match kind := delta.text("type"):
            case "text":
                yield from self.grow(index, Text, delta.text("text") or "")
            case "thought_summary":
                yield from self.grow(index, Reasoning, delta.child("content").text("text") or "")
            case "thought_signature":
                yield from self.grow(index, Reasoning, "", signature=delta.text("signature"))
            case "arguments_delta":
                yield from self.grow(index, ToolCall, delta.text("arguments") or "")
            case "text_annotation_delta":
                yield from self.grow(index, Text, "", citations=delta.items("annotations"))
            case "image" | "audio" | "video" | "document":
                yield self.start(object(), _parts({**delta.extra(), "type": kind})[0])
            case str() if _is_hosted(kind) and (at := self.index(index)) is not None:
                [part] = _parts({**delta.extra(), "type": kind})
                names = ("parts", "is_error", "extra")
                late = {name: value for name in names if (value := getattr(part, name, None))}
                yield PartDelta(index=at, text=getattr(part, "arguments", ""), fields=late)
            case _:
                yield Unknown()


class GeminiInteractions(Codec):
    name = "gemini-interactions"
    ignored_parameters = frozenset({"labels", "store"})
    last_frame_marks = (b"interaction.completed", b'"error"')
    encode_error = staticmethod(gemini.error)
    stream_decoder = staticmethod(_Stream)

    def recognises(self, call: Call) -> bool:
        return call.posts("/interactions", "model", "agent") and "input" in call.body

    def decode_request(self, call: Call) -> Request:
        fields = Fields(call.body)
        system, given = _parts(fields.take("system_instruction")), fields.take("input")
        messages = [Message(role="system", parts=system)] if system else []
        for role, items in groupby(given if isinstance(given, list) else [given], _role):
            messages += common.split_results(role, _parts(list(items)), {})
        tools = [*map(tool, fields.items("tools"))]
        previous = fields.text("previous_interaction_id")
        return common.request(fields, messages, tools, previous_response_id=previous)

    def decode_body(self, payload: JsonObject) -> Iterator[Event]:
        fields = Fields(payload)
        steps = fields.items("steps") or fields.items("outputs")
        yield _head(fields)
        yield from common.whole_parts(_parts([s for s in steps if kind_of(s) != "user_input"]))
        yield from _ending(fields)
