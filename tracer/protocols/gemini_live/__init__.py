"""A turn of Gemini Live is asked and answered with the parts of generateContent."""

from collections.abc import Iterator

from tracer.model.events import Event, Metadata
from tracer.model.jsonio import Json, JsonObject
from tracer.model.messages import Request
from tracer.protocols.codec import Call, Codec
from tracer.protocols.gemini import decode, stream
from tracer.protocols.parts.fields import Fields, kind_of
from tracer.protocols.wire.frames import Frame
from tracer.protocols.wire.sockets import TURN

PATHS = ("BidiGenerateContent", "BidiGenerateContentConstrained")
_COUNTS = {
    "responseTokenCount": "candidatesTokenCount",
    "responseTokensDetails": "candidatesTokensDetails",
}


def is_audio(part: Json) -> bool:
    return kind_of(Fields(part).peek("inlineData"), "mimeType").startswith("audio/")


class _Stream(stream.Stream):
    """Speech reads as its transcript or, where there is none, as audio without its sound."""

    def __init__(self) -> None:
        super().__init__()
        self._speech: list[Json] = []
        self._transcribed = self._waits_for_tools = False
        self._reason = "STOP"

    def decode(self, payload: JsonObject, frame: Frame) -> Iterator[Event]:
        fields = Fields(payload)
        if name := fields.text("responseId"):
            yield Metadata(id=name)
            return
        content = fields.child("serverContent")
        said = Fields(content.object("modelTurn") or {}).items("parts")
        parts = [part for part in said if not is_audio(part)]
        for part in filter(is_audio, said):
            self._speech = [{"inlineData": {"mimeType": part["inlineData"]["mimeType"]}}]
        if text := kind_of(content.take("outputTranscription"), "text"):
            self._transcribed = True
            parts.append({"text": text})
        for call in Fields(fields.take("toolCall")).items("functionCalls"):
            self._waits_for_tools = True
            parts.append({"functionCall": call})
        if content.flag("interrupted"):
            self._reason = "INTERRUPTED"
        over = content.flag("turnComplete")
        content.drop("generationComplete", "inputTranscription", "waitingForInput")
        counts = fields.object("usageMetadata")
        chunk = {
            "candidates": [content.extra() | self._candidate_of(parts, over)],
            "usageMetadata": counts and {_COUNTS.get(k, k): v for k, v in counts.items()},
            "error": fields.take("error"),
        }
        yield from super().decode(chunk, frame)

    def _candidate_of(self, parts: list[Json], over: bool) -> JsonObject:
        if not over or self.ended:
            return {"content": {"parts": parts}}
        unread = [] if self._transcribed else self._speech
        return {"content": {"parts": parts + unread}, "finishReason": self._reason}

    def close(self) -> list[Event]:
        """End a turn that waits for tools, since most models do not then say it is complete."""
        last = {"serverContent": {"turnComplete": True}}
        ending = self.decode(last, Frame(b"")) if self._waits_for_tools else ()
        return [*ending, *super().close()]


class GeminiLive(Codec):
    name = "gemini-live"
    stream_decoder = staticmethod(_Stream)

    def recognises(self, call: Call) -> bool:
        return call.method == TURN and call.path.endswith(PATHS)

    def decode_request(self, call: Call) -> Request:
        request = decode.request(call)
        fields = Fields(request.parameters)
        model = (fields.text("model") or "").rpartition("/")[2] or None
        previous = fields.text("previousResponseId")
        request = request.replace(model=model, previous_response_id=previous, stream=True)
        return request.replace(parameters=fields.extra())

    def continued(self, held: Request, request: Request) -> Request:
        """Add the held history, but the system prompt only once, since each turn restates it."""
        said = [message for message in request.messages if message.role != "system"]
        return super().continued(held, request.replace(messages=said))

    def decode_body(self, payload: JsonObject) -> Iterator[Event]:
        return _Stream().decode(payload, Frame(b""))
