"""This codec reads version 1 of Cohere's chat API, but does not write it."""

from collections.abc import Iterator

from tracer.model import jsonio
from tracer.model.events import Event, Metadata, PartEnd
from tracer.model.jsonio import Json, JsonObject
from tracer.model.messages import Message, Part, Request, Role, Text, ToolResult
from tracer.protocols.codec import Call, Codec, StreamDecoder
from tracer.protocols.cohere import encode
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
    calls = map(Fields, fields.items("tool_calls"))
    return [common.call(call, call, None, call.object("parameters") or {}) for call in calls]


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


def _answer(fields: Fields) -> tuple[Metadata, list[Part]]:
    head = Metadata(id=fields.text("response_id") or fields.text("generation_id"))
    text = Text(text=fields.text("text") or "", citations=fields.items("citations"))
    return head, [text, *_calls(fields)]


class _Stream(StreamDecoder):
    def decode(self, payload: JsonObject, frame: Frame) -> Iterator[Event]:
        fields = Fields(payload)
        match fields.text("event_type"):
            case "text-generation":
                yield from self.grow(0, Text, fields.text("text") or "")
            case "stream-end":
                self.ended = True
                stopped = {"finish_reason": payload.get("finish_reason")}
                whole = Fields(stopped | (fields.object("response") or {}))
                head, parts = _answer(whole)
                yield head
                for index, part in enumerate(parts):
                    was_streamed = index == self.index(index) == 0
                    yield PartEnd(index=0, part=part) if was_streamed else self.start(index, part)
                yield from ending(whole, {}, "meta")


class CohereV1(Codec):
    name = "cohere"
    operation = "v1"
    last_frame_marks = (b"stream-end",)
    stream_decoder = staticmethod(_Stream)
    encode_error = staticmethod(encode.error)

    def recognises(self, call: Call) -> bool:
        return call.posts("/v1/chat", "message", "tool_results")

    def decode_request(self, call: Call) -> Request:
        fields = Fields(call.body)
        system = {"role": "SYSTEM", "message": fields.take("preamble")}
        latest = {"message": fields.take("message"), "tool_results": fields.take("tool_results")}
        items = system, *fields.items("chat_history"), latest
        messages = [message for item in items for message in _messages(item)]
        tools = [common.tool(each, each, None) for each in map(Fields, fields.items("tools"))]
        held = fields.text("conversation_id")
        return common.request(fields, messages, tools, conversation_id=held)

    def decode_body(self, payload: JsonObject) -> Iterator[Event]:
        head, parts = _answer(fields := Fields(payload))
        yield head
        yield from common.whole_parts(parts)
        yield from ending(fields, {}, "meta")
