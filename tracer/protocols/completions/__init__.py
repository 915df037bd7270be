"""This codec reads OpenAI's and Anthropic's legacy text completions, but does not write them."""

from collections.abc import Iterator

from tracer.model.events import Event
from tracer.model.jsonio import JsonObject
from tracer.model.messages import Message, Request
from tracer.protocols.codec import Call, Codec
from tracer.protocols.openai_chat import OPENAI_BOOKKEEPING
from tracer.protocols.openai_chat import decode as chat
from tracer.protocols.openai_chat.stream import Stream as ChatStream
from tracer.protocols.parts import common
from tracer.protocols.parts.fields import Fields
from tracer.protocols.wire.frames import Frame

_ANTHROPICS_REASONS = {"stop_sequence": "stop", "max_tokens": "length"}


def _as_chat(payload: JsonObject, holder: str) -> JsonObject:
    """Return `payload` in the shape of a chat completion, with each text under `holder`."""
    fields = Fields(payload)
    choices = fields.items("choices")
    if (text := fields.text("completion")) is not None:
        stopped = fields.text("stop_reason")
        choices = [{"text": text, "finish_reason": _ANTHROPICS_REASONS.get(stopped or "", stopped)}]
    moved = [
        {holder: {"content": choice.text("text")}, **choice.extra()}
        for choice in map(Fields, choices)
    ]
    return {**fields.extra(), "choices": moved}


class _Stream(ChatStream):
    def decode(self, payload: JsonObject, frame: Frame) -> Iterator[Event]:
        self.ended = self.ended or ("completion" in payload and bool(payload.get("stop_reason")))
        return super().decode(_as_chat(payload, "delta"), frame)


class Completions(Codec):
    name = "completions"
    ignored_parameters = OPENAI_BOOKKEEPING - {"stream_options.include_usage"}
    defaults = frozenset(
        {
            "n=1",
            "best_of=1",
            "echo=false",
            "frequency_penalty=0",
            "presence_penalty=0",
            "logit_bias={}",
            "stop=[]",
        }
    )
    last_frame_marks = (b"[DONE]", b'"error"', b"stop_reason")
    stream_decoder = staticmethod(_Stream)

    def recognises(self, call: Call) -> bool:
        return call.posts(("/completions", "/v1/complete"), "prompt")

    def decode_request(self, call: Call) -> Request:
        fields = Fields(call.body)
        prompt = Message(role="user", parts=common.input_parts(fields.take("prompt")))
        return common.request(fields, [prompt], [], model=chat.model_of(call, fields))

    def decode_body(self, payload: JsonObject) -> Iterator[Event]:
        return chat.body(_as_chat(payload, "message"))
