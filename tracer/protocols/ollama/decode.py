from collections.abc import Iterator

from tracer.model import jsonio
from tracer.model.events import Event, Failure, Finish, Metadata, UsageUpdate
from tracer.model.jsonio import Json, JsonObject
from tracer.model.messages import (
    Media,
    Message,
    Part,
    Reasoning,
    Request,
    Text,
    ToolCall,
    ToolResult,
)
from tracer.protocols.codec import Call, StreamDecoder, decode_error
from tracer.protocols.openai_chat.decode import tool
from tracer.protocols.parts import common
from tracer.protocols.parts.fields import Fields
from tracer.protocols.parts.memo import decoded_once
from tracer.protocols.wire.frames import Frame

FINISH_REASONS: common.Reasons = {"stop": "stop", "length": "length"}
USAGE = {"input_tokens": "prompt_eval_count", "output_tokens": "eval_count"}
# An image comes with no type, but its first bytes tell, even in base64.
_IMAGE_TYPES = {
    "iVBOR": "image/png",
    "/9j/": "image/jpeg",
    "R0lG": "image/gif",
    "UklG": "image/webp",
}


def request(call: Call) -> Request:
    fields = Fields(call.body)
    items = fields.items("messages")
    if call.path.endswith("/generate"):
        if system := fields.text("system"):
            items = [*items, {"role": "system", "content": system}]
        items = [*items, {"content": fields.take("prompt"), "images": fields.take("images")}]
    tools = [tool(item) for item in fields.items("tools")]
    stream = fields.flag("stream") if "stream" in fields else True
    return common.request(fields, [*map(_message, items)], tools, stream=stream)


@decoded_once
def _message(value: Json) -> Message:
    fields = Fields(value)
    role, parts = common.take_role(fields), _parts(fields, "content")
    if role == "tool":
        name = fields.text("tool_name") or fields.text("name")
        parts = [ToolResult(call_id=fields.text("tool_call_id"), name=name, parts=parts)]
    return Message(role=role, parts=parts, extra=fields.extra())


def _parts(fields: Fields, text_key: str) -> list[Part]:
    parts: list[Part] = []
    if thinking := fields.text("thinking"):
        parts.append(Reasoning(text=thinking))
    if text := fields.text(text_key):
        parts.append(Text(text=text))
    return [*parts, *map(_image, fields.items("images")), *map(_call, fields.items("tool_calls"))]


def _image(data: Json) -> Part:
    if not isinstance(data, str):
        return common.opaque(data)
    known = (kind for start, kind in _IMAGE_TYPES.items() if data.startswith(start))
    return Media(media_type=next(known, None), data=data)


def _call(value: Json) -> ToolCall:
    fields = Fields(value)
    fields.take_if("type", "function")
    function = fields.child("function")
    function.drop("index")
    arguments = common.arguments_text(function.take("arguments")) or "{}"
    return common.call(fields, function, fields.text("id"), arguments)


def body(payload: JsonObject) -> Iterator[Event]:
    return Stream().decode(payload, Frame(b""))


class Stream(StreamDecoder):
    def __init__(self) -> None:
        super().__init__()
        self._named = self._called = False
        self._logprobs: list[Json] = []

    def decode(self, payload: JsonObject, frame: Frame) -> Iterator[Event]:
        if payload.get("error"):
            yield Failure(error=decode_error(payload))
            return
        fields = Fields(payload)
        model = fields.text("model")
        if not self._named:
            self._named = True
            yield Metadata(model=model)
        self._logprobs += fields.items("logprobs")
        said = fields.object("message")
        for part in _parts(fields, "response") if said is None else _parts(Fields(said), "content"):
            if isinstance(part, Text | Reasoning):
                yield from self.grow(part.type, type(part), part.text)
            else:
                self._called = self._called or isinstance(part, ToolCall)
                yield self.start(object(), part)
        if fields.flag("done"):
            yield from self._end(fields)

    def _end(self, fields: Fields) -> Iterator[Event]:
        self.ended = True
        raw = fields.text("done_reason")
        reason = FINISH_REASONS.get(raw or "stop", "other")
        counts = common.read_usage(fields, USAGE)
        yield from self.end_parts()
        yield Metadata(extra=jsonio.merge(fields.extra(), {"logprobs": self._logprobs or None}))
        called = reason == "stop" and self._called
        yield Finish(reason="tool_calls" if called else reason, raw_reason=raw)
        if any(count is not None for count in counts.values()):
            yield UsageUpdate(usage=common.make_usage(counts, Fields({})))
