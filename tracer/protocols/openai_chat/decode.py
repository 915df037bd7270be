import re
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
    Tool,
    ToolCall,
    ToolResult,
    Usage,
)
from tracer.protocols.codec import Call, decode_error
from tracer.protocols.parts import common
from tracer.protocols.parts.fields import Fields, kind_of
from tracer.protocols.parts.memo import decoded_once

FINISH_REASONS: common.Reasons = {
    "stop": "stop",
    "length": "length",
    "tool_calls": "tool_calls",
    "content_filter": "content_filter",
    "error": "error",
    "function_call": "tool_calls",
    "model_length": "length",
    "eos": "stop",
    "sensitive": "content_filter",
}
USAGE = {
    "input_tokens": "prompt_tokens",
    "output_tokens": "completion_tokens",
    "total_tokens": "total_tokens",
    "cache_read_tokens": "prompt_tokens_details.cached_tokens",
    "cache_write_tokens": "prompt_tokens_details.cache_write_tokens",
    "reasoning_tokens": "completion_tokens_details.reasoning_tokens",
}
_OTHER_CACHE_COUNTS = ("prompt_cache_hit_tokens", "num_cached_tokens", "cached_tokens")
_SERVED_MODEL = re.compile(r"/endpoints/(\d+)/|/models/(.+)/v1/")
_DEPLOYMENT = re.compile(r"(?:/deployments|endpoints(?=/[^/]+/invocations$))/([^/]+)/")


def request(call: Call) -> Request:
    fields = Fields(call.body)
    tools = [tool(item) for item in fields.items("tools")]
    tools += [tool({"function": item, "legacy": True}) for item in fields.items("functions")]
    messages = [message(item) for item in fields.items("messages")]
    return common.request(fields, messages, tools, model=model_of(call, fields))


def model_of(call: Call, fields: Fields) -> str | None:
    """Return the model. If the path names it, as on Azure, another in the body is a parameter."""
    if deployment := _DEPLOYMENT.search(call.path):
        fields.take_if("model", deployment[1])
        return deployment[1]
    # A Vertex endpoint and a Hugging Face route serve one model, so the body need name none.
    served = _SERVED_MODEL.search(call.path)
    return fields.text("model") or (served[1] or served[2] if served else None)


@decoded_once
def tool(value: Json) -> Tool:
    fields = Fields(value)
    kind = fields.text("type") or "function"
    inner = fields.child(kind)
    return common.tool(fields, inner, inner.take("parameters"), kind, unnamed=kind)


@decoded_once
def message(value: Json) -> Message:
    fields = Fields(value)
    role, name = common.take_role(fields), fields.text("name")
    parts = _parts(fields)
    if role == "tool":
        parts = [ToolResult(call_id=fields.text("tool_call_id"), name=name, parts=parts)]
        name = None
    return Message(role=role, name=name, parts=parts, extra=fields.extra())


def _parts(fields: Fields) -> list[Part]:
    parts: list[Part] = []
    if reasoning := take_reasoning(fields):
        parts.append(Reasoning(text=reasoning))
    content = content_parts(fields)
    if content and isinstance(content[0], Text) and (cited := fields.items("annotations")):
        content[0] = content[0].replace(citations=cited)
    fields.take_if("annotations", [])
    parts += content
    if refusal := fields.text("refusal"):
        parts.append(Text(text=refusal, refusal=True))
    return parts + [tool_call(item) for item in take_calls(fields)]


def content_parts(fields: Fields) -> list[Part]:
    return common.content(fields, "content", _content_part)


def take_reasoning(fields: Fields) -> str:
    """Take the reasoning, which dialects send under up to three names. The details hold signatures,
    which go back as they came, so they stay among the extra fields."""
    if text := fields.text("reasoning_content"):
        fields.take_if("reasoning", text)
        return text
    if text := fields.text("reasoning"):
        return text
    details = fields.peek("reasoning_details")
    if not isinstance(details, list):
        return ""
    return "".join(kind_of(item, "text") or kind_of(item, "summary") for item in details)


def _content_part(value: Json) -> Part:
    fields = Fields(value)
    match kind := fields.text("type"):
        case "text":
            return Text(text=fields.text("text") or "", extra=fields.extra())
        case "refusal":
            return Text(text=fields.text("refusal") or "", refusal=True, extra=fields.extra())
        case "thinking" if all(kind_of(item) == "text" for item in fields.items("thinking")):
            chunks = value.get("thinking")
            text = "".join(kind_of(c, "text") for c in chunks) if isinstance(chunks, list) else ""
            return Reasoning(text=fields.text("thinking") or text, extra=fields.extra())
        case "image_url" | "video_url" | "document_url":
            where = common.located(fields.text(kind) or fields.child(kind).text("url"))
            media_kind = common.media_kind(kind.removesuffix("_url"))
            return Media(kind=media_kind, **where, extra=fields.extra())
        case "input_audio":
            audio = fields.child(kind)
            media_type = f"audio/{audio.text('format')}"
            data = audio.text("data")
            return Media(kind="audio", media_type=media_type, data=data, extra=fields.extra())
        case "file":
            file = fields.child(kind)
            return Media(
                kind="document",
                **common.located(file.text("file_data")),
                file_id=file.text("file_id"),
                name=file.text("filename"),
                extra=fields.extra(),
            )
    return common.opaque(value)


def take_calls(fields: Fields) -> list[Json]:
    """Take the tool calls, with the older single `function_call` as one of them."""
    calls = fields.items("tool_calls")
    legacy = fields.object("function_call")
    if legacy and any(legacy.values()):
        return [*calls, {"function": legacy, "legacy": True}]
    return calls


def tool_call(value: Json) -> ToolCall:
    fields = Fields(value)
    fields.drop("index")
    free_form = fields.take_if("type", "custom")
    fields.take_if("type", "function")
    inner = fields.child("custom" if free_form else "function")
    arguments = inner.take("input" if free_form else "arguments")
    return common.call(fields, inner, fields.text("id"), arguments, free_form=free_form)


def usage(value: JsonObject) -> Usage:
    fields = Fields(value)
    counts = common.read_usage(fields, USAGE)
    if counts["cache_read_tokens"] is None:
        found = (Fields(value).number(name) for name in _OTHER_CACHE_COUNTS)
        counts["cache_read_tokens"] = next((n for n in found if n is not None), None)
    # xAI counts reasoning beside the completion, which shows in the total.
    apart = [counts[name] for name in ("input_tokens", "output_tokens", "reasoning_tokens")]
    if None not in apart and sum(apart) == counts["total_tokens"]:
        counts["output_tokens"] += counts["reasoning_tokens"]
    return common.make_usage(counts, fields)


def metadata(fields: Fields) -> Metadata:
    fields.drop("object", "obfuscation", "choices", "usage", "error")
    return common.metadata(fields, "created")


def finish(number: int, choice: Fields, said: JsonObject) -> Finish:
    """Make a choice's finish. `said` holds the fields of the message that no part has taken."""
    raw = choice.text("finish_reason") or None
    choice.drop("index", "delta", "message")
    return common.finish(
        FINISH_REASONS, raw, choice=number, extra=choice.extra(), message_extra=said
    )


def usage_and_error(payload: JsonObject) -> Iterator[Event]:
    counts = payload.get("usage") or jsonio.dig(payload.get("x_groq"), "usage")
    if isinstance(counts, dict):
        yield UsageUpdate(usage=usage(counts))
    if payload.get("error"):
        yield Failure(error=decode_error(payload))


def body(payload: JsonObject) -> Iterator[Event]:
    fields = Fields(payload)
    choices = fields.items("choices")
    yield metadata(fields)
    for position, item in enumerate(choices):
        choice = Fields(item)
        number = choice.number("index")
        number = position if number is None else number
        said = Fields(choice.object("message") or {})
        said.drop("role")
        yield from common.whole_parts(_parts(said), number)
        yield finish(number, choice, said.extra())
    yield from usage_and_error(payload)
