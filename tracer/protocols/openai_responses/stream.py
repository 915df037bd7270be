from collections.abc import Hashable, Iterator

from tracer.model.events import Event, Failure, PartEnd, Unknown
from tracer.model.jsonio import JsonObject
from tracer.model.messages import Part, Reasoning, Text, ToolCall
from tracer.protocols.codec import StreamDecoder, decode_error
from tracer.protocols.openai_responses import decode
from tracer.protocols.parts.fields import Fields, kind_of
from tracer.protocols.wire.frames import Frame

_DELTAS: dict[str, type[Text | Reasoning | ToolCall]] = {
    "response.output_text.delta": Text,
    "response.refusal.delta": Text,
    # The next three are those of the Realtime API.
    "response.output_audio_transcript.delta": Text,
    "response.audio_transcript.delta": Text,
    "response.text.delta": Text,
    "response.reasoning_summary_text.delta": Reasoning,
    "response.reasoning_text.delta": Reasoning,
    "response.function_call_arguments.delta": ToolCall,
    "response.custom_tool_call_input.delta": ToolCall,
    "response.mcp_call_arguments.delta": ToolCall,
}
_OPENINGS = ("response.created", "response.queued", "response.in_progress")
ENDINGS = ("response.completed", "response.incomplete", "response.failed", "response.done")


class Stream(StreamDecoder):
    """Events are put in the order of their numbers, and repeats are dropped."""

    def __init__(self) -> None:
        super().__init__()
        self._next = 0
        self._early: dict[int, list[tuple[Frame, JsonObject]]] = {}
        self._seen: set[bytes] = set()
        self._items: dict[Hashable, Hashable] = {}
        self._latest_item: Hashable = None
        self._whole: dict[int, Part] = {}

    def feed(self, frame: Frame) -> list[Event]:
        if not frame.data or frame.data.startswith(b"[DONE]"):
            return []
        payload = self.payload(frame)
        number = payload.get("sequence_number") if isinstance(payload, dict) else None
        if type(number) is not int:
            return self.events_of(frame, payload)
        if frame.data in self._seen:
            return []
        self._seen.add(frame.data)
        if payload.get("type") == "response.created":
            self._next = max(self._next, number)
        if number < self._next:
            return self.events_of(frame, payload)
        if number == self._next and not self._early:
            self._next += 1
            return self.events_of(frame, payload)
        self._early.setdefault(number, []).append((frame, payload))
        events = []
        while self._next in self._early:
            events += self._release(self._next)
            self._next += 1
        return events

    def close(self) -> list[Event]:
        return [event for number in sorted(self._early) for event in self._release(number)]

    def _release(self, number: int) -> list[Event]:
        return [event for held in self._early.pop(number) for event in self.events_of(*held)]

    def plain_text(self, payload: JsonObject) -> tuple[int, str] | None:
        if payload.get("type") != "response.output_text.delta":
            return None
        position, content = key = payload.get("output_index"), payload.get("content_index")
        item_id, text = payload.get("item_id"), payload.get("delta")
        if not (type(position) is type(content) is int and type(item_id) is type(text) is str):
            return None
        if not (item_id and text) or (index := self.index(key)) is None:
            return None
        self._items[item_id] = self._latest_item = position
        return index, text

    def decode(self, payload: JsonObject, frame: Frame) -> Iterator[Event]:
        fields = Fields(payload)
        kind = fields.text("type") or frame.name or ""
        if part_type := _DELTAS.get(kind):
            marks = {"refusal": True} if kind == "response.refusal.delta" else {}
            key = self._key(fields, part_type is Text)
            yield from self.grow(key, part_type, fields.text("delta") or "", 0, **marks)
        elif kind == "response.output_text.annotation.added":
            yield from self.grow(self._key(fields), Text, "", citations=[fields.take("annotation")])
        elif kind in ("response.output_item.added", "response.output_item.done"):
            yield from self._item(fields, done=kind.endswith("done"))
        elif kind in _OPENINGS:
            yield decode.metadata(fields.object("response") or {})
        elif kind in ENDINGS:
            yield from self._end(fields.object("response") or {})
        elif kind == "error" or payload.get("error"):
            fields.drop("sequence_number")
            yield Failure(error=decode_error(fields.extra()))
        elif not kind.startswith("response."):
            yield Unknown()

    def _key(self, fields: Fields, by_content: bool = True) -> tuple[Hashable, int]:
        """Return an event's item, and which of its contents is meant. Some servers give only the
        item's id, and some change that id from one event to the next."""
        item_id = fields.text("item_id") or kind_of(fields.peek("item"), "id") or None
        position: Hashable = fields.number("output_index")
        if position is None:
            position = self._items.get(item_id, item_id) if item_id else self._latest_item
        self._items[item_id] = self._latest_item = position
        return position, (fields.number("content_index") or 0) if by_content else 0

    def _item(self, fields: Fields, done: bool) -> Iterator[Event]:
        position, _ = self._key(fields)
        item = fields.take("item")
        for content, part in enumerate(decode.item_parts(item)):
            index = self.index((position, content))
            if index is None:
                # Deltas restate whatever text an opening item already holds.
                grows = isinstance(part, ToolCall) and "type" not in part.extra and not done
                opening = part.replace(arguments="") if grows else part
                yield (started := self.start((position, content), opening))
                index = started.index
            if done:
                self._whole[index] = part
                yield PartEnd(index=index, part=part)

    def _end(self, snapshot: JsonObject) -> Iterator[Event]:
        """End with the last snapshot, which overrules the stream unless its output is empty."""
        self.ended = True
        yield decode.metadata(snapshot)
        parts = decode.output_parts(snapshot)
        started = len(self._indexes.get(0, ()))
        for index in range(max(started, len(parts)) if parts else 0):
            part = parts[index] if index < len(parts) else Text()
            if index >= started:
                yield self.start(object(), part)
            if self._whole.get(index) != part:
                yield PartEnd(index=index, part=part)
        yield from decode.ending(snapshot, parts or list(self._whole.values()))
