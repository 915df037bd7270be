"""Several codecs do these small things alike."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any, Literal

from tracer.model import jsonio
from tracer.model.events import Event, Finish, Metadata, PartEnd, PartStart
from tracer.model.fold import is_blank
from tracer.model.jsonio import Json, JsonObject
from tracer.model.messages import (
    Choice,
    FinishReason,
    Media,
    Message,
    Opaque,
    Part,
    Request,
    Role,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    Usage,
)
from tracer.protocols.parts.fields import Fields, kind_of

type MediaKind = Literal["image", "audio", "video", "document"]
type Reasons = dict[Any, FinishReason]

_DATA_URL = re.compile(r"data:([^,]{0,200});base64,")
_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "model": "assistant",
    "tool": "tool",
    "function": "tool",
}


def take_role(fields: Fields) -> Role:
    """Take the unified role. A provider's other word for it stays among the extra fields."""
    role = _ROLES.get(str(fields.peek("role")), "user")
    fields.take_if("role", role)
    return role


def opaque(value: Json) -> Opaque:
    call_id = kind_of(value, "call_id") or None
    return Opaque(kind=kind_of(value) or "unknown", value=value, call_id=call_id)


def request(fields: Fields, messages: list[Message], tools: list[Tool], **known: Any) -> Request:
    """Make a request. `model` and `stream` are taken from `fields`, unless they are `known`."""
    usual = {"model": fields.text, "stream": fields.flag}
    known |= {name: take(name) for name, take in usual.items() if name not in known}
    return Request(messages=messages, tools=tools, **known, parameters=fields.extra())


def tool(fields: Fields, inner: Fields, schema: Json, kind: str = "", unnamed: str = "") -> Tool:
    """Make a tool. `inner`, which is `fields` or a child of it, holds its name and description."""
    name, said, kind = inner.text("name") or unnamed, inner.text("description"), kind or "function"
    return Tool(kind=kind, name=name, description=said, parameters=schema, extra=fields.extra())


def call(fields: Fields, inner: Fields, id: str | None, arguments: Json, **flags: Any) -> ToolCall:
    """Make a tool call. `inner`, which is `fields` or a child of it, holds its name."""
    name, text = inner.text("name") or "", arguments_text(arguments)
    return ToolCall(id=id, name=name, arguments=text, **flags, extra=fields.extra())


def without_blanks(parts: Iterable[Part]) -> list[Part]:
    return [part for part in parts if not is_blank(part)]


def content(fields: Fields, key: str, part_of: Callable[[Json], Part]) -> list[Part]:
    """Take the parts of a field that holds either a text or a list."""
    if (text := fields.text(key)) is not None:
        return [Text(text=text)] if text else []
    return without_blanks(map(part_of, fields.items(key)))


def located(location: str | None) -> dict[str, Any]:
    """Return the fields of a `Media` for a link or a `data:` URL."""
    if inline := _DATA_URL.match(location or ""):
        return {"media_type": inline[1], "data": inline.string[inline.end() :]}
    return {"url": location}


def location_of(media: Media) -> str | None:
    if media.data is None:
        return media.url
    return f"data:{media.media_type or 'application/octet-stream'};base64,{media.data}"


def media_kind(media_type: str | None) -> MediaKind:
    kinds: dict[str, MediaKind] = {"image": "image", "audio": "audio", "video": "video"}
    return kinds.get((media_type or "").partition("/")[0], "document")


def arguments_text(value: Json) -> str:
    """Return arguments as text, whether the provider sent text or an object."""
    return value if isinstance(value, str) else "" if value is None else jsonio.dumps(value)


def joined_name(so_far: str, piece: str) -> str:
    """Extend a streamed name, which may come in pieces, or whole with each piece of arguments."""
    return piece if piece.startswith(so_far) else so_far + piece


def split_results(role: Role, parts: list[Part], extra: JsonObject) -> list[Message]:
    """Split a user turn into unified messages: each tool result is a message of its own."""
    if role == "assistant" or not parts:
        return [Message(role=role, parts=parts, extra=extra)]
    groups = [[parts[0]]]
    for before, part in pairwise(parts):
        if isinstance(before, ToolResult) or isinstance(part, ToolResult):
            groups.append([])
        groups[-1].append(part)
    return [
        Message(role="tool" if isinstance(group[0], ToolResult) else role, parts=group, extra=extra)
        for group in groups
    ]


def turn(value: Json, parts_of: Callable[[Fields], list[Part]]) -> list[Message]:
    """Decode a turn of a protocol in which tool results stand among a user's content."""
    fields = Fields(value)
    role, parts = take_role(fields), parts_of(fields)
    return split_results(role, parts, fields.extra())


def join_results(messages: Iterable[Message]) -> list[Message]:
    """Undo `split_results`, so that results and the input after them share a user turn."""
    turns: list[Message] = []
    after_result = False
    for message in messages:
        role = "user" if message.role == "tool" else message.role
        parts = [*turns.pop().parts] if after_result and role == "user" else []
        turns.append(Message(role=role, parts=parts + message.parts, extra=message.extra))
        after_result = message.role == "tool"
    return turns


def split_system(messages: list[Message]) -> tuple[list[Part], list[Message]]:
    """Return the parts of the system messages that open a history, and the messages after them."""
    count = next((n for n, m in enumerate(messages) if m.role != "system"), len(messages))
    return [part for message in messages[:count] for part in message.parts], messages[count:]


def with_result_names(messages: list[Message]) -> Iterator[Message]:
    """Yield the messages with each result naming its tool, as some protocols require."""
    names: dict[str | None, str] = {}
    for message in messages:
        names |= {call.id: call.name for call in message.tool_calls if call.id}
        named = [
            p.replace(name=p.name or names.get(p.call_id)) if isinstance(p, ToolResult) else p
            for p in message.parts
        ]
        yield message.replace(parts=named)


def input_parts(value: Json) -> list[Part]:
    """Decode a prompt or an input to embed, which is one text, several, or tokens."""
    if isinstance(value, list) and value and all(isinstance(item, str) for item in value):
        return [Text(text=item) for item in value]
    return [Text(text=value) if isinstance(value, str) else Opaque(kind="input", value=value)]


def finish(reasons: Reasons, raw: str | None, **more: Any) -> Finish:
    return Finish(reason=reasons.get(raw, "other") if raw else None, raw_reason=raw, **more)


def raw_finish_reason(reasons: Reasons, choice: Choice) -> str | int | None:
    """Return the provider's own word if it has the right meaning, and else the table's first."""
    reason, raw = choice.finish_reason, choice.raw_finish_reason
    if reason == "tool_calls" and reason not in reasons.values():
        reason = "stop"
    if reason is None or (raw is not None and reasons.get(raw, "other") == reason):
        return raw
    words: list[str] = [word for word, meaning in reasons.items() if meaning == reason]
    return (words or list(reasons))[0]


def metadata(fields: Fields, time_key: str) -> Metadata:
    name, model, created = fields.text("id"), fields.text("model"), fields.number(time_key)
    return Metadata(id=name, model=model, created=created, extra=fields.extra())


def whole_parts(parts: Iterable[Part], choice: int = 0) -> Iterator[Event]:
    for index, part in enumerate(parts):
        yield PartStart(choice=choice, index=index, part=part)
        yield PartEnd(choice=choice, index=index)


def add(*counts: int | None) -> int | None:
    """Return the sum of the counts that are known, or None if none is."""
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def subtract(count: int | None, *included: int | None) -> int | None:
    return None if count is None else max(0, count - (add(*included) or 0))


def read_usage(fields: Fields, paths: Mapping[str, str]) -> dict[str, Any]:
    """Take the counts at `paths`, and return them by their unified names."""
    return {name: fields.number(path) for name, path in paths.items()}


def make_usage(counts: dict[str, Any], fields: Fields) -> Usage:
    both = (counts.get("input_tokens"), counts.get("output_tokens"))
    if counts.get("total_tokens") is None and None not in both:
        counts["total_tokens"] = add(*both)
    return Usage(**counts, extra=fields.extra())


def usage(value: JsonObject, paths: Mapping[str, str], *, cache_apart: bool = False) -> Usage:
    """Decode usage. With `cache_apart`, the provider counts cached tokens outside the input."""
    fields = Fields(value)
    counts = read_usage(fields, paths)
    if cache_apart:
        cached = counts["cache_read_tokens"], counts["cache_write_tokens"]
        counts["input_tokens"] = add(counts["input_tokens"], *cached)
    return make_usage(counts, fields)


def usage_with_thoughts(value: JsonObject, paths: Mapping[str, str], fetched: int | None) -> Usage:
    """Decode Google's usage, whose output omits thoughts and input omits what tools `fetched`."""
    counts = read_usage(fields := Fields(value), paths)
    counts["input_tokens"] = add(counts["input_tokens"], fetched)
    counts["output_tokens"] = add(counts["output_tokens"], counts["reasoning_tokens"])
    return make_usage(counts, fields)


def uncached_input(usage: Usage) -> int | None:
    return subtract(usage.input_tokens, usage.cache_read_tokens, usage.cache_write_tokens)


def write_usage(usage: Usage, paths: Mapping[str, str], **instead: int | None) -> JsonObject:
    counts = {path: instead.get(name, getattr(usage, name)) for name, path in paths.items()}
    return jsonio.merge(usage.extra, jsonio.nest(counts))


def words(text: str) -> list[str]:
    """Cut `text` into the pieces that an encoded stream sends."""
    return re.findall(r"\s*\S{1,24}|\s+", text)
