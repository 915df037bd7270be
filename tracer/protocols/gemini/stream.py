"""This module decodes Gemini's answers. A whole one reads as a stream of one chunk."""

from collections import defaultdict
from collections.abc import Iterator

from tracer.model import jsonio
from tracer.model.events import Event, Failure, Finish, Metadata, PartDelta, Unknown, UsageUpdate
from tracer.model.fold import is_blank
from tracer.model.jsonio import JsonObject
from tracer.model.messages import Part, Reasoning, Text, ToolCall
from tracer.protocols.codec import StreamDecoder, decode_error
from tracer.protocols.gemini.built_in import Pairs
from tracer.protocols.gemini.decode import FINISH_REASONS, content_part, usage
from tracer.protocols.gemini.pieces import Calls, GrowingCall
from tracer.protocols.parts.fields import Fields
from tracer.protocols.wire.frames import Frame


def body(payload: JsonObject) -> Iterator[Event]:
    stream = Stream()
    yield from stream.decode(payload, Frame(b""))
    yield from stream.close()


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
        self._pairs: defaultdict[int, Pairs] = defaultdict(Pairs)
        self._calls: defaultdict[int, Calls] = defaultdict(Calls)
        self._growing: dict[GrowingCall, int] = {}
        """These calls still have their arguments held back. Each maps to its candidate."""

    def close(self) -> list[Event]:
        return [self._complete(call) for call in list(self._growing)]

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
            name, model = fields.text("responseId"), fields.text("modelVersion")
            yield Metadata(id=name, model=model, extra=fields.extra())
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
        for value in Fields(candidate.take("content")).items("parts"):
            if call := self._calls[number].take(value):
                yield from self._piece(number, call)
            elif not is_blank(part := content_part(value)):
                yield from self._add(number, self._pairs[number].named(part))
        raw = candidate.text("finishReason") or candidate.number("finishReason")
        extra = self._extras[number] = self._extras.get(number, {}) | candidate.extra()
        if raw:
            reason = FINISH_REASONS.get(raw, "other")
            reason = "tool_calls" if reason == "stop" and number in self._called else reason
            self._finished.add(number)
            self.ended = self._finished == self._open.keys()
            yield from [self._complete(c) for c, n in list(self._growing.items()) if n == number]
            yield from self.end_parts(number)
            yield Finish(choice=number, reason=reason, raw_reason=raw, extra=extra)

    def _piece(self, number: int, call: GrowingCall) -> Iterator[Event]:
        if call not in self._growing:
            self._growing[call], self._open[number] = number, None
            self._called.add(number)
            yield self.start(call, ToolCall(id=call.id or None, name=call.name), number)
        if not call.is_open:
            yield self._complete(call)

    def _complete(self, call: GrowingCall) -> Event:
        """Give a call its arguments. They come by path in any order, so are known only now."""
        number, whole = self._growing.pop(call), dict(content_part(call.whole()))
        index = self.index(call, number) or 0
        late = {name: whole[name] for name in ("id", "name", "extra")}
        return PartDelta(choice=number, index=index, text=whole["arguments"], fields=late)

    def _add(self, number: int, part: Part) -> Iterator[Event]:
        if isinstance(part, Text | Reasoning):
            kind, key = self._open[number] or (None, None)
            key = key if kind is type(part) else object()
            marks = {name: v for name, v in part if v and name in ("extra", "signature")}
            yield from self.grow(key, type(part), part.text, number, **marks)
            self._open[number] = None if marks else (type(part), key)
        else:
            self._open[number] = None
            if isinstance(part, ToolCall) and not part.provider_run:
                self._called.add(number)
            yield self.start(object(), part, number)
