import re
from collections.abc import Iterator

from tracer.model.events import Event, Failure, Finish, Metadata, PartDelta, Unknown
from tracer.model.jsonio import JsonObject
from tracer.model.messages import FinishReason, Reasoning, Text, ToolCall
from tracer.protocols.ag_ui import decode
from tracer.protocols.codec import StreamDecoder, decode_error
from tracer.protocols.parts.fields import Fields, kind_of
from tracer.protocols.wire.frames import Frame

ENDINGS = ("RUN_FINISHED", "RUN_ERROR")

_TYPES = re.compile(
    r"RAW|CUSTOM|RUN_(STARTED|FINISHED|ERROR)|STEP_(STARTED|FINISHED)"
    r"|(TEXT_MESSAGE|TOOL_CALL|REASONING|THINKING|SUBAGENT)_[A-Z_]+"
    r"|(STATE|MESSAGES|ACTIVITY)_(SNAPSHOT|DELTA)"
)
_DELTAS: dict[str, type[Text | Reasoning]] = {
    "TEXT_MESSAGE_CONTENT": Text,
    "TEXT_MESSAGE_CHUNK": Text,
    "REASONING_MESSAGE_CONTENT": Reasoning,
    "REASONING_MESSAGE_CHUNK": Reasoning,
    "THINKING_TEXT_MESSAGE_CONTENT": Reasoning,
}


def is_event_type(name: str) -> bool:
    return _TYPES.fullmatch(name) is not None


class Stream(StreamDecoder):
    """A run is one answer. A call whose result comes within it was run by the back end."""

    def __init__(self) -> None:
        super().__init__()
        self._latest: dict[type, str] = {}
        self._waiting: set[str] = set()
        self._others: set[str] = set()
        """These are the ids of messages that the back end echoes, and are not the assistant's."""

    def decode(self, payload: JsonObject, frame: Frame) -> Iterator[Event]:
        fields = Fields(payload)
        kind = fields.text("type") or ""
        fields.drop("timestamp", "rawEvent", "__typename")
        if kind.startswith("TEXT_") and fields.text("role") not in (None, "assistant"):
            self._others.add(kind_of(payload, "messageId"))
        if part := _DELTAS.get(kind):
            if (name := self._named(part, fields.text("messageId"))) not in self._others:
                yield from self.grow((part, name), part, fields.text("delta") or "")
        elif kind in ("TOOL_CALL_START", "TOOL_CALL_ARGS", "TOOL_CALL_CHUNK"):
            yield from self._call(fields)
        elif kind == "TOOL_CALL_RESULT":
            result = decode.result(fields)
            self._waiting.discard(result.call_id or "")
            if (index := self.index((ToolCall, result.call_id))) is not None:
                yield PartDelta(index=index, fields={"provider_run": True})
            yield self.start(object(), result)
        elif kind == "REASONING_ENCRYPTED_VALUE" and fields.text("subtype") == "message":
            key, signature = (Reasoning, fields.text("entityId")), fields.text("encryptedValue")
            yield from self.grow(key, Reasoning, "", signature=signature)
        elif kind == "RUN_STARTED":
            fields.drop("input")
            yield Metadata(id=kind_of(payload, "runId"), extra=fields.extra())
        elif kind == "RUN_FINISHED":
            yield from self._finish(fields)
        elif kind == "RUN_ERROR":
            self.ended = True
            yield Failure(error=decode_error(fields.extra()))
        elif not kind.endswith(("_START", "_END")):
            yield Unknown()

    def _named(self, part: type, name: str | None) -> str:
        """Return the id that a chunk belongs to, which only the first of a run need give."""
        self._latest[part] = name or self._latest.get(part, "")
        return self._latest[part]

    def _call(self, fields: Fields) -> Iterator[Event]:
        name = self._named(ToolCall, fields.text("toolCallId"))
        if self.index(key := (ToolCall, name)) is None:
            self._waiting.add(name)
            yield self.start(key, ToolCall(id=name or None, name=fields.text("toolCallName") or ""))
        if text := fields.text("delta"):
            yield from self.grow(key, ToolCall, text)

    def _finish(self, fields: Fields) -> Iterator[Event]:
        """End the run. Its `usage` is of the back end's model calls, and must not count twice."""
        self.ended = True
        fields.drop("threadId", "runId")
        outcome = kind_of(fields.peek("outcome")) or None
        reason: FinishReason = "stop" if outcome in (None, "success") else "other"
        yield from self.end_parts()
        reason = "tool_calls" if self._waiting else reason
        yield Finish(reason=reason, raw_reason=outcome, extra=fields.extra())
