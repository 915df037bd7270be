"""Gemini's answers. A whole one reads as a stream of one chunk."""

from collections.abc import Iterator

from tracer.model import jsonio
from tracer.model.events import Event, Failure, Finish, Metadata, Unknown, UsageUpdate
from tracer.model.jsonio import JsonObject
from tracer.model.messages import (
    Part,
    Reasoning,
    Text,
    ToolCall,
)
from tracer.protocols.codec import StreamDecoder, decode_error
from tracer.protocols.framing.frames import Frame
from tracer.protocols.gemini.decode import FINISH_REASONS, content_part, usage
from tracer.protocols.parts import common
from tracer.protocols.parts.fields import Fields


def body(payload: JsonObject) -> Iterator[Event]:
    return Stream().decode(payload, Frame(b""))


class Stream(StreamDecoder):
    """Each chunk is a small response. Text goes on in the part before it, until that is signed."""

    def __init__(self) -> None:
        super().__init__()
        self._usage: JsonObject = {}
        self._named = False
        self._open: dict[int, tuple[type[Part], object] | None] = {}
        self._called: set[int] = set()
        self._finished: set[int] = set()
        self._extras: dict[int, JsonObject] = {}

    def decode(self, payload: JsonObject, frame: Frame) -> Iterator[Event]:
        if payload.get("error"):
            yield Failure(error=decode_error(payload))
            return
        fields = Fields(payload)
        candidates, counts = fields.items("candidates"), fields.object("usageMetadata")
        if not (candidates or counts or "promptFeedback" in fields):
            yield Unknown()
        elif not self._named:
            self._named = True
            yield Metadata(
                id=fields.text("responseId"),
                model=fields.text("modelVersion"),
                extra=fields.extra(),
            )
        for position, candidate in enumerate(map(Fields, candidates)):
            number = candidate.number("index")
            yield from self._candidate(position if number is None else number, candidate)
        if jsonio.dig(payload, "promptFeedback.blockReason"):
            self.ended = True
            yield Finish(reason="content_filter")
        if counts is not None:
            self._usage = jsonio.merge(self._usage, counts)
            yield UsageUpdate(usage=usage(self._usage))

    def _candidate(self, number: int, candidate: Fields) -> Iterator[Event]:
        self._open.setdefault(number, None)
        for part in common.without_blanks(
            map(content_part, Fields(candidate.take("content")).items("parts"))
        ):
            yield from self._add(number, part)
        raw = candidate.text("finishReason") or candidate.number("finishReason")
        extra = self._extras[number] = self._extras.get(number, {}) | candidate.extra()
        if raw:
            reason = FINISH_REASONS.get(raw, "other")
            reason = "tool_calls" if reason == "stop" and number in self._called else reason
            self._finished.add(number)
            self.ended = self._finished == self._open.keys()
            yield from self.end_parts(number)
            yield Finish(choice=number, reason=reason, raw_reason=raw, extra=extra)

    def _add(self, number: int, part: Part) -> Iterator[Event]:
        if isinstance(part, Text | Reasoning):
            kind, key = self._open[number] or (None, None)
            key = key if kind is type(part) else object()
            marks = {
                name: value
                for name in ("extra", "signature")
                if (value := getattr(part, name, None))
            }
            yield from self.grow(key, type(part), part.text, number, **marks)
            self._open[number] = None if marks else (type(part), key)
        else:
            self._open[number] = None
            if isinstance(part, ToolCall):
                self._called.add(number)
            yield self.start(object(), part, number)
