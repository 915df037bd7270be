"""This module folds events into a response, and turns a response back into events."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from tracer.model.events import (
    Event,
    Failure,
    Finish,
    Metadata,
    PartDelta,
    PartEnd,
    PartStart,
    UsageUpdate,
)
from tracer.model.jsonio import merge
from tracer.model.messages import (
    Choice,
    Error,
    Message,
    Part,
    Reasoning,
    Response,
    Status,
    Text,
    ToolCall,
    Usage,
)

STREAMED_FIELD: dict[type, str] = {Text: "text", Reasoning: "text", ToolCall: "arguments"}


class _GrowingPart:
    def __init__(self, part: Part) -> None:
        self.start = part
        self.pieces: list[str] = []
        self.fields: dict[str, Any] = {}

    def add(self, delta: PartDelta) -> None:
        self.pieces.append(delta.text)
        for name, value in (delta.fields or {}).items():
            if name not in type(self.start).model_fields:
                continue
            if isinstance(value, list):
                self.fields.setdefault(name, list(getattr(self.start, name))).extend(value)
            else:
                self.fields[name] = value

    def whole(self) -> Part:
        name = STREAMED_FIELD.get(type(self.start))
        if name and self.pieces:
            text = getattr(self.start, name) + "".join(self.pieces)
            # A provider may cut an emoji between its two UTF-16 halves.
            halves = text.encode("utf-16", "surrogatepass")
            self.fields[name] = halves.decode("utf-16", "surrogatepass")
        return self.start.replace(**self.fields) if self.fields else self.start


def to_response(events: Iterable[Event], status: Status | None = None) -> Response:
    """Fold events into a response. Without a `status`, it is judged from the events."""
    head: dict[str, Any] = {}
    parts: defaultdict[int, dict[int, _GrowingPart]] = defaultdict(dict)
    finishes: dict[int, Finish] = {}
    usage: dict[str, Any] | None = None
    error: Error | None = None
    for event in events:
        match event:
            case PartDelta():
                growing = parts[event.choice]
                if event.index not in growing:
                    growing[event.index] = _GrowingPart(Text())
                growing[event.index].add(event)
            case PartStart() | PartEnd() if event.part is not None:
                parts[event.choice][event.index] = _GrowingPart(event.part)
            case Metadata():
                known = {name: getattr(event, name) or None for name in ("id", "model", "created")}
                head = merge(head, {**known, "extra": event.extra})
            case UsageUpdate():
                usage = merge(usage or {}, dict(event.usage))
            case Finish():
                finishes[event.choice] = event
            case Failure():
                error = event.error
    choices = [_choice(parts[index], finishes.get(index)) for index in sorted({*parts, *finishes})]
    status = status or ("failed" if error else "complete" if finishes else "interrupted")
    counts = None if usage is None else Usage(**usage)
    return Response(**head, choices=choices, usage=counts, error=error, status=status)


def _choice(growing: dict[int, _GrowingPart], finish: Finish | None) -> Choice:
    parts = [growing[index].whole() for index in sorted(growing)]
    finish = finish or Finish()
    message = Message(
        parts=[part for part in parts if not is_blank(part)], extra=finish.message_extra
    )
    reason, raw = finish.reason, finish.raw_reason
    return Choice(message=message, finish_reason=reason, raw_finish_reason=raw, extra=finish.extra)


def is_blank(part: Part) -> bool:
    return isinstance(part, Text) and not (part.text or part.extra or part.citations)


def to_events(response: Response) -> Iterator[Event]:
    """Yield the events that `to_response` folds back into `response`."""
    yield Metadata(**response.model_dump(include={"id", "model", "created", "extra"}))
    for number, choice in enumerate(response.choices):
        for index, part in enumerate(choice.message.parts):
            name = STREAMED_FIELD.get(type(part))
            empty = part.replace(**{name: ""}) if name else part
            yield PartStart(choice=number, index=index, part=empty)
            if name and (text := getattr(part, name)):
                yield PartDelta(choice=number, index=index, text=text)
            yield PartEnd(choice=number, index=index)
        if choice.finish_reason or response.status == "complete":
            yield Finish(
                choice=number,
                reason=choice.finish_reason,
                raw_reason=choice.raw_finish_reason,
                extra=choice.extra,
                message_extra=choice.message.extra,
            )
    if response.usage:
        yield UsageUpdate(usage=response.usage)
    if response.error:
        yield Failure(error=response.error)
