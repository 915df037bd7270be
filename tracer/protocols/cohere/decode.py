from collections.abc import Iterator

from tracer.model.events import Event, Failure, Metadata, Unknown, UsageUpdate
from tracer.model.jsonio import JsonObject
from tracer.model.messages import Error, Reasoning, Text, ToolCall
from tracer.protocols.codec import StreamDecoder
from tracer.protocols.openai_chat import decode as chat
from tracer.protocols.parts import common
from tracer.protocols.parts.fields import Fields, kind_of
from tracer.protocols.wire.frames import Frame

FINISH_REASONS: common.Reasons = {
    "COMPLETE": "stop",
    "MAX_TOKENS": "length",
    "TOOL_CALL": "tool_calls",
    "ERROR": "error",
    "ERROR_TOXIC": "content_filter",
    "STOP_SEQUENCE": "stop",
    "TIMEOUT": "error",
}
# `billed_units` is what is charged for, and leaves out Cohere's own prompt.
USAGE = {
    "input_tokens": "tokens.input_tokens",
    "output_tokens": "tokens.output_tokens",
    "reasoning_tokens": "tokens.reasoning_tokens",
    "cache_read_tokens": "cached_tokens",
}


def ending(fields: Fields, message_extra: JsonObject, usage_key: str = "usage") -> Iterator[Event]:
    raw = fields.text("finish_reason")
    yield common.finish(FINISH_REASONS, raw, message_extra=message_extra)
    if (value := fields.object(usage_key)) is not None:
        yield UsageUpdate(usage=common.usage(value, USAGE))
    if (said := fields.text("error")) or raw == "ERROR":
        yield Failure(error=Error(message=said or "The generation failed."))


def body(payload: JsonObject) -> Iterator[Event]:
    fields = Fields(payload)
    message = chat.message({**(fields.object("message") or {}), "role": "assistant"})
    yield Metadata(id=fields.text("id"))
    yield from common.whole_parts(message.parts)
    yield from ending(fields, message.extra)


class Stream(StreamDecoder):
    def __init__(self) -> None:
        super().__init__()
        self._plan: list[str] = []
        self._citations: list[object] = []

    def decode(self, payload: JsonObject, frame: Frame) -> Iterator[Event]:
        fields = Fields(payload)
        index, delta = fields.number("index"), fields.child("delta")
        said = delta.child("message")
        match fields.text("type") or frame.name:
            case "content-start" | "content-delta":
                content = said.object("content") or {}
                for key, kind in (("thinking", Reasoning), ("text", Text)):
                    if text := kind_of(content, key):
                        yield from self.grow((key, index), kind, text)
            case "tool-call-start":
                yield self.start(("call", index), chat.tool_call(said.take("tool_calls")))
            case "tool-call-delta":
                call = chat.tool_call(said.take("tool_calls"))
                yield from self.grow(("call", index), ToolCall, call.arguments)
            case "tool-plan-delta":
                self._plan.append(said.text("tool_plan") or "")
            case "citation-start":
                self._citations.append(said.take("citations"))
            case "message-start":
                yield Metadata(id=fields.text("id"))
            case "message-end":
                self.ended = True
                extra = {"tool_plan": "".join(self._plan), "citations": self._citations}
                yield from self.end_parts()
                yield from ending(delta, {key: value for key, value in extra.items() if value})
            case "content-end" | "tool-call-end" | "citation-end":
                pass
            case _:
                yield Unknown()
