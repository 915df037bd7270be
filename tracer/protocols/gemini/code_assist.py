"""This codec only reads Google's Code Assist, which wraps Gemini's requests and answers."""

from collections.abc import Iterator

from tracer.model import jsonio
from tracer.model.events import Event
from tracer.model.jsonio import JsonObject
from tracer.model.messages import Request
from tracer.protocols.codec import Call, Codec
from tracer.protocols.gemini import Gemini, decode, encode, stream
from tracer.protocols.parts.fields import Fields
from tracer.protocols.wire.frames import Frame


def _inner(payload: JsonObject) -> JsonObject:
    return Fields(payload).object("response") or payload


class _Stream(stream.Stream):
    def decode(self, payload: JsonObject, frame: Frame) -> Iterator[Event]:
        return super().decode(_inner(payload), frame)


class CodeAssist(Codec):
    name = "gemini"
    operation = "code-assist"
    ignored_parameters = Gemini.ignored_parameters | {"project", "sessionId", "user_prompt_id"}
    last_frame_marks = Gemini.last_frame_marks
    spellings = Gemini.spellings
    encode_error = staticmethod(encode.error)
    stream_decoder = staticmethod(_Stream)

    def recognises(self, call: Call) -> bool:
        asks = call.posts((":generateContent", ":streamGenerateContent"), "request")
        return asks and jsonio.dig(call.body, "request.contents") is not None

    def decode_request(self, call: Call) -> Request:
        outer = Fields(call.body)
        inner = decode.request(call.with_body(outer.take("request")))
        model = outer.text("model")
        parameters = outer.extra() | inner.parameters
        return inner.replace(model=model, parameters=parameters)

    def decode_body(self, payload: JsonObject) -> Iterator[Event]:
        return stream.body(_inner(payload))
