"""Cohere's chat API, version 1. Decoded only."""

from collections.abc import Iterator

from tracer.model import jsonio
from tracer.model.events import Event, Metadata, PartEnd
from tracer.model.jsonio import Json, JsonObject
from tracer.model.messages import (
    Error,
    Message,
    Part,
    Request,
    Role,
    Text,
    Tool,
    ToolCall,
    ToolResult,
)
from tracer.protocols.codec import Call, Codec, StreamDecoder
from tracer.protocols.cohere.decode import ending
from tracer.protocols.parts import common
from tracer.protocols.parts.fields import Fields, kind_of
from tracer.protocols.wire.frames import Frame

_ROLES: dict[str, Role] = {
    "USER": "user",
    "CHATBOT": "assistant",
    "SYSTEM": "system",
    "TOOL": "tool",
}


def _calls(fields: Fields) -> list[Part]:
    return [
        ToolCall(
            name=call.text("name") or "",
            arguments=jsonio.dumps(call.object("parameters") or {}),
            extra=call.extra(),
        )
        for call in map(Fields, fields.items("tool_calls"))
    ]


def _result(value: Json) -> Message:
    fields = Fields(value)
    parts: list[Part] = [Text(text=jsonio.dumps(fields.take("outputs")))]
    name = fields.child("call").text("name")
    return Message(role="tool", parts=[ToolResult(name=name, parts=parts, extra=fields.extra())])


def _messages(value: Json) -> list[Message]:
    fields = Fields(value)
    named = kind_of(value, "role")
    role = _ROLES[named.upper()] if named.upper() in _ROLES and fields.take("role") else "user"
    results = [*map(_result, fields.items("tool_results"))]
    parts = common.without_blanks([Text(text=fields.text("message") or ""), *_calls(fields)])
    rest = fields.extra()
    return [*results, Message(role=role, parts=parts, extra=rest)] if parts or rest else results


def _tool(value: Json) -> Tool:
    fields = Fields(value)
    return Tool(
        name=fields.text("name") or "", description=fields.text("description"), extra=fields.extra()
    )


def _answer(fields: Fields) -> tuple[Metadata, list[Part]]:
    head = Metadata(id=fields.text("response_id") or fields.text("generation_id"))
    return head, [
        Text(text=fields.text("text") or "", citations=fields.items("citations")),
        *_calls(fields),
    ]


class _Stream(StreamDecoder):
    def decode(self, payload: JsonObject, frame: Frame) -> Iterator[Event]:
        fields = Fields(payload)
        match fields.text("event_type"):
            case "text-generation":
                yield from self.grow(0, Text, fields.text("text") or "")
            case "stream-end":
                self.ended = True
                whole = Fields(
                    {
                        "finish_reason": payload.get("finish_reason"),
                        **(fields.object("response") or {}),
                    }
                )
                head, parts = _answer(whole)
                yield head
                for index, part in enumerate(parts):
                    yield (
                        PartEnd(index=0, part=part)
                        if index == self.index(index) == 0
                        else self.start(index, part)
                    )
                yield from ending(whole, {}, "meta")


class CohereV1(Codec):
    name = "cohere"
    operation = "v1"
    last_frame_marks = (b"stream-end",)

    def recognises(self, call: Call) -> bool:
        return call.posts("/v1/chat", "message", "tool_results")

    def decode_request(self, call: Call) -> Request:
        fields = Fields(call.body)
        system = {"role": "SYSTEM", "message": fields.take("preamble")}
        latest = {"message": fields.take("message"), "tool_results": fields.take("tool_results")}
        return Request(
            model=fields.text("model"),
            messages=[
                m
                for item in (system, *fields.items("chat_history"), latest)
                for m in _messages(item)
            ],
            tools=[*map(_tool, fields.items("tools"))],
            stream=fields.flag("stream"),
            conversation_id=fields.text("conversation_id"),
            parameters=fields.extra(),
        )

    def decode_body(self, payload: JsonObject) -> Iterator[Event]:
        head, parts = _answer(fields := Fields(payload))
        yield head
        yield from common.whole_parts(parts)
        yield from ending(fields, {}, "meta")

    def stream_decoder(self) -> StreamDecoder:
        return _Stream()

    def encode_error(self, status: int, error: Error) -> JsonObject:
        return {"message": error.message}
